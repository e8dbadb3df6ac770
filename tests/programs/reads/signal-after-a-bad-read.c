// about: a bad read between a block's stores, and then a fault among two stores through one base, which a handler mends
// build: gcc -g -O1 $SRC -o app
// run: ./app
// ends: exit 0
// first: read-after-free block=64 offset=32
// tier: core
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static char *pages;

static void unprotect(int number) { mprotect(pages + 4096, 4096, PROT_READ | PROT_WRITE); }

int main(void) {
    pages = memset(aligned_alloc(4096, 8192), 0, 8192);
    long *other = malloc(8), *stale = malloc(64); // @alloc
    free(stale); // @free
    signal(SIGSEGV, unprotect);
    // Enough rounds for the log to wrap at each of these instructions.
    for (long round = 1; round <= 20000; round++) {
        mprotect(pages + 4096, 4096, PROT_READ);
        __asm__ volatile("mov %3, (%0); mov 32(%1), %%rax; mov %3, 4088(%2); mov %3, 4096(%2)" // @bad
                         :: "r"(other), "r"(stale), "r"(pages), "r"(round) : "rax", "memory");
    }
    printf("%ld\n", *other + *(long *)(pages + 4088) + *(long *)(pages + 4096));
    free(other);
}
