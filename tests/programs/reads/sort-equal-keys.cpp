// about: a comparison uses >=, so with many equal keys std::sort scans out of the vector and swaps what it finds there
// build: c++ -g -O1 $SRC -o app
// run: ./app
// ends: SIGABRT
// first: read-overflow block=320 offset=320
// tier: core
#include <algorithm>
#include <cstdio>
#include <vector>

struct Mode {
    long rate;
    long id;
};

static bool faster(const Mode &a, const Mode &b)
{
    return a.rate >= b.rate; // @bad
}

int main()
{
    std::vector<Mode> modes(20); // @alloc
    std::vector<long> widths(200, 1920);

    for (size_t i = 0; i < modes.size(); i++)
        modes[i] = {60, long(i)};
    std::sort(modes.begin(), modes.end(), faster); // @cause
    std::printf("best is mode %ld, %ld wide\n", modes[0].id, widths[0]);
}
