// about: MuJS, which marks and sweeps, runs a script with objects, closures and strings
// build: cc -g -O1 $SRC -lmujs -lm -o app
// run: ./app
// needs: libmujs-dev
#include "plant.h"
#include "script.h"
#include <mujs.h>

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
