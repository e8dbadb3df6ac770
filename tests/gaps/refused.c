// Asks for what a recorded thread cannot have, or can only have in another way.
#define _GNU_SOURCE
#include <linux/sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static void leave(int number) { __asm__ volatile("syscall" :: "a"(SYS_exit_group), "D"(5)); }

int main(int argc, char **argv) {
    int status;
    free(malloc(1));
    if (!strcmp(argv[1], "rseq")) syscall(SYS_rseq, aligned_alloc(32, 32), 32, 0, 0);
    if (!strcmp(argv[1], "shadow-stack")) {
        // In line, since a function that switches it on cannot return.
        long result = SYS_arch_prctl;
        __asm__ volatile("syscall" : "+a"(result) : "D"(0x5001), "S"(1) : "rcx", "r11");
        _exit(result == 0 ? 77 : 5);
    }
    if (!strcmp(argv[1], "aligned") || !strcmp(argv[1], "unaligned")) {
        char *cell = (char *)malloc(16) + (*argv[1] == 'u');
        signal(SIGBUS, leave);
        __asm__ volatile("sub $128, %%rsp; pushf; orl $0x40000, (%%rsp); popf; movl $1, (%0); movq %0, (%0);"
                         "pushf; andl $~0x40000, (%%rsp); popf; add $128, %%rsp" :: "r"(cell) : "memory");
    }
    if (!strcmp(argv[1], "untraced")) {
        long child = syscall(SYS_clone3, &(struct clone_args){.flags = CLONE_UNTRACED, .exit_signal = SIGCHLD}, 64);
        return child < 0 ? 77 : child == 0 ? 5 : (wait(&status), WEXITSTATUS(status));
    }
    return 5;
}
