// about: a tokeniser looks one byte ahead at the very end of its input; that byte is in the same word as the last good one
// build: cc -g -O2 $SRC -o app
// run: ./app
// ends: exit 0
// first: read-overflow block=11 offset=11
// tier: core
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

__attribute__((noipa)) static int count_arrows(const char *text, size_t length)
{
    int arrows = 0;
    for (size_t at = 0; at < length; at++)
        if (text[at] == '-' && text[at + 1] == '>') // @bad
            arrows++;
    return arrows;
}

int main(void)
{
    char *text = malloc(11); // @alloc
    memcpy(text, "a->b->c + -", 11);
    printf("%d\n", count_arrows(text, 11));
    free(text);
    return 0;
}
