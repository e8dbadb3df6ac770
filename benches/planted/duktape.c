// about: Duktape, which counts references, runs a script with objects, closures and strings
// build: cc -g -O1 $SRC -lduktape -lm -o app
// run: ./app
// needs: duktape-dev
#include "plant.h"
#include "script.h"
#include <duktape.h>

static void *allocate(void *context, duk_size_t size) { return plant_malloc(size); }
static void *resize(void *context, void *old, duk_size_t size) { return plant_realloc(old, size); }
static void release(void *context, void *block) { plant_free(block); }

int main(void)
{
    duk_context *context = duk_create_heap(allocate, resize, release, NULL, NULL);
    int failed = duk_peval_string(context, script);
    duk_destroy_heap(context);
    return failed;
}
