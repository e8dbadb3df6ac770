// about: one thread forks while another replaces the block that each child then writes to
// build: gcc -g -O2 -fno-builtin $SRC -o app -pthread
// run: ./app
// ends: exit 0
// first: none
// tier: wide
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static atomic_int is_done;
static volatile long *_Atomic current;

static void *replace(void *unused) {
    for (unsigned round = 0; !is_done; round++) {
        volatile long *old = current, *new = malloc(32 + 16 * (round % 40));
        new[2] = 1;
        current = new;
        old[2] = 0;
        free((void *)old);
    }
    return unused;
}

static void *spawn(void *failures) {
    for (int i = 0; i < 10; i++) {
        int status;
        pid_t child = fork();
        if (child == 0) {
            current[3] = 1;
            _exit(current[2] != 1);
        }
        *(atomic_int *)failures += waitpid(child, &status, 0) != child || status != 0;
    }
    return NULL;
}

int main(void) {
    pthread_t replacer, spawner;
    atomic_int failures = 0;
    current = malloc(32);
    current[2] = 1;
    pthread_create(&replacer, NULL, replace, NULL);
    pthread_create(&spawner, NULL, spawn, &failures);
    spawn(&failures);
    pthread_join(spawner, NULL);
    is_done = 1;
    pthread_join(replacer, NULL);
    free((void *)current);
    return failures;
}
