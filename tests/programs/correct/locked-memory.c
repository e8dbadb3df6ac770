// about: mlockall locks the program's own memory within the usual limit, and none of hunt's
// build: gcc -g -O1 -fno-builtin -pthread $SRC -o app
// run: ./app
// ends: exit 0
// first: none
// tier: wide
#define _GNU_SOURCE
#include <errno.h>
#include <linux/capability.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CHECK(c) ((c) ? (void)0 : (printf("failed at line %d\n", __LINE__), exit(1)))

enum { LIMIT = 8 << 20 };

static long locked(void) {
    char line[200];
    long kibibytes = -1;
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status)) sscanf(line, "VmLck: %ld", &kibibytes);
    return fclose(status), kibibytes << 10;
}

static void *idle(void *unused) { return unused; }

int main(void) {
    static char stack[1 << 16];
    pthread_t thread;
    pthread_attr_t small;
    if (setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){LIMIT, LIMIT})) return 0;
    syscall(SYS_capset, &(struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_3}, (struct __user_cap_data_struct[2]){0});
    char *large = mmap(0, LIMIT, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mlockall(MCL_CURRENT) < 0 && errno == ENOMEM && locked() == 0 && munmap(large, LIMIT) == 0);

    CHECK(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
    long before = locked();
    CHECK(before > 1 << 20);
    pthread_attr_init(&small), pthread_attr_setstack(&small, stack, sizeof stack);
    CHECK(pthread_create(&thread, &small, idle, 0) == 0 && pthread_join(thread, 0) == 0 && locked() == before);
    CHECK(mmap(0, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED && locked() == before + 4096);

    CHECK(mlockall(MCL_CURRENT | MCL_ONFAULT) == 0);
    before = locked();
    CHECK(mmap(0, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED && locked() == before);
}
