// about: sets the alignment-check flag across a call and a heap store, as the JVM does to tell a 386 from a 486
// build: gcc -g -O1 -mno-red-zone $SRC -o app
// run: ./app
// ends: exit 0
// first: none
// tier: core
#include <stdio.h>
#include <stdlib.h>

__attribute__((noinline)) static void fill(volatile long *cells)
{
    for (int i = 0; i < 8; i++)
        cells[i] = i;
}

int main(void)
{
    long *cells = malloc(8 * sizeof *cells);
    __asm__ volatile("pushf; orl $0x40000, (%%rsp); popf" ::: "memory");
    fill(cells);
    __asm__ volatile("pushf; andl $~0x40000, (%%rsp); popf" ::: "memory");
    printf("%ld\n", cells[7]);
    free(cells);
}
