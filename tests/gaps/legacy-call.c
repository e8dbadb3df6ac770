// A 64-bit program makes a 32-bit system call: getpid, which writes nothing, or getcwd.
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void unavailable(int number) { _exit(77); }

int main(int argc, char **argv) {
    long number = strcmp(argv[1], "getpid") ? 183 : 20;
    signal(SIGSEGV, unavailable);
    __asm__ volatile("int $0x80" : "+a"(number) : "b"(malloc(100)), "c"(100) : "memory");
    return 5;
}
