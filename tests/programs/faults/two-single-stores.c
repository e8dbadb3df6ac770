// about: one function makes the same off-by-one on two blocks close together, and only the second is fatal
// build: cc -g -O0 $SRC -o app
// run: ./app
// ends: SIGABRT
// first: overflow block=24 offset=24
// tier: core
#include <stdlib.h>

int main(void)
{
    long *widths = malloc(24); // @alloc
    char *names = malloc(40);
    long *heights = malloc(24);
    char *units = malloc(40);
    widths[3] = 0x19; // @bad
    heights[3] = 0x19; // @cause
    free(units);
    free(names);
}
