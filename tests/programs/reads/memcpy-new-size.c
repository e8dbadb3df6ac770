// about: a table grows by hand and copies its new size, not its old one, out of the old block
// build: cc -g -O1 -fno-builtin $SRC -o app
// run: ./app
// ends: exit 0
// first: read-overflow block=400 offset=400
// tier: core
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct table { int *rows; size_t room; };

static void grow(struct table *table)
{
    table->room *= 2;
    int *rows = malloc(table->room * sizeof *rows);
    memcpy(rows, table->rows, table->room * sizeof *rows); // @bad
    free(table->rows);
    table->rows = rows;
}

int main(void)
{
    struct table table = {calloc(100, sizeof(int)), 100}; // @alloc
    grow(&table);
    printf("%d\n", table.rows[99]);
    free(table.rows);
    return 0;
}
