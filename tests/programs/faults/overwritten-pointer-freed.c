// about: an overflow replaces a pointer in the next block, and free is later given that pointer
// build: cc -g -O0 $SRC -o app
// run: ./app
// ends: SIGABRT
// first: overflow block=24 offset=24
// tier: core
#include <stdlib.h>

struct document {
    char *title;
};

static _Alignas(16) char text[64];

int main(void)
{
    char **words = malloc(3 * sizeof *words); // @alloc
    struct document *document = malloc(sizeof *document);

    document->title = malloc(16);
    for (int i = 0; i < 5; i++)
        words[i] = text + 16 + i; // @bad
    free(document->title);
    return 0;
}
