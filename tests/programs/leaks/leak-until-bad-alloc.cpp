// about: a skipped frame is never deleted; when memory runs out, the allocation that throws is an innocent one
// build: c++ -g -O0 $SRC -o app
// run: ./app
// ends: SIGABRT
// first: none
// lead: growth
// tier: wide
#include <cstdio>
#include <memory>
#include <sys/resource.h>

constexpr size_t FRAME = 2 << 20;

static char *capture(int number)
{
    char *frame = new char[FRAME]; // @lead

    frame[0] = number % 3;
    return frame;
}

static bool motion_in(char *frame)
{
    if (frame[0] == 0)
        return false;
    delete[] frame;
    return true;
}

static long encode(int number)
{
    std::unique_ptr<char[]> scratch(new char[8 * FRAME]);

    scratch[0] = number & 63;
    return scratch[0];
}

int main()
{
    rlimit small_machine{1ul << 30, 1ul << 30};
    long written = 0;

    setrlimit(RLIMIT_AS, &small_machine);
    for (int number = 0; number < 3000; number++)
        if (motion_in(capture(number)))
            written += encode(number);
    std::printf("%ld bytes written\n", written);
}
