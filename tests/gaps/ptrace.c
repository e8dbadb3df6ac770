// Traces its own child, in each of the ways that debuggers do.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

static void report(int child) {
    int status;
    waitpid(child, &status, WUNTRACED);
    printf("status %#x\n", status);
}

int main(int argc, char **argv) {
    const char *way = argv[1];
    volatile long *flag = calloc(1, sizeof *flag);
    int child;
    if (!strcmp(way, "vfork")) {
        if (!(child = vfork())) {
            ptrace(PTRACE_TRACEME, 0, 0, 0);
            execlp("true", "true", NULL);
        }
    } else if (!(child = fork())) {
        if (!strcmp(way, "traceme")) ptrace(PTRACE_TRACEME, 0, 0, 0);
        if (!strcmp(way, "traceme") || !strcmp(way, "seize-stopped")) raise(SIGSTOP);
        while (!*flag) free(strdup("busy"));
        _exit(*flag);
    }
    if (!strcmp(way, "seize-stopped")) report(child);
    if (!strcmp(way, "attach") && ptrace(PTRACE_ATTACH, child, 0, 0)) return kill(child, SIGKILL), 77;
    if (!strncmp(way, "seize", 5) && ptrace(PTRACE_SEIZE, child, 0, 0)) return kill(child, SIGKILL), 77;
    if (!strcmp(way, "seize")) ptrace(PTRACE_INTERRUPT, child, 0, 0);
    report(child);
    if (strcmp(way, "vfork")) ptrace(PTRACE_POKEDATA, child, flag, 9);
    ptrace(PTRACE_CONT, child, 0, 0);
    report(child);
    free((void *)flag);
    return 5;
}
