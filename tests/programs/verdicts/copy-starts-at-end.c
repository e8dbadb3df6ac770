// about: a trailer is copied to the very end of a full buffer; the pointer came from that buffer, not from its neighbour
// build: cc -g -O1 -fno-builtin $SRC -o app
// run: ./app
// ends: SIGABRT
// first: overflow block=100 offset=100
// tier: core
#include <stdlib.h>
#include <string.h>

int main(void)
{
    static const char trailer[] = "-- end of the message, thank you --";
    size_t length = 100;
    char *message = malloc(length); // @alloc
    char *subject = malloc(200);
    strcpy(subject, "greetings");
    memset(message, 'm', length);
    memcpy(message + length, trailer, sizeof trailer); // @bad
    free(subject);
    free(message);
}
