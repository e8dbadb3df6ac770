// about: two threads rebuild a shared table at once and both free the old one; each later gets that block from its own cache
// build: cc -g -O0 -pthread $SRC -o app
// run: ./app
// ends: SIGSEGV
// first: double-free block=64
// tier: core
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The turns only fix one order that the race can take. */
static sem_t turns[7];
static void turn(int number) { sem_wait(&turns[number]); }
static void done(int number) { sem_post(&turns[number + 1]); }

static char *widths;
static int stale = 1;

static char *measure_font(void)
{
    return memset(malloc(64), 8, 64); // @alloc
}

static int width_of(int glyph, int me)
{
    turn(me);
    if (stale) {
        char *old = widths, *fresh = measure_font();

        done(me);
        turn(2 + me);
        widths = fresh;
        stale = 0;
        free(old); // @free @bad
    }
    return widths[glyph];
}

struct page {
    const char *title;
    long margins[7];
};

static void *write_caption(void *unused)
{
    int width = width_of(5, 1);
    char *caption = malloc(64);

    done(3);
    turn(5);
    snprintf(caption, 64, "Figure one, %d points wide", width);
    done(5);
    return caption;
}

int main(void)
{
    pthread_t captions;
    void *caption;

    for (int i = 0; i < 7; i++)
        sem_init(&turns[i], 0, i == 0);
    widths = measure_font();
    pthread_create(&captions, NULL, write_caption, NULL);

    int width = width_of(3, 0);
    done(2);
    turn(4);
    struct page *page = malloc(sizeof *page);
    page->title = "Contents";
    page->margins[0] = width;
    done(4);

    pthread_join(captions, &caption);
    printf("%zu %s\n", strlen(page->title), (char *)caption);
    return 0;
}
