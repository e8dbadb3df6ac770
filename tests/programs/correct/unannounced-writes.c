// about: what the kernel writes to blocks beyond a call's own outputs is not shown as the old bytes
// build: gcc -g -O1 -fno-builtin -pthread -no-pie $SRC -o app
// run: ./app
// ends: exit 0
// first: none
// tier: wide
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(c) ((c) ? (void)0 : (printf("failed at line %d\n", __LINE__), exit(1)))

static void *lock(void *mutex) { return pthread_mutex_lock(mutex), NULL; }

static void mutexes(void) {
    pthread_t thread;
    pthread_mutexattr_t robust;
    pthread_mutex_t *mutex = malloc(sizeof *mutex);
    pthread_mutexattr_init(&robust), pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(mutex, &robust), pthread_create(&thread, 0, lock, mutex), pthread_join(thread, 0);
    CHECK(*(int *)mutex == FUTEX_OWNER_DIED);
    int *word = malloc(sizeof *word);
    *word = gettid();
    CHECK(syscall(SYS_futex, word, FUTEX_UNLOCK_PI, 0, 0, 0, 0) == 0 && *word == 0);
}

static void other_processes(void) {
    char *own = strdup("old"), *parents = strdup("old");
    volatile char *childs = strdup("old");
    int memory = open("/proc/self/mem", O_RDWR), child = fork();
    if (child == 0) {
        pwrite(memory, "new", 3, (long)parents);
        while (*childs == 'o') continue;
        _exit(0);
    }
    CHECK(pwrite(memory, "new", 3, (long)own) == 3);
    if (process_vm_writev(child, &(struct iovec){"new", 3}, 1, &(struct iovec){(char *)childs, 3}, 1, 0) != 3) kill(child, 9);
    wait(0);
}

static void direct_reads(void) {
    CHECK(write(creat("short", 0600), "hello", 5) == 5);
    read(open("short", O_RDONLY | O_DIRECT), memset(aligned_alloc(4096, 4096), 1, 4096), 4096);
    int file = open("short", O_RDONLY);
    fcntl(file, F_SETFL, O_DIRECT);
    readv(fcntl(file, F_DUPFD, 300), &(struct iovec){memset(aligned_alloc(4096, 4096), 1, 4096), 4096}, 1);
}

static void faults(void) {
    int ends[2];
    socklen_t len = 16;
    CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0 && write(ends[1], "abcdef", 6) + write(ends[1], "abcdef", 6) == 12);
    CHECK(readv(ends[0], (struct iovec[]){{strdup("old"), 3}, {(void *)8, 3}}, 2) < 0 && errno == EFAULT);
    CHECK(syscall(SYS_recvfrom, ends[0], strdup("old old"), 6, 0, &len, 8) < 0 && errno == EFAULT);
    CHECK(syscall(SYS_getresuid, strdup("old"), 8, 8) < 0 && errno == EFAULT);
}

static char *before_read_only_page(int len) {
    char *pages = memset(aligned_alloc(4096, 16384), 1, 16384);
    CHECK(mprotect(pages + 8192, 4096, PROT_READ) == 0);
    return pages + 8192 - len;
}

static void short_counts(void) {
    static char data[8192];
    int ends[2];
    char *buffer = memset(aligned_alloc(4096, 16384), 1, 16384);
    // The first read leaves the buffer known as writable.
    CHECK(pipe(ends) == 0 && write(ends[1], data, 1) == 1 && read(ends[0], buffer + 2000, 8192) == 1);
    CHECK(write(ends[1], data, 8192) == 8192 && mprotect(buffer + 8192, 4096, PROT_READ) == 0);
    read(ends[0], buffer + 2000, 8192);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && write(ends[1], data, 1000) + write(ends[1], data, 4000) == 5000);
    readv(ends[0], &(struct iovec){before_read_only_page(2000), 8192}, 1);
    syscall(SYS_getdents64, open("/usr/bin", O_RDONLY), before_read_only_page(4088), 8192);
    CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0 && write(ends[1], data, 3) + write(ends[1], data, 200) == 203);
    struct iovec parts[] = {{strdup("old"), 3}, {strdup("old"), 3}, {0, 197}};
    struct mmsghdr messages[] = {{{.msg_iov = parts, .msg_iovlen = 1}}, {{.msg_iov = parts + 1, .msg_iovlen = 2}}};
    CHECK(recvmmsg(ends[0], messages, 2, 0, 0) == 1);
}

// Its /proc is still that of the namespace above.
static void own_memory_in_a_namespace(void) {
    if (fork() == 0) {
        if (unshare(CLONE_NEWUSER | CLONE_NEWPID) == 0 && fork() == 0)
            pwrite(open("/proc/self/mem", O_RDWR), "new", 3, (long)strdup("old"));
        wait(0), _exit(0);
    }
    wait(0);
}

// In a child, since a kernel without such calls answers with a fault.
static void legacy_call(void) {
    long number = 183;
    if (fork() == 0) {
        __asm__ volatile("int $0x80" : "+a"(number) : "b"(memset(malloc(500), 1, 500)), "c"(500) : "memory");
        _exit(0);
    }
    wait(0);
}

int main(void) { mutexes(), other_processes(), direct_reads(), faults(), short_counts(), own_memory_in_a_namespace(), legacy_call(); }
