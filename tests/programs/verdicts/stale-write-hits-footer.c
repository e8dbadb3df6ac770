// about: a stale write to the last word of a freed block changes the prev_size that glibc keeps there
// build: cc -g -O1 -fno-builtin $SRC -o app
// run: ./app
// ends: SIGABRT
// first: use-after-free block=2008 offset=2000
// tier: core
#include <stdlib.h>

int main(void)
{
    char *front = malloc(2000);
    volatile long *table = malloc(2008); // @alloc
    char *next = malloc(2000);
    volatile long *note = malloc(40);

    free((void *)table); // @free
    free((void *)note);
    table[250] = 64; // @bad
    note[3] = 1;
    free(next);
    free(front);
    return 0;
}
