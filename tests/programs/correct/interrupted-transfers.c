// about: a blocking transfer is whole under a storm of ignored signals, and is cut short only where it is without hunt
// build: gcc -g -O1 -fno-builtin -pthread $SRC -o app
// run: ./app
// ends: exit 0
// first: none
// tier: wide
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(c) ((c) ? (void)0 : (printf("failed at line %d\n", __LINE__), exit(1)))

enum { ALL = 1 << 20, PIECE = 1 << 16, MESSAGES = 40 };

static char *data, *got;
static int ends[2];

static void connect_to(int type, void (*peer)(void)) {
    CHECK((type ? socketpair(AF_UNIX, type, 0, ends) : pipe(ends)) == 0);
    if (fork() == 0) close(ends[1]), peer(), _exit(0);
    close(ends[0]);
}

static void finish(void) {
    int status;
    close(ends[1]);
    CHECK(wait(&status) > 0 && status == 0);
}

static void read_slowly(void) {
    long have = 0;
    for (long len; usleep(3000), (len = read(ends[0], got + have, PIECE)) > 0;) have += len;
    _exit(have != ALL || memcmp(got, data, ALL));
}

static void hang_up(void) { read(ends[0], got, 1), usleep(50000); }
static void interrupt(void) { for (int parent = getppid(); usleep(50000), !kill(parent, SIGUSR1);); }
static void on_signal(int number) {}

// The last piece brings a descriptor.
static void write_slowly(void) {
    struct { struct cmsghdr header; int descriptor; } rights = {{CMSG_LEN(4), SOL_SOCKET, SCM_RIGHTS}, 1};
    for (long at = 0; at < ALL - 1; usleep(3000)) at += write(ends[0], data + at, at + PIECE < ALL ? PIECE : PIECE - 1);
    sendmsg(ends[0], &(struct msghdr){0, 0, &(struct iovec){data + ALL - 1, 1}, 1, &rights, sizeof rights}, 0);
}

static void send_datagrams(void) { for (int i = 0; i < MESSAGES; i++) usleep(2000), write(ends[0], data + i * 100, 100); }
static void take_datagrams(void) { for (int i = 0; i < MESSAGES; i++) usleep(2000), CHECK(read(ends[0], got, ALL) == PIECE); }

static void sends(void) {
    struct iovec parts[] = {{data, 10}, {data + 10, 0}, {data + 10, ALL / 2}, {data + 10 + ALL / 2, ALL / 2 - 10}};
    for (int type = 0; type <= SOCK_STREAM; type++) {
        connect_to(type, read_slowly), CHECK(write(ends[1], data, ALL) == ALL), finish();
        connect_to(type, read_slowly), CHECK(writev(ends[1], parts, 4) == ALL), finish();
    }
    connect_to(SOCK_STREAM, read_slowly), CHECK(send(ends[1], data, ALL, 0) == ALL), finish();
    connect_to(SOCK_STREAM, read_slowly), CHECK(sendmsg(ends[1], &(struct msghdr){0, 0, parts, 4}, 0) == ALL), finish();

    int file = memfd_create("data", 0), through[2];
    off_t *offset = calloc(1, sizeof *offset);
    CHECK(write(file, data, ALL) == ALL);
    connect_to(SOCK_STREAM, read_slowly), CHECK(sendfile(ends[1], file, offset, ALL) == ALL && *offset == ALL), finish();
    CHECK(pipe(through) == 0);
    if (fcntl(through[1], F_SETPIPE_SZ, ALL) == ALL && write(through[1], data, ALL) == ALL)
        connect_to(SOCK_STREAM, read_slowly), CHECK(splice(through[0], 0, ends[1], 0, 2 * ALL, 0) == ALL), finish();
}

static void receives(void) {
    connect_to(SOCK_STREAM, write_slowly);
    CHECK(recv(ends[1], memset(got, 0, ALL), ALL, MSG_WAITALL) == ALL && !memcmp(got, data, ALL)), finish();
    struct iovec parts[] = {{memset(got, 0, ALL), 100000}, {got + 100000, ALL - 100000}};
    struct msghdr *message = malloc(sizeof *message);
    *message = (struct msghdr){0, 0, parts, 2, malloc(100), 100};
    connect_to(SOCK_STREAM, write_slowly);
    CHECK(recvmsg(ends[1], message, MSG_WAITALL) == ALL && !memcmp(got, data, ALL)), finish();
    CHECK(message->msg_controllen == CMSG_SPACE(4) && CMSG_FIRSTHDR(message)->cmsg_type == SCM_RIGHTS);
}

static void datagrams(void) {
    struct mmsghdr *messages = calloc(MESSAGES, sizeof *messages);
    struct iovec parts[MESSAGES];
    for (int i = 0; i < MESSAGES; i++)
        parts[i] = (struct iovec){got + i * 100, PIECE}, messages[i].msg_hdr = (struct msghdr){0, 0, parts + i, 1};
    memset(got, 0, ALL);
    connect_to(SOCK_DGRAM, send_datagrams);
    CHECK(recvmmsg(ends[1], messages, MESSAGES, 0, 0) == MESSAGES && !memcmp(got, data, 100 * MESSAGES)), finish();
    connect_to(SOCK_DGRAM, take_datagrams), CHECK(sendmmsg(ends[1], messages, MESSAGES, 0) == MESSAGES), finish();
}

static void short_by_right(void) {
    long len;
    connect_to(SOCK_STREAM, hang_up), CHECK((len = write(ends[1], data, ALL)) > 0 && len < ALL), finish();
    signal(SIGUSR1, on_signal);
    connect_to(0, interrupt), CHECK(write(ends[1], data, ALL) == PIECE);
}

int main(void) {
    data = malloc(ALL), got = malloc(ALL + PIECE);
    for (int i = 0; i < ALL; i++) data[i] = i % 251;
    signal(SIGALRM, SIG_IGN);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    char *much = mmap(0, 16 * ALL, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(getrandom(much, 16 * ALL, 0) == 16 * ALL && read(open("/dev/urandom", O_RDONLY), much, 16 * ALL) == 16 * ALL);
    sends(), receives(), datagrams(), short_by_right();
}
