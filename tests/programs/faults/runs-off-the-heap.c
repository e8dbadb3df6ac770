// about: an unsigned count wraps, and the loop writes on until it leaves the heap and faults
// build: cc -g -O0 $SRC -o app
// run: ./app
// ends: SIGSEGV
// first: overflow block=64 offset=64
// tier: core
#include <stdlib.h>

static void fill(long *cells, size_t count)
{
    for (size_t i = 0; i < count - 1; i++)
        cells[i] = 7; // @bad
}

int main(int argc, char **argv)
{
    long *cells = malloc(8 * sizeof *cells); // @alloc

    fill(cells, argc - 1);
    free(cells);
    return 0;
}
