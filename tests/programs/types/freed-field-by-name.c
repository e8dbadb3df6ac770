// about: the type of a block from a malloc wrapper is known, and a stale write is named by its nested field
// build: cc -g -O2 $SRC -o app
// run: ./app
// ends: exit 0
// first: use-after-free block=48 offset=40 field=stats.errors type=session
// tier: wide
#include <stdio.h>
#include <stdlib.h>

struct stats { long packets, errors; };
struct session { char peer[32]; struct stats stats; };

__attribute__((noipa)) static void *checked_alloc(size_t size)
{
    void *block = calloc(1, size); // @alloc
    if (!block)
        abort();
    return block;
}

__attribute__((noipa)) static void close_session(struct session *session) { free(session); } // @free

__attribute__((noipa)) static void note_error(struct session *session, long code)
{
    session->stats.errors = code; // @bad
}

int main(void)
{
    struct session *session = checked_alloc(sizeof *session);
    close_session(session); // @free
    note_error(session, 5);
    puts("closed");
    return 0;
}
