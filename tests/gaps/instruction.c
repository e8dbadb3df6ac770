// An instruction that only the processor knows, or one that it does not know either.
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static sigjmp_buf probe;

static void unsupported(int number) { siglongjmp(probe, 1); }

int main(int argc, char **argv) {
    char *before = strdup("before");
    signal(SIGILL, unsupported);
    if (!strcmp(argv[1], "far-return"))
        asm volatile("mov %%cs, %%eax; push %%rax; lea 1f(%%rip), %%rax; push %%rax; lretq; 1:" ::: "rax");
    else if (!sigsetjmp(probe, 1))
        asm volatile(".byte 0x06"); // `push es`, which 64-bit mode lacks
    else if (!sigsetjmp(probe, 1))
        asm volatile("ud2");
    free(before);
    // A signal brings the thread back under hunt, which has missed the free and the allocation.
    char *after = strdup("a longer text, after");
    if (!sigsetjmp(probe, 1)) raise(SIGILL);
    after[15] = 'A';
    puts(after);
    free(after);
    return 5;
}
