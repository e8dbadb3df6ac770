// A request that hunt has no row for writes into a block.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>

int main(void) {
    int *exclusive = malloc(sizeof *exclusive);
    *exclusive = -1;
    if (ioctl(open("/dev/ptmx", O_RDWR | O_NOCTTY), TIOCGEXCL, exclusive)) return 77;
    printf("%d\n", *exclusive);
    free(exclusive);
    return 5;
}
