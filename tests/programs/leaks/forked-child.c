// about: each process answers for its own blocks; one that calls exec or is killed is not searched
// build: cc -g -O0 $SRC -o app
// run: ./app
// ends: exit 0
// first: none
// leaks: blocks=2 bytes=140
// tier: wide
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void **slot;

static void wipe_stack(void)
{
    volatile char frames[8192];
    for (int index = 0; index < 8192; index++)
        frames[index] = 0;
}

static void lose(size_t size)
{
    *slot = malloc(size); // @leak
    *slot = NULL; // @lost
}

int main(void)
{
    slot = malloc(sizeof *slot);
    lose(40);
    for (int child = 0; child < 3; child++) {
        if (fork() == 0) {
            lose(100);
            wipe_stack();
            if (child == 0)
                execlp("true", "true", NULL);
            if (child == 1)
                raise(SIGKILL);
            _exit(0);
        }
        wait(NULL);
    }
    return 0;
}
