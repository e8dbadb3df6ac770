// about: several threads block while ignored signals come in bursts, so one is woken for a signal that another takes
// build: gcc -g -O1 -fno-builtin -pthread $SRC -o app
// run: ./app
// ends: exit 0
// first: none
// tier: wide
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#define CHECK(c) ((c) ? (void)0 : (printf("failed at line %d\n", __LINE__), exit(1)))

enum { ALL = 1 << 20, THREADS = 4, ROUNDS = 10 };

static char data[ALL];
static int ends[2];
static pthread_barrier_t started;

static void *block(void *unused) {
    struct epoll_event event;
    pthread_barrier_wait(&started);
    for (int i = 0, nothing = epoll_create1(0); i < ROUNDS; i++) {
        CHECK(write(ends[1], data, ALL) == ALL);
        CHECK(epoll_wait(nothing, &event, 1, 10) == 0);
    }
    return NULL;
}

int main(void) {
    pthread_t threads[THREADS];
    int parent = getpid(), go[2];
    CHECK(pipe(ends) == 0 && pipe(go) == 0);
    if (fork() == 0) {
        close(ends[1]), read(go[0], data, 1);
        while (read(ends[0], data, ALL) > 0) kill(parent, SIGWINCH), usleep(20), kill(parent, SIGURG), usleep(500);
        _exit(0);
    }
    pthread_barrier_init(&started, NULL, THREADS + 1);
    for (int i = 0; i < THREADS; i++) pthread_create(threads + i, NULL, block, NULL);
    // Making a thread blocks all signals, and a blocked one is not dropped even without a tracer.
    pthread_barrier_wait(&started);
    CHECK(write(go[1], "!", 1) == 1);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
}
