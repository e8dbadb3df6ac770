// about: an overflow leaves the same bytes as an unrelated bad pointer, which is loaded from another block
// build: cc -w -g -O0 -fno-builtin $SRC -o app
// run: ./app
// ends: SIGSEGV
// first: overflow block=24 offset=24
// crash: unrelated
// tier: core
#include <stdlib.h>
#include <string.h>
struct user { char name[16]; long *score; };
int main(void) {
    struct user *user = malloc(sizeof *user);
    char *label = malloc(24), *unread = malloc(24); // @alloc
    memset(label, ' ', 40); // @bad
    memset(user->name, ' ', 24);
    return *user->score;
}
