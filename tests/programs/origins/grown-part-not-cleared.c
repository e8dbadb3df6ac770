// about: a table of pointers is grown with realloc and the new part is not cleared; a later look-up follows what lay there
// build: cc -g -O0 $SRC -o app
// run: ./app
// ends: SIGSEGV
// first: any
// lead: uninitialised
// tier: core
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct entry { long hits; };

static void count(struct entry **slots, int key)
{
    if (!slots[key])
        slots[key] = calloc(1, sizeof **slots);
    slots[key]->hits++; // @lead
}

int main(void)
{
    struct entry **slots = calloc(4, sizeof *slots);
    count(slots, 2);
    char *scratch = malloc(4000), *keep = malloc(16);
    memset(scratch, 'z', 4000);
    free(scratch);
    slots = realloc(slots, 400 * sizeof *slots); // @alloc
    count(slots, 300);
    printf("%ld %p\n", slots[2]->hits, (void *)keep);
    return 0;
}
