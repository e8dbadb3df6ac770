// A child raises ignored signals for as long as its parent waits in a call.
#define _GNU_SOURCE
#include <fcntl.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <termios.h>
#include <unistd.h>

static char bytes[1 << 16];
static int ends[2];

// After `count` signals it sends four bytes.
static void pester(int count) {
    int parent = getpid();
    if (fork()) return;
    close(ends[0]);
    while (count-- && getppid() == parent) usleep(50000), kill(parent, SIGWINCH);
    _exit(write(ends[1], "rest", 4) != 4);
}

int main(int argc, char **argv) {
    if (!strcmp(argv[1], "linger")) {
        struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
        socklen_t len = sizeof address;
        ends[0] = socket(AF_INET, SOCK_STREAM, 0), ends[1] = socket(AF_INET, SOCK_STREAM, 0);
        if (bind(ends[1], (void *)&address, len) || listen(ends[1], 1) || getsockname(ends[1], (void *)&address, &len) ||
            connect(ends[0], (void *)&address, len))
            return 77;
        setsockopt(ends[0], SOL_SOCKET, SO_LINGER, &(struct linger){1, 2}, sizeof(struct linger));
        while (send(ends[0], bytes, sizeof bytes, MSG_DONTWAIT) > 0) continue;
        pester(200), usleep(500000);
        return close(ends[0]) ? 1 : 5;
    }
    if (!strcmp(argv[1], "epoll-mask")) {
        sigset_t blocked = {0}, none = {0};
        sigaddset(&blocked, SIGWINCH), sigprocmask(SIG_BLOCK, &blocked, 0), raise(SIGWINCH);
        return epoll_pwait(epoll_create1(0), (void *)bytes, 1, 100, &none), 5;
    }
    if (!strcmp(argv[1], "terminal")) {
        struct termios settings;
        ends[1] = posix_openpt(O_RDWR | O_NOCTTY);
        if (unlockpt(ends[1]) || (ends[0] = open(ptsname(ends[1]), O_RDWR | O_NOCTTY)) < 0) return 77;
        tcgetattr(ends[0], &settings), cfmakeraw(&settings);
        settings.c_cc[VMIN] = 0, settings.c_cc[VTIME] = 10;
        tcsetattr(ends[0], TCSANOW, &settings), pester(200);
        return read(ends[0], bytes, 8) == 0 ? 5 : 1;
    }
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    if (strstr(argv[1], "timeout")) setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){60}, sizeof(struct timeval));
    else write(ends[1], "half", 4);
    pester(20);
    if (strstr(argv[1], "hidden")) prctl(PR_SET_DUMPABLE, 0);
    return recv(ends[0], bytes, 8, strstr(argv[1], "wait-all") ? MSG_WAITALL : 0) == (strstr(argv[1], "timeout") ? 4 : 8) ? 5 : 1;
}
