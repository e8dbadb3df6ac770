// about: a vectorised loop sums a row too many; one loop is one finding
// build: cc -g -O3 -mavx2 $SRC -o app
// run: ./app
// ends: exit 0
// first: read-overflow block=1280 offset=1280
// tier: core
#include <stdio.h>
#include <stdlib.h>

__attribute__((noipa)) static int brightness(const int *pixels, int count)
{
    int sum = 0;
    for (int at = 0; at < count; at++) // @bad
        sum += pixels[at]; // @bad
    return sum;
}

int main(void)
{
    int width = 32, height = 10;
    int *pixels = calloc(width * height, sizeof *pixels); // @alloc
    volatile int sum = brightness(pixels, width * (height + 1));
    (void)sum;
    puts("done");
    free(pixels);
    return 0;
}
