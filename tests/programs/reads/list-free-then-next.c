// about: a list is freed node by node, and the link is read from the node just freed; glibc has put its own link there
// build: cc -g -O1 $SRC -o app
// run: ./app
// ends: SIGSEGV
// first: read-after-free block=24 offset=0
// tier: core
#include <stdio.h>
#include <stdlib.h>

struct job { struct job *next; long id, cost; };

static long drain(struct job *queue)
{
    long total = 0;
    for (struct job *job = queue; job; ) {
        total += job->cost;
        free(job); // @free
        job = *(struct job *volatile *)&job->next; // @bad
    }
    return total;
}

int main(void)
{
    struct job *queue = NULL;
    for (long id = 0; id < 5; id++) {
        struct job *job = malloc(sizeof *job); // @alloc
        *job = (struct job){queue, id, id * 3};
        queue = job;
    }
    printf("%ld\n", drain(queue));
    return 0;
}
