// about: the first process of a PID namespace dies of each kind of fault, in any of its threads
// build: gcc -g -O1 -fno-builtin -pthread $SRC -o app
// run: ./app
// ends: exit 0
// first: none
// tier: wide
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(c) ((c) ? (void)0 : (printf("failed at line %d\n", __LINE__), exit(1)))

static void *null_pointer(void *nowhere) { *(volatile int *)nowhere = 1; return 0; }
static void *illegal(void *unused) { __builtin_trap(); }
static void *breakpoint(void *unused) { __asm__ volatile("int3"); return 0; }

static void *long_breakpoint(void *unused) { __asm__ volatile(".byte 0xcd, 3"); return 0; }
static void *debug_trap(void *unused) { __asm__ volatile(".byte 0xf1"); return 0; }
static void *stop_in_vain(void *unused) { raise(SIGSTOP); __builtin_trap(); }
static void *no_room_for_frame(void *unused) {
    sigaltstack(&(stack_t){(void *)4096, 0, 65536}, 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = _exit, .sa_flags = SA_ONSTACK}, 0);
    return raise(SIGUSR1), NULL;
}

static void expect(int number, void *(*fault)(void *), int in_thread) {
    int status;
    pthread_t thread;
    if (fork() == 0) {
        if (unshare(CLONE_NEWPID) && unshare(CLONE_NEWUSER | CLONE_NEWPID)) _exit(0);
        if (fork() == 0) {
            in_thread ? (void)(pthread_create(&thread, 0, fault, 0) || pthread_join(thread, 0)) : (void)fault(0);
            _exit(0);
        }
        _exit(wait(&status) < 0 || !WIFSIGNALED(status) || WTERMSIG(status) != number);
    }
    CHECK(wait(&status) > 0 && status == 0);
}

int main(void) {
    for (int in_thread = 0; in_thread < 2; in_thread++)
        expect(SIGSEGV, null_pointer, in_thread), expect(SIGILL, illegal, in_thread), expect(SIGTRAP, breakpoint, in_thread);
    expect(SIGTRAP, long_breakpoint, 0), expect(SIGTRAP, debug_trap, 0);
    expect(SIGILL, stop_in_vain, 0), expect(SIGSEGV, no_room_for_frame, 0);
}
