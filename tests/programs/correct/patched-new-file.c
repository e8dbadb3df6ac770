// about: code is patched through the descriptor with which its file was made
// build: gcc -g -O1 $SRC -o app
// run: ./app
// ends: exit 0
// first: none
// tier: core
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

int main(void) {
    int file = open("code", O_RDWR | O_CREAT | O_EXCL, 0700);
    write(file, "\xb8\1\0\0\0\xc3", 6); // mov $1, %eax; ret
    int (*code)(void) = mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0), before = code();
    pwrite(file, "\2", 1, 1), unlink("code");
    return before != 1 || code() != 2;
}
