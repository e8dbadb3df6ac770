// about: an AVX-512 scatter faults after half of its lanes, and a handler lets it go on; plain C where the CPU lacks it
// build: gcc -g -O2 $SRC -o app
// run: ./app
// ends: exit 0
// first: none
// tier: core
#include <immintrin.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define PER_PAGE 1024

static int *cells;

static void unprotect(int number) { mprotect(cells + PER_PAGE, 4096, PROT_READ | PROT_WRITE); }

__attribute__((target("avx512f"))) static void fill_vector(int *to) {
    __m512i lanes = _mm512_set_epi32(15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0);
    _mm512_i32scatter_epi32(to, lanes, _mm512_set1_epi32(7), 4);
}

int main(void) {
    cells = memset(aligned_alloc(4096, 8192), 0xff, 8192);
    signal(SIGSEGV, unprotect);
    mprotect(cells + PER_PAGE, 4096, PROT_READ);
    int *to = cells + PER_PAGE - 8, total = 0;
    if (__builtin_cpu_supports("avx512f"))
        fill_vector(to);
    else
        for (int i = 0; i < 16; i++) to[i] = 7;
    for (int i = 0; i < 16; i++) total += to[i];
    printf("total %d\n", total);
}
