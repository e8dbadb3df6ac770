// about: a table is moved by realloc, which loses nothing, and then cleared
// build: cc -g -O0 $SRC -o app
// run: ./app
// ends: exit 0
// first: none
// leaks: blocks=1 bytes=24
// tier: core
#include <stdlib.h>
#include <string.h>

int main(void)
{
    void **table = calloc(4, sizeof *table);
    // As the last block, it shares its last word with the top chunk, which glibc points to.
    table[2] = malloc(24); // @leak
    table = realloc(table, 1 << 20);
    memset(table, 0, 64); // @lost
    free(table);
    return 0;
}
