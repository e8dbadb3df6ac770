// about: an overflow replaces a function pointer in the next block, which is then called
// build: cc -g -O0 $SRC -o app
// run: ./app
// ends: SIGSEGV
// first: overflow block=24 offset=24
// tier: core
#include <stdlib.h>

struct timer {
    void (*expired)(void);
};

static void ring(void) {}

int main(void)
{
    long *deadlines = malloc(3 * sizeof *deadlines); // @alloc
    struct timer *timer = malloc(sizeof *timer);

    timer->expired = ring;
    for (int i = 0; i < 5; i++)
        deadlines[i] = 100000 + i; // @bad
    timer->expired();
    return 0;
}
