// about: correct: a block is held from one page of a terabyte, and another from a page that cannot be read
// build: cc -g -O0 $SRC -o app
// run: ./app
// ends: exit 0
// first: none
// leaks: none
// tier: core
#include <stdlib.h>
#include <sys/mman.h>

int main(void)
{
    size_t size = 1ul << 40;
    char *all = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    void **open = (void **)(all + size / 2), **closed = open + 1024;
    mprotect(open, 3 * 4096, PROT_READ | PROT_WRITE);
    *open = malloc(10);
    *closed = malloc(20);
    return mprotect(closed, 4096, PROT_NONE);
}
