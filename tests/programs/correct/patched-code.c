// about: code that has run is patched through /proc/PID/mem and through its file, by its own process and by another
// build: gcc -g -O1 -fno-builtin -pthread $SRC -o app
// run: ./app
// ends: exit 0
// first: none
// tier: wide
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(c) ((c) ? (void)0 : (printf("failed at line %d\n", __LINE__), exit(1)))

typedef int Function(void);

__attribute__((noipa, aligned(16))) static int answer(void) { return 1; }

static char *returning(char value) {
    static char code[] = "\xb8?\0\0\0\xc3";
    return code[1] = value, code;
}

#define IN_CHILD(c) do { int status; if (!fork()) _exit(!(c)); CHECK(wait(&status) > 0 && status == 0); } while (0)

static void through_memory(void) {
    int memory = open("/proc/self/mem", O_RDWR), copy = dup(memory);
    // Some kernels do not write to code that way.
    if (answer() != 1 || pwrite(memory, returning(2), 6, (long)answer) != 6) return;
    CHECK(answer() == 2);
    lseek(copy, (long)answer, SEEK_SET);
    CHECK(writev(copy, &(struct iovec){returning(3), 6}, 1) == 6 && answer() == 3);
    IN_CHILD(pwrite(memory, returning(4), 6, (long)answer) == 6 && answer() == 3);
    CHECK(answer() == 4);
}

static Function *mapped(int file) { return mmap(0, 6, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0); }

static void through_file(void) {
    int file = creat("code", 0700);
    CHECK(write(file, returning(1), 6) == 6 && close(file) == 0);
    Function *function = mapped(open("code", O_RDONLY));
    CHECK(function() == 1);
    IN_CHILD(write(open("code", O_WRONLY), returning(2), 6) == 6);
    CHECK(function() == 2);
    char *shared = mmap(0, 6, PROT_WRITE, MAP_SHARED, file = open("code", O_RDWR), 0);
    close(file);
    for (int value = 3; value < 6; value++) memcpy(shared, returning(value), 6), CHECK(function() == value);

    function = mapped(file = memfd_create("code", 0));
    for (int value = 1; value < 4; value++) CHECK(pwrite(file, returning(value), 6, 0) == 6 && function() == value);
}

int main(void) { through_memory(), through_file(); }
