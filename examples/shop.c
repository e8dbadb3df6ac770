#include <stdlib.h>
#include <string.h>
struct user { char *name; long visits; };
struct cart { struct user *owner; };
struct note { char text[16]; };
static void log_out(struct user *user) { free(user); }
int main(void) {
    struct cart *cart = malloc(sizeof *cart);
    struct user *user = calloc(1, sizeof *user);
    user->name = "ann";
    cart->owner = user;
    log_out(user);
    struct note *note = malloc(sizeof *note);
    strcpy(note->text, "gift wrap");
    return cart->owner->name[0];
}
