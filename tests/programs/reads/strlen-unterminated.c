// about: a field copied without its terminator is measured by libc's vectorised strlen, which runs past the block
// build: cc -g -O1 -fno-builtin $SRC -o app
// run: ./app
// ends: exit 0
// first: read-overflow block=13 offset=13
// tier: core
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char *field(const char *line, size_t from, size_t length)
{
    char *text = malloc(length); // @alloc
    return memcpy(text, line + from, length);
}

int main(void)
{
    char *port = field("0042;Rotterdam-Oost;NL", 5, 13);
    size_t width = strlen(port); // @bad
    printf("%s\n", width >= 13 ? "wide" : "narrow");
    free(port);
    return 0;
}
