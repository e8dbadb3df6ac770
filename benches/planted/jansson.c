// about: Jansson builds, copies, edits and prints reference-counted values
// build: cc -g -O1 $SRC -ljansson -o app
// run: ./app
// needs: libjansson-dev
#include "plant.h"
#include <jansson.h>

int main(void)
{
    json_set_alloc_funcs(plant_malloc, plant_free);
    json_object_seed(1);
    json_t *stock = json_object();
    for (int i = 0; i < 600; i++) {
        char key[32];
        sprintf(key, "shelf-%d", i * 13 % 90);
        json_t *item = json_pack("{s:i,s:s,s:[i,i,f]}", "count", i, "label", key, "size", i % 7, i % 11, i / 3.0);
        json_t *shelf = json_object_get(stock, key);
        if (!shelf || i % 5 == 0)
            json_object_set_new(stock, key, shelf = json_array());
        json_array_append_new(shelf, item);
        if (i % 4 == 0) {
            char *text = json_dumps(shelf, JSON_SORT_KEYS);
            json_object_set_new(stock, "last", json_loads(text, 0, NULL));
            plant_free(text);
        }
    }
    json_t *copy = json_deep_copy(stock);
    int same = json_equal(copy, stock);
    json_decref(stock);
    json_decref(copy);
    return !same;
}
