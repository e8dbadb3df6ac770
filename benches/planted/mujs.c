// about: MuJS, which marks and sweeps, runs a script with objects, closures and strings
// build: cc -g -O1 $SRC -lmujs -lm -o app
// run: ./app
// needs: libmujs-dev
#include "plant.h"
#include <mujs.h>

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

static void *allocate(void *context, void *old, int size)
{
    if (size)
        return plant_realloc(old, size);
    plant_free(old);
    return NULL;
}

int main(void)
{
    js_State *state = js_newstate(allocate, NULL, 0);
    int failed = js_dostring(state, script);
    js_freestate(state);
    return failed;
}
