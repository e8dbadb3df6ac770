// An allocator hands out shared memory, to which a child writes.
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static char *next;

void *malloc(size_t size) { return (next += 4096) - 4096; }
void free(void *block) {}

int main(void) {
    next = mmap(0, 1 << 20, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int *status = malloc(sizeof *status);
    *status = 1;
    if (!fork()) _exit(*status = 5);
    wait(0);
    return *status;
}
