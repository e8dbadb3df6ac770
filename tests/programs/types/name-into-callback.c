// about: a long name runs out of its array and over the function pointer behind it, all inside one block
// build: cc -g -O0 $SRC -o app
// run: ./app thermostat-in-the-hall
// ends: SIGSEGV
// first: field-overflow block=32 offset=24 field=name type=device
// tier: wide
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct device { long id; char name[16]; void (*report)(struct device *); };

static void print_device(struct device *device) { printf("%ld\n", device->id); }

int main(int argc, char **argv)
{
    struct device *device = malloc(sizeof *device); // @alloc
    device->id = 4;
    device->report = print_device;
    strcpy(device->name, argv[1]); // @bad
    device->report(device);
    return 0;
}
