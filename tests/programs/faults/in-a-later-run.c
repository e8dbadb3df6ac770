// about: the last of many runs of one program overruns a table, in code that the earlier ones ran lawfully
// build: cc -g -O1 -fPIE -pie $SRC -o app
// run: ./app
// ends: exit 0
// first: overflow block=40 offset=40
// tier: core
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

__attribute__((noipa)) static void number(char *table, int count)
{
    for (int i = 0; i < count; i++)
        table[i] = i; // @bad
}

int main(int argc, char **argv)
{
    if (argc > 1) {
        char *table = malloc(40); // @alloc
        number(table, atoi(argv[1]));
        _exit(table[0]);
    }
    for (int count = 34; count <= 41; count++) {
        char text[8];
        sprintf(text, "%d", count);
        if (fork() == 0)
            _exit(execl(argv[0], argv[0], text, NULL));
        wait(NULL);
    }
    return 0;
}
