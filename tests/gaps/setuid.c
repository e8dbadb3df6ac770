// build: cc -g $SRC -o app && cc -DOWNED $SRC -o owned
// Runs a set-user-id child, which the kernel would start without its privileges if it were traced.
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv, char **environment) {
#ifdef OWNED
    printf("%d runs as %d\n", getuid(), geteuid());
    return getuid() == geteuid() ? 77 : 5;
#else
    int status;
    if (!fork()) {
        if (!strcmp(argv[1], "path")) execv("./owned", argv);
        return fexecve(open("owned", O_RDONLY), argv, environment);
    }
    wait(&status);
    return WEXITSTATUS(status);
#endif
}
