// about: two overflows each destroy a size field, and free trips over that of the second
// build: cc -g -O0 $SRC -o app
// run: ./app
// ends: SIGABRT
// first: overflow block=24 offset=24
// tier: core
#include <stdlib.h>

int main(void)
{
    long *widths = malloc(3 * sizeof *widths); // @alloc
    char *header = malloc(40);
    long *heights = malloc(3 * sizeof *heights);
    char *footer = malloc(40);

    for (int i = 0; i <= 3; i++)
        widths[i] = 0x19; // @bad
    for (int i = 0; i <= 3; i++)
        heights[i] = 0x19; // @cause
    free(footer);
    return 0;
}
