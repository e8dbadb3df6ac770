// about: a child dies of a null pointer, then the parent aborts in free; the parent's crash has a plain cause
// build: cc -w -g -O0 -fno-builtin $SRC -o app
// run: ./app
// ends: SIGABRT
// first: overflow block=24 offset=24
// tier: core
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
int main(void) {
    if (!fork()) return *(volatile int *)0;
    wait(0);
    char *name = malloc(24), *next = malloc(2000), *last = malloc(24); // @alloc
    memset(name, 'A', 32); // @bad
    free(next);
}
