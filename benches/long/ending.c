// Preloaded into a workload, it gives the run the ending that ENDING names. Each bug involves a block from the start of
// the run, so that its story spans the whole trace.
#include <stdlib.h>
#include <string.h>

struct item { long *count; long key; };
struct shelf { char *label; struct item *item; };

static struct shelf *shelf;
static long total;

static int ends(const char *how) {
    const char *ending = getenv("ENDING");
    return ending && strcmp(ending, how) == 0;
}

__attribute__((constructor)) static void begin(void) {
    shelf = malloc(sizeof *shelf);
    shelf->label = malloc(24);
    shelf->item = malloc(sizeof *shelf->item);
    shelf->item->count = &total;
}

__attribute__((destructor)) static void end(void) {
    if (ends("overflow")) {
        for (char *at = shelf->label; at < (char *)(shelf->item + 1); at++) *at = 'x';
    } else if (ends("stale")) {
        free(shelf->item);
        long *other = malloc(sizeof *shelf->item);
        other[0] = 4711;
    } else if (ends("leak")) {
        shelf->label = malloc(24);
        shelf->label = NULL;
    }
    ++*shelf->item->count;
}
