// about: two arenas, of which one is reset, and a loop that runs past an object of the other
// build: c++ -g -O0 $SRC -o app
// run: ./app
// flags: --allocator alloc:Arena::take,size=2,arena=1 --allocator reset:Arena::clear,arena=1
// ends: exit 0
// first: overflow block=40 offset=40
// tier: core
#include <cstddef>

struct Arena {
    char *start = new char[4096];
    size_t used = 0;

    void *take(size_t size)
    {
        used += (size + 15) / 16 * 16;
        return start + used - (size + 15) / 16 * 16;
    }
    void clear() { used = 0; }
};

int main()
{
    Arena frame, level;
    int *heights = static_cast<int *>(level.take(10 * sizeof(int))); // @alloc
    for (int round = 0; round < 3; round++) {
        static_cast<char *>(frame.take(100 + round))[99] = 1;
        frame.clear();
        heights[round] = round;
    }
    for (int i = 0; i <= 10; i++)
        heights[i] = i; // @bad
}
