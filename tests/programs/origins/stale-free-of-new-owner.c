// about: a cache frees its entry twice; between the two the address went to a session, whose own free is then called double
// build: cc -g -O0 $SRC -o app
// run: ./app
// ends: SIGABRT
// first: any
// lead: stale
// tier: core
#include <stdio.h>
#include <stdlib.h>

struct cache { char *entry; };

static void evict(struct cache *cache)
{
    free(cache->entry); // @free
}

static void close_cache(struct cache *cache)
{
    free(cache->entry); // @lead
    free(cache);
}

int main(void)
{
    struct cache *cache = malloc(sizeof *cache);
    cache->entry = malloc(72); // @alloc @kept
    evict(cache);
    long *session = malloc(72);
    session[5] = 1;
    close_cache(cache);
    free(session);
    return 0;
}
