// about: a program runs itself again and again, and in some runs its code or libc's is patched
// build: gcc -g -O2 -fno-builtin -fPIE -pie $SRC -o app -pthread
// run: ./app
// ends: exit 0
// first: none
// tier: core
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(c) ((c) ? (void)0 : (printf("failed at line %d\n", __LINE__), exit(1)))

static long total = 5;

__attribute__((noipa, aligned(16))) static int own(int x) { return total += x; }

static void return_seven(int (*function)(int)) {
    static const uint8_t code[] = {0xb8, 7, 0, 0, 0, 0xc3};
    char *page = (char *)((uintptr_t)function & -4096);
    CHECK(!mprotect(page, 4096, PROT_READ | PROT_WRITE | PROT_EXEC));
    memcpy(function, code, sizeof code);
    CHECK(!mprotect(page, 4096, PROT_READ | PROT_EXEC));
}

static void *copy(void *text) { return strdup(text); }

// Each run has its modules at other addresses, and finds the translations that earlier ones have left.
static int run(char how) {
    int (*volatile in_libc)(int) = abs, (*volatile in_program)(int) = own;
    if (how == 'l') return_seven(in_libc);
    if (how == 'p') return_seven(in_program);
    if (how == 't') {
        pthread_t thread;
        void *text;
        CHECK(!pthread_create(&thread, NULL, copy, "text") && !pthread_join(thread, &text) && !strcmp(text, "text"));
        free(text);
    }
    CHECK(in_libc(-3) == (how == 'l' ? 7 : 3));
    CHECK(in_program(4) == (how == 'p' ? 7 : 9));
    return 0;
}

int main(int argc, char **argv) {
    if (argc > 1) return run(*argv[1]);
    for (const char *how = "...l..ll.p..pp.lp.t.t.lp..."; *how; how++) {
        int status;
        pid_t child = fork();
        if (child == 0) _exit(execl(argv[0], argv[0], how, NULL));
        CHECK(waitpid(child, &status, 0) == child && status == 0);
    }
    puts("ok");
}
