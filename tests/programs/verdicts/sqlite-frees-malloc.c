// about: an SQL function returns text from malloc and names sqlite3_free to release it, which steps back over a header that is not there
// build: cc -g -O1 $SRC -o app -lsqlite3
// run: ./app
// needs: libsqlite3-dev
// ends: SIGABRT
// first: invalid-free block=12 offset=-8
// tier: core
#include <ctype.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>

static void shout(sqlite3_context *context, int count, sqlite3_value **values)
{
    const unsigned char *text = sqlite3_value_text(values[0]);
    int length = sqlite3_value_bytes(values[0]);
    char *loud = malloc(length + 1); // @alloc

    for (int i = 0; i <= length; i++)
        loud[i] = toupper(text[i]);
    sqlite3_result_text(context, loud, -1, sqlite3_free);
}

int main(void)
{
    sqlite3 *db;
    sqlite3_stmt *query;

    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    sqlite3_open(":memory:", &db);
    sqlite3_create_function(db, "shout", 1, SQLITE_UTF8, NULL, shout, NULL, NULL);
    sqlite3_prepare_v2(db, "select shout('hello there')", -1, &query, NULL);
    if (sqlite3_step(query) == SQLITE_ROW)
        printf("%s\n", sqlite3_column_text(query, 0));
    sqlite3_finalize(query); // @bad
    sqlite3_close(db);
    return 0;
}
