// about: a job is freed but stays on its owner's list; a walk writes to it, then dies on its owner pointer, which free had replaced by the tcache key
// build: cc -g -O1 $SRC -o app
// run: ./app
// ends: SIGSEGV
// first: use-after-free block=48 offset=24
// tier: core
#include <stdlib.h>

struct owner { long active; struct job *first; };
struct job { void *user; struct owner *owner; struct job *next; long state, started, code; };

__attribute__((noinline)) int start(struct owner *o, struct job *j, int fd)
{
    j->owner = o;
    j->next = o->first;
    o->first = j;
    return fd < 0 ? -1 : 0;
}

__attribute__((noinline)) void stop_all(struct owner *o)
{
    for (volatile struct job *j = o->first; j; j = j->next) {
        j->state = 2; // @bad @cause
        j->owner->active--; // @cause
    }
}

int main(int argc, char **argv)
{
    struct owner *o = calloc(1, sizeof *o);
    struct job *j = malloc(sizeof *j); // @alloc
    if (start(o, j, -argc))
        free(j); // @free
    stop_all(o);
}
