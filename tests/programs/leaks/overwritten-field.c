// about: a setter replaces a string without freeing the old one
// build: cc -g -O0 $SRC -o app
// run: ./app
// ends: exit 0
// first: none
// leaks: blocks=9 bytes=270
// tier: wide
#include <stdio.h>
#include <stdlib.h>

struct status { long updates; char *text; };

static void set_text(struct status *status, int percent)
{
    char *text = malloc(30); // @leak
    snprintf(text, 30, "%d%% done", percent);
    status->text = text; // @lost
}

int main(void)
{
    struct status *status = calloc(1, sizeof *status);
    for (int step = 1; step <= 10; step++)
        set_text(status, step * 10);
    puts(status->text);
    free(status->text);
    free(status);
    return 0;
}
