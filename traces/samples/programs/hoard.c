// A child that loses a block and one that hangs from it, then a parent that reads badly, outgrows a member and runs out of memory.
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static char **shelf;
struct label { char name[4]; int width; };

static void lose(void)
{
    shelf = malloc(16);
    shelf[0] = calloc(1, 8);
    *(char **)shelf[0] = malloc(24);
    shelf[0] = NULL;
}

int main(void)
{
    if (fork() == 0) {
        lose();
        return 0;
    }
    wait(NULL);
    char *word = memcpy(calloc(1, 4), "word", 4);
    volatile long seen = strlen(word) + word[5];
    struct label *label = malloc(sizeof *label);
    strcpy(label->name, "label");
    setrlimit(RLIMIT_AS, &(struct rlimit){1 << 29, 1 << 29});
    for (;;)
        *(char *)malloc(16 << 20) = 1;
}
