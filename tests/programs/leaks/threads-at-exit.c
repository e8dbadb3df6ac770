// about: an ended thread's cached stack keeps nothing, and a running thread's register does
// build: cc -g -O1 -pthread $SRC -o app
// run: ./app
// ends: exit 0
// first: none
// leaks: blocks=1 bytes=72
// tier: wide
#include <pthread.h>
#include <stdlib.h>

static volatile int is_held;

static void *forget(void *unused)
{
    void *volatile copies[64];
    copies[0] = malloc(72); // @leak
    for (int index = 1; index < 64; index++)
        copies[index] = copies[0];
    return unused;
}

static void *hold(void *unused)
{
    void *block = malloc(200);
    __asm__ volatile("mov $-16, %%rax; 1: movq $0, (%%rsp,%%rax,8); inc %%rax; jnz 1b; movl $1, %1; 2: jmp 2b"
                     : "+b"(block), "=m"(is_held) : : "rax");
    return unused;
}

int main(void)
{
    pthread_t holder, forgetter;
    pthread_create(&holder, NULL, hold, NULL);
    pthread_create(&forgetter, NULL, forget, NULL);
    pthread_join(forgetter, NULL);
    while (!is_held) {}
    return 0;
}
