// about: calls from outside a range become SIGSYS while a selector says so, and a thread lives without its time stamp counter
// build: gcc -g -O1 -fno-builtin -pthread $SRC -o app
// run: ./app
// ends: exit 0
// first: none
// tier: wide
#define _GNU_SOURCE
#include <errno.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#define CHECK(c) ((c) ? (void)0 : (printf("failed at line %d\n", __LINE__), exit(1)))

enum { DISPATCH = 59, EXCLUSIVE = 1, INCLUSIVE = 2 };

static volatile char selector;
static unsigned long libc, libc_len;
extern char after_call[];

static int find_libc(struct dl_phdr_info *module, size_t size, void *unused) {
    for (const Elf64_Phdr *part = module->dlpi_phdr; part < module->dlpi_phdr + module->dlpi_phnum; part++)
        if (strstr(module->dlpi_name, "libc.so") && part->p_type == PT_LOAD && part->p_flags & PF_X)
            libc = module->dlpi_addr + part->p_vaddr, libc_len = part->p_memsz;
    return 0;
}

__attribute__((noipa)) static long call(long number, void *first, long second) {
    __asm__ volatile("syscall; after_call:" : "+a"(number) : "D"(first), "S"(second) : "rcx", "r11", "memory");
    return number;
}

static void on_call(int number, siginfo_t *info, void *context) {
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_RAX] = info->si_call_addr == after_call ? 1000 + info->si_syscall : 0;
}

static void on_clock(int number, siginfo_t *info, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    registers[REG_RAX] = 77, registers[REG_RDX] = 0, registers[REG_RIP] += 2;
}

static void dispatch(int mode, unsigned long start, unsigned long len) {
    char *large = malloc(1 << 20), *small = malloc(8);
    if (prctl(DISPATCH, mode, start, len, &selector)) return;
    CHECK(call(SYS_getpid, 0, 0) == getpid());
    selector = 1;
    CHECK(getpid() > 0 && call(SYS_getpid, 0, 0) == 1000 + SYS_getpid);
    // Neither is made, so no block loses its pages and none overflows.
    CHECK(call(SYS_munmap, large - 16, 1 << 20) == 1000 + SYS_munmap && call(SYS_uname, small, 0) == 1000 + SYS_uname);
    CHECK(prctl(DISPATCH, 0, 0, 0, 0) == 0 && call(SYS_getpid, 0, 0) == getpid());
    selector = 0;
    free(memset(large, 1, 100));
}

int main(void) {
    dl_iterate_phdr(find_libc, NULL);
    sigaction(SIGSYS, &(struct sigaction){.sa_sigaction = on_call, .sa_flags = SA_SIGINFO}, NULL);
    dispatch(EXCLUSIVE, libc, libc_len);
    dispatch(INCLUSIVE, (unsigned long)after_call, 1);

    struct epoll_event event;
    CHECK(prctl(PR_SET_TSC, PR_TSC_SIGSEGV) == 0 && epoll_wait(epoll_create1(0), &event, 1, 1) == 0);
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_clock, .sa_flags = SA_SIGINFO}, NULL);
    CHECK(__builtin_ia32_rdtsc() == 77);
}
