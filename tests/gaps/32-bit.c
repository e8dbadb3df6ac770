// build: cc -g $SRC -o app && cc -m32 -nostdlib -static -DCHILD $SRC -o child
// Runs a 32-bit child, which needs no 32-bit libc.
#ifdef CHILD
void _start(void) {
    int result;
    asm volatile("int $0x80" : "=a"(result) : "a"(4), "b"(1), "c"("32 bits\n"), "d"(8));
    asm volatile("int $0x80" : : "a"(1), "b"(5));
}
#else
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>

int main(int argc, char **argv) {
    int child, status;
    if (posix_spawn(&child, "./child", 0, 0, argv, 0)) return 77;
    waitpid(child, &status, 0);
    printf("status %#x\n", status);
    return WEXITSTATUS(status);
}
#endif
