// The bug is in sample(). The abort comes later, when close_log() frees a block that it used correctly.
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 10 };
struct log { char text[2040]; FILE *out; };
static void sample(float *grid)
{
    int next = 0;

    for (int row = 0; row <= SIDE; row++)
        for (int column = 0; column <= SIDE; column++)
            grid[next++] = 0.5f * row + column;
}

static void close_log(struct log *log)
{
    fputs(log->text, log->out);
    free(log);
}

int main(void)
{
    float *grid = malloc(SIDE * SIDE * sizeof *grid);
    struct log *log = malloc(sizeof *log);
    log->out = stderr;
    sample(grid);
    snprintf(log->text, sizeof log->text, "sampled a grid of %d by %d\n", SIDE, SIDE);
    close_log(log);
    free(grid);
    return 0;
}
