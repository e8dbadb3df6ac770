// about: correct: writes that cross fields on purpose: whole-struct copies, a cleared tail, unions, trailing arrays, a header and body
// build: cc -g -O2 $SRC -o app && cc -g -O0 $SRC -o plain
// run: sh -c "./app && ./plain"
// ends: exit 0
// first: none
// tier: wide
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct peer { char name[8]; long sent, received; void *user; };
struct old_style { int length; char text[1]; };
struct value { int tag; union { char small[4]; char large[40]; double number; }; long uses; };
struct matrix { float first_row[4], second_row[4]; };

int main(int argc, char **argv)
{
    size_t extra = 20 + argc;
    struct peer *peer = malloc(sizeof *peer), *copy = malloc(sizeof *copy);
    struct old_style *line = malloc(sizeof *line + extra);
    struct value *value = malloc(sizeof *value);
    struct matrix *matrix = malloc(sizeof *matrix);

    memset(peer, 1, sizeof *peer * argc);
    memset(&peer->sent, 0, (sizeof *peer - offsetof(struct peer, sent)) * argc);
    memcpy(copy, peer, sizeof *peer * argc);
    for (size_t at = 0; at < sizeof *peer * argc; at++)
        ((volatile unsigned char *)peer)[at] = at;
    memset(line->text, 'x', extra);
    strncpy(value->large, "a text that is longer than the small one", 39 + argc);
    for (int at = 0; at < 8 * argc; at++)
        ((volatile float *)matrix)[at] = at;
    printf("%ld %c %c %.0f\n", copy->sent, line->text[0], value->large[9], matrix->second_row[3]);
    free(peer), free(copy), free(line), free(value), free(matrix);
    return 0;
}
