// about: Duktape, which counts references, runs a script with objects, closures and strings
// build: cc -g -O1 $SRC -lduktape -lm -o app
// run: ./app
// needs: duktape-dev
#include "plant.h"
#include <duktape.h>

static const char script[] =
    "var index = {}, total = 0;"
    "function Order(n) { this.id = n; this.lines = []; this.note = 'order ' + n; }"
    "for (var i = 0; i < 500; i++) {"
    "  var order = new Order(i);"
    "  for (var j = 0; j <= i % 4; j++) order.lines.push({ part: 'p' + (i * j % 50), price: j + 0.5 });"
    "  order.sum = (function (o) { return function () { return o.lines.length; }; })(order);"
    "  index['k' + i * 7 % 60] = order;"
    "  total += order.sum() + JSON.stringify(order.lines).split(',').length;"
    "}";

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
