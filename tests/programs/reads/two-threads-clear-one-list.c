// about: two threads empty one list without a lock; the slower reads a freed node and frees glibc's link
// build: cc -g -O1 -fno-builtin -pthread $SRC -o app
// run: ./app
// ends: SIGSEGV
// first: read-after-free block=56 offset=0
// tier: wide
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

struct entry {
    char *name;
    long hits[5];
    struct entry *next;
};
static struct entry *head;
static pthread_barrier_t turn;

static void *fast(void *unused)
{
    pthread_barrier_wait(&turn);
    struct entry *entry = head;
    head = entry->next;
    free(entry->name);
    free(entry); // @free
    pthread_barrier_wait(&turn);
    for (;;)
        pthread_barrier_wait(&turn);
    return unused;
}

int main(void)
{
    pthread_t other;
    head = calloc(1, sizeof *head); // @alloc
    head->name = strdup("first");
    pthread_barrier_init(&turn, NULL, 2);
    pthread_create(&other, NULL, fast, NULL);

    struct entry *entry = head;
    pthread_barrier_wait(&turn); // The barriers stand for an unlucky preemption.
    pthread_barrier_wait(&turn);
    free(entry->name); // @bad
    free(entry);
}
