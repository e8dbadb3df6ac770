// about: a process writes one byte too many into its own block through /proc/self/mem
// build: cc -g -O1 $SRC -o app
// run: ./app
// ends: exit 0
// first: overflow block=5 offset=5
// tier: core
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

int main(void) {
    char *name = malloc(5); // @alloc
    return pwrite(open("/proc/self/mem", O_WRONLY), "hello", 6, (long)name) != 6; // @bad
}
