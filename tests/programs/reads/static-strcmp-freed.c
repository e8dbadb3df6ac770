// about: a static program compares against a key that it has freed
// build: cc -g -O1 -static -fno-builtin $SRC -o app
// run: ./app
// ends: exit 0
// first: read-after-free block=40 offset=0
// tier: wide
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(void)
{
    char *last_key = malloc(40); // @alloc
    strcpy(last_key, "the key that was looked up most lately");
    free(last_key); // @free
    int hit = strcmp(last_key, "another key") == 0; // @bad
    puts(hit ? "hit" : "miss");
    return 0;
}
