// about: a particle goes back to the program's own pool and is then moved once more, which spoils the pool's free list
// build: cc -g -O1 -fno-inline $SRC -o app
// run: ./app
// flags: --allocator alloc:pool_get,bytes=32 --allocator free:pool_put,pointer=2
// ends: SIGSEGV
// first: use-after-free block=32 offset=0
// tier: core
#include <stdio.h>
#include <stdlib.h>

struct particle { double x, y, dx, dy; };
struct pool { void *free_list; };

void pool_put(struct pool *pool, void *object)
{
    *(void **)object = pool->free_list;
    pool->free_list = object;
}

void *pool_get(struct pool *pool)
{
    if (!pool->free_list) {
        struct particle *slab = malloc(64 * sizeof *slab);
        for (int i = 0; i < 64; i++)
            pool_put(pool, &slab[i]);
    }
    void *object = pool->free_list;
    pool->free_list = *(void **)object;
    return object;
}

int main(void)
{
    struct pool pool = {0};
    struct particle *spark = pool_get(&pool); // @alloc
    *spark = (struct particle){1, 2, 0.5, 0.5};
    pool_put(&pool, spark); // @free
    spark->x += spark->dx; // @bad
    for (int i = 0; i < 3; i++)
        printf("%p\n", pool_get(&pool));
}
