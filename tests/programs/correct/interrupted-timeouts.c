// about: timeouts run out, and no sooner than they should, although ignored signals come more often
// build: gcc -g -O1 -fno-builtin -pthread $SRC -o app
// run: ./app
// ends: exit 0
// first: none
// tier: wide
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <linux/io_uring.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define CHECK(c) ((c) ? (void)0 : (printf("failed at line %d\n", __LINE__), exit(1)))

enum { TIMEOUT = 100000, MUCH = 8 << 20 };

static long microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

#define TIMES_OUT(c) do { long start = microseconds(); CHECK(c); CHECK(microseconds() - start > TIMEOUT * 0.9); } while (0)

static int limited(int socket) {
    CHECK(setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, TIMEOUT}, 16) == 0);
    CHECK(setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){0, TIMEOUT}, 16) == 0);
    return socket;
}

static void transfers(void) {
    int ends[2];
    long len;
    char *buffer = calloc(1, MUCH);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    TIMES_OUT(read(limited(ends[0]), buffer, 10) < 0 && errno == EAGAIN);
    CHECK(write(ends[1], "abc", 3) == 3);
    TIMES_OUT(recv(ends[0], buffer, 10, MSG_WAITALL) == 3);
    TIMES_OUT((len = write(ends[0], buffer, MUCH)) > 0 && len < MUCH);
    TIMES_OUT(send(ends[0], buffer, MUCH, 0) < 0 && errno == EAGAIN);
}

// A listener whose queue is full lets further connections wait.
static void connections(int family, int error) {
    struct sockaddr_storage storage = {family};
    struct sockaddr *address = (struct sockaddr *)&storage;
    socklen_t len = sizeof storage;
    int listener = limited(socket(family, SOCK_STREAM, 0)), result = 0;
    if (family == AF_INET) ((struct sockaddr_in *)address)->sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    if (bind(listener, address, family == AF_INET ? len : 2) || listen(listener, 0)) return;
    getsockname(listener, address, &len);
    TIMES_OUT(accept(listener, 0, 0) < 0 && errno == EAGAIN);
    for (int i = 0; i < 10 && result == 0; i++) result = connect(limited(socket(family, SOCK_STREAM, 0)), address, len);
    CHECK(result < 0 && (errno == error || errno == ENETUNREACH));
}

static void ring(void) {
    struct io_uring_params params = {0};
    struct io_uring_getevents_arg argument = {.ts = (long)&(struct timespec){0, 1000 * TIMEOUT}};
    int ring = syscall(SYS_io_uring_setup, 1, &params), flags = IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG;
    if (ring >= 0 && params.features & IORING_FEAT_EXT_ARG)
        TIMES_OUT(syscall(SYS_io_uring_enter, ring, 0, 1, flags, &argument, sizeof argument) < 0 && errno == ETIME);
}

int main(void) {
    signal(SIGALRM, SIG_IGN);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 7000}, {0, 7000}}, NULL);
    transfers(), connections(AF_UNIX, EAGAIN), connections(AF_INET, EINPROGRESS), ring();
}
