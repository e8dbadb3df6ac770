// about: a byte loop runs from an array into the pointer field behind it; the program dies on that pointer, and its writer must be the lead
// build: cc -g -O1 $SRC -o app
// run: ./app Weekly-news-from-the-harbour-o
// ends: SIGSEGV
// first: any
// tier: core
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct channel {
    char title[24];
    char *link;
};

__attribute__((noinline)) static void set_title(char *title, const char *text)
{
    for (; *text; text++)
        *title++ = *text == '-' ? ' ' : *text; // @lead
}

int main(int argc, char **argv)
{
    struct channel *channel = calloc(1, sizeof *channel);
    channel->link = strdup("/feed");
    set_title(channel->title, argv[argc - 1]);
    puts(channel->link);
}
