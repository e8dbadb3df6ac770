// A child ends, and so raises an ignored SIGCHLD, while its parent has half of the bytes that it waits for.
#include <sys/socket.h>
#include <unistd.h>

int main(void)
{
    int ends[2], mark = 8;
    char bytes[64];

    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) || setsockopt(ends[0], SOL_SOCKET, SO_RCVLOWAT, &mark, sizeof mark))
        return 77;
    write(ends[1], "half", 4);
    if (!fork())
        return usleep(500000);
    if (!fork())
        return sleep(3), write(ends[1], "rest", 4) != 4;
    return read(ends[0], bytes, sizeof bytes) >= 4 ? 5 : 1;
}
