// about: a terminator is stored one past the end of a block that was just freed
// build: cc -g -O0 $SRC -o app
// run: ./app
// ends: exit 0
// first: use-after-free block=20 offset=20
// tier: core
#include <stdlib.h>
#include <string.h>

int main(void)
{
    size_t length = 20;
    char *word = malloc(length); // @alloc
    memset(word, 'w', length);
    free(word); // @free
    word[length] = 0; // @bad
    return 0;
}
