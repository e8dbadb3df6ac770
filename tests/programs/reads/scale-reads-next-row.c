// about: a scaler blends each row with the one below, also the last; it faults only when nothing is mapped behind a large picture
// build: cc -g -O1 -fno-builtin $SRC -o app
// run: ./app 8000 64
// ends: SIGSEGV
// first: read-overflow block=512000 offset=512000
// tier: core
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct picture {
    int width, height;
    unsigned char *grey;
};

static struct picture decode(int width, int height)
{
    size_t size = (size_t)width * height;
    unsigned char *file = memset(malloc(size + 54), 90, size + 54);
    struct picture picture = {width, height, malloc(size)}; // @alloc

    memcpy(picture.grey, file + 54, size);
    free(file);
    return picture;
}

static int sample(const struct picture *picture, int x, double y)
{
    int row = (int)y;
    int upper = picture->grey[row * picture->width + x];
    int lower = picture->grey[(row + 1) * picture->width + x]; // @bad

    return upper + (y - row) * (lower - upper);
}

int main(int argc, char **argv)
{
    struct picture picture = decode(atoi(argv[1]), atoi(argv[2]));
    unsigned char thumbnail[4][100];
    long brightness = 0;

    for (int y = 0; y < 4; y++)
        for (int x = 0; x < 100; x++) {
            thumbnail[y][x] = sample(&picture, x * picture.width / 100, y * (picture.height - 1) / 3.0);
            brightness += thumbnail[y][x];
        }
    printf("brightness %ld\n", brightness / 400);
    free(picture.grey);
    return 0;
}
