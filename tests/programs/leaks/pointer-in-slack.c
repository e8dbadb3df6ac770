// about: what is left of an old pointer behind a short block keeps nothing
// build: cc -g -O0 $SRC -o app
// run: ./app
// ends: exit 0
// first: none
// leaks: blocks=1 bytes=100
// tier: core
#include <stdlib.h>

char *name;

int main(void)
{
    void **holder = malloc(24);
    holder[2] = malloc(100); // @leak
    free(holder); // @lost
    name = malloc(17);
    return 0;
}
