// about: a filter reads the sample before the first one, which is the allocator's size field
// build: cc -g -O2 $SRC -o app
// run: ./app
// ends: exit 0
// first: read-underflow block=512 offset=-8
// tier: core
#include <stdio.h>
#include <stdlib.h>

__attribute__((noipa)) static double slope(const double *samples, long at)
{
    return samples[at] - samples[at - 1]; // @bad
}

int main(void)
{
    double *samples = calloc(64, sizeof *samples), sum = 0; // @alloc
    for (long at = 0; at < 64; at++)
        sum += slope(samples, at);
    printf("%.0f\n", sum * sum);
    free(samples);
    return 0;
}
