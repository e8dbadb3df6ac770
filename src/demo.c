// The bug is in sample(). The abort comes later, when close_log() frees a block that it used correctly.
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 10, LOG_SIZE = 2048 };

static void sample(float *grid)
{
    int next = 0;

    for (int row = 0; row <= SIDE; row++)
        for (int column = 0; column <= SIDE; column++)
            grid[next++] = 0.5f * row + column;
}

static void close_log(char *log)
{
    fputs(log, stderr);
    free(log);
}

int main(void)
{
    float *grid = malloc(SIDE * SIDE * sizeof *grid);
    char *log = malloc(LOG_SIZE);

    sample(grid);
    snprintf(log, LOG_SIZE, "sampled a grid of %d by %d\n", SIDE, SIDE);
    close_log(log);
    free(grid);
    return 0;
}
