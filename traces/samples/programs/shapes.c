// Every shape of write, both kinds of loop, every step in a block's life, and every kind of incident.
#include <emmintrin.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static char *arena;

void *pool_get(size_t size) { return (arena += 64) - 64; }
void pool_put(void *object) {}
// A second allocator, by its name.
void *mi_malloc(size_t size) { return mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }
static void ignore(int signal) {}

int main(void)
{
    char *block = calloc(1, 1000), *to = block + 100;
    size_t len = 600;
    int ends[2];

    block[0] = 1;
    *(short *)(block + 2) = 2;
    *(int *)(block + 4) = 3;
    *(long *)(block + 8) = 4;
    _mm_storeu_si128((__m128i *)(block + 16), _mm_set_epi64x(6, 5));
    __asm__ volatile("rep stosb" : "+D"(to), "+c"(len) : "a"(7) : "memory");
    for (int i = 0; i < 70; i++)
        ((int *)(block + 704))[i] = 3 * i;
    for (int i = 0; i < 70; i++)
        block[900 - i] = i * i;
    pipe(ends);
    write(ends[1], "from the kernel", 15);
    read(ends[0], block + 32, 15);

    char *small = malloc(3);
    small[malloc_usable_size(small) - 1] = 8;

    // The page behind the block is taken, so it has to move in order to grow.
    char *large = malloc(1 << 20);
    large[5] = 9;
    mmap(large - 16 + (1 << 20) + 4096, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    large = realloc(large, 8 << 20);
    large[6] = 10;

    arena = malloc(256);
    void *object = pool_get(24);
    pool_put(object);
    pool_put(object);

    mi_malloc(16);

    signal(SIGUSR1, ignore);
    raise(SIGUSR1);
    return malloc(1ul << 60) != NULL;
}
