// about: a helper releases a JSON value that it only borrowed; the next look-up finds no string there and its NULL is used
// build: cc -g -O1 $SRC -o app -ljansson
// run: ./app
// needs: libjansson-dev
// ends: SIGSEGV
// first: read-after-free block=32 offset=0
// tier: core
#include <jansson.h>
#include <stdio.h>
#include <string.h>

static void greet(json_t *settings)
{
    json_t *station = json_object_get(settings, "station");

    printf("welcome to %s\n", json_string_value(station));
    json_decref(station); // @free
}

static const char *setting(json_t *settings, const char *key)
{
    return json_string_value(json_object_get(settings, key)); // @bad
}

static size_t sign_width(const char *text)
{
    return 4 + 2 * strlen(text);
}

int main(void)
{
    json_t *settings = json_loads("{\"station\": \"North Quay\", \"platforms\": 3}", 0, NULL); // @alloc

    greet(settings);
    const char *name = setting(settings, "station");
    printf("the sign is %zu wide\n", sign_width(name));
    json_decref(settings);
    return 0;
}
