// about: a fast timer's ticks arrive while another thread keeps running new code
// build: gcc -g -O1 -fno-builtin -pthread $SRC -o app
// run: ./app
// ends: exit 0
// first: none
// tier: wide
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/timerfd.h>
#include <unistd.h>

#define CHECK(c) ((c) ? (void)0 : (printf("failed at line %d\n", __LINE__), exit(1)))

static volatile long rounds, ticks;

// It never runs out of new code, and so is slowed down by whatever slows the other thread.
static void *run_new_code(void *unused) {
    char *code = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (memcpy(code, "\xb8\0\0\0\0\xc3", 6);; rounds++, usleep(2000)) code[1]++, ((int (*)(void))code)();
}

int main(void) {
    pthread_t thread;
    long count;
    int timer = timerfd_create(CLOCK_MONOTONIC, 0);
    timerfd_settime(timer, 0, &(struct itimerspec){{0, 2000000}, {0, 2000000}}, 0);
    pthread_create(&thread, 0, run_new_code, 0);
    while (rounds < 400) CHECK(read(timer, &count, 8) == 8), ticks++;
    CHECK(ticks > 40);
}
