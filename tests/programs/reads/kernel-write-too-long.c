// about: write() is given the size of the whole packet and a block that holds only its body
// build: cc -g -O1 $SRC -o app
// run: ./app
// ends: exit 0
// first: read-overflow block=50 offset=50
// tier: core
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    size_t body = 49 + argc, header = 16;
    char *payload = malloc(body); // @alloc
    int out = open("packet.bin", O_WRONLY | O_CREAT, 0600);

    memset(payload, 'p', body);
    ssize_t sent = write(out, payload, header + body); // @bad
    free(payload);
    return sent < 0;
}
