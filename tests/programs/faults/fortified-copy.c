// about: _FORTIFY_SOURCE aborts before memcpy can overflow, so no bad write is ever made
// build: cc -g -O2 -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 $SRC -o app
// run: ./app a-name-that-is-longer-than-its-room
// ends: SIGABRT
// first: overflow block=16 offset=16
// tier: core
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv)
{
    char *name = malloc(16); // @alloc
    memcpy(name, argv[1], strlen(argv[1]) + 1); // @bad
    puts(name);
}
