// A child that hunt has let go overwrites the file of code that its parent has run.
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

int main(void) {
    int file = creat("code", 0700);
    write(file, "\xb8\5\0\0\0\xc3", 6), close(file);
    int (*function)(void) = mmap(0, 6, PROT_READ | PROT_EXEC, MAP_PRIVATE, open("code", O_RDONLY), 0);
    int status = function();
    if (!fork()) ptrace(PTRACE_TRACEME, 0, 0, 0), _exit(write(open("code", O_WRONLY), "\xb8\6", 2));
    wait(0);
    return status;
}
