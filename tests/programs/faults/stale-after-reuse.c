// about: a session is closed and its address given to a new one, and a timer then writes through the old pointer
// build: cc -g -O1 -fno-builtin $SRC -o app
// run: ./app
// ends: exit 0
// first: use-after-free block=32 offset=8
// tier: beyond
#include <stdio.h>
#include <stdlib.h>

struct session {
    long id, idle_ticks;
    char user[16];
};

int main(void)
{
    struct session *first = calloc(1, sizeof *first); // @alloc
    struct session *volatile timed = first;
    free(first); // @free

    struct session *second = malloc(sizeof *second);
    second->idle_ticks = 0;
    timed->idle_ticks++; // @bad
    printf("idle for %ld ticks\n", second->idle_ticks);
    free(second);
}
