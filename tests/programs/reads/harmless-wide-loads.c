// about: correct: aligned words that straddle a block's end, masked loads and gathers, prefetches, and the allocator's own walks
// build: cc -g -O2 -mavx2 $SRC -o app
// run: ./app
// ends: exit 0
// first: none
// tier: core
#include <immintrin.h>
#include <malloc.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef uint64_t __attribute__((may_alias)) word;

__attribute__((noipa)) static size_t length_by_words(const char *text)
{
    const word *at = (const word *)text;
    while (!((*at - 0x0101010101010101) & ~*at & 0x8080808080808080))
        at++;
    const char *end = (const char *)at;
    while (*end)
        end++;
    return end - text;
}

__attribute__((noipa)) static size_t length_by_vectors(const char *text)
{
    for (size_t at = 0;; at += 16) {
        int zeros = _mm_movemask_epi8(_mm_cmpeq_epi8(_mm_load_si128((const __m128i *)(text + at)), _mm_setzero_si128()));
        if (zeros)
            return at + __builtin_ctz(zeros);
    }
}

__attribute__((noipa)) static int masked_sum(const int *values, int count)
{
    __m256i lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7), wanted = _mm256_cmpgt_epi32(_mm256_set1_epi32(count), lanes);
    __m256i loaded = _mm256_maskload_epi32(values, wanted);
    __m256i gathered = _mm256_mask_i32gather_epi32(_mm256_setzero_si256(), values, lanes, wanted, 4);
    int out[8], sum = 0;

    __builtin_prefetch(values + count + 2);
    _mm256_storeu_si256((__m256i *)out, _mm256_add_epi32(loaded, gathered));
    for (int lane = 0; lane < 8; lane++)
        sum += out[lane];
    return sum;
}

int main(void)
{
    size_t sum = 0;
    for (size_t length = 0; length < 70; length++) {
        char *text = malloc(length + 1);
        memset(text, 'x', length);
        text[length] = 0;
        sum += length_by_words(text) + length_by_vectors(text);
        free(text);
    }
    for (int count = 1; count <= 8; count++) {
        int *values = calloc(count, sizeof *values);
        values[0] = count;
        sum += masked_sum(values, count);
        sum += malloc_usable_size(values) > 0;
        free(values);
    }
    sum += mallinfo2().arena > 0;
    malloc_trim(0);
    printf("%zu\n", sum);
    return 0;
}
