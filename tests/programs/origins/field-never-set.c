// about: a constructor forgets one pointer; the destructor frees what an earlier block left there
// build: cc -g -O1 $SRC -o app
// run: ./app
// ends: SIGSEGV
// first: any
// lead: uninitialised
// tier: core
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct image { long width, height; char *pixels, *palette; };

__attribute__((noipa)) static void log_start(void)
{
    char *line = malloc(32);
    strcpy(line, "starting the viewer, version 3");
    puts(line);
    free(line);
}

__attribute__((noipa)) static struct image *new_image(long width, long height)
{
    struct image *image = malloc(sizeof *image); // @alloc
    image->width = width;
    image->height = height;
    image->pixels = calloc(width, height);
    return image;
}

__attribute__((noipa)) static void free_image(struct image *image)
{
    free(image->pixels);
    free(image->palette); // @lead
    free(image);
}

int main(void)
{
    log_start();
    free_image(new_image(20, 10));
    return 0;
}
