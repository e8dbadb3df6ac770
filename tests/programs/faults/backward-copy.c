// about: memmove runs backward, so its first bad write is far from its block, inside and then below a live neighbour
// build: cc -g -O1 -fno-builtin -U_FORTIFY_SOURCE $SRC -o app
// run: ./app
// ends: SIGABRT
// first: overflow block=2000 offset=2000
// tier: core
#include <stdlib.h>
#include <string.h>

int main(void)
{
    char *line = malloc(2000); // @alloc
    char *spare = malloc(1200);
    char *history = calloc(1, 4000);
    free(spare);
    memset(line, 'x', 2000);
    memmove(line + 100, line, 4500); // @bad
    free(history);
    free(line);
}
