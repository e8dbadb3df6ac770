// The kernel fills a block for a request that no system call names.
#include <linux/io_uring.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(void) {
    struct io_uring_params params = {0};
    int ring = syscall(SYS_io_uring_setup, 1, &params), ends[2];
    if (ring < 0) return 77;
    char *queue = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
    struct io_uring_sqe *request = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQES);
    char *text = calloc(1, 6);
    pipe(ends);
    write(ends[1], "hello", 5);
    *request = (struct io_uring_sqe){.opcode = IORING_OP_READ, .fd = ends[0], .addr = (long)text, .len = 5};
    ++*(unsigned *)(queue + params.sq_off.tail);
    syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, 0, 0);
    puts(text);
    free(text);
    return 5;
}
