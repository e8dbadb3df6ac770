// about: a closed connection stays in a timer; its address now belongs to a request, whose buffer pointer the timer spoils
// build: cc -g -O1 $SRC -o app
// run: ./app
// ends: SIGABRT
// first: any
// lead: stale
// tier: core
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct connection { long socket, sent, idle_ticks; };
struct request { long id, length; char *body; };
struct timer { long due; struct connection *connection; };

__attribute__((noipa)) static struct timer *arm(struct connection *connection)
{
    struct timer *timer = malloc(100);
    timer->connection = connection; // @kept
    return timer;
}

__attribute__((noipa)) static void tick(struct timer *timer)
{
    timer->connection->idle_ticks++; // @lead
}

__attribute__((noipa)) static struct request *receive(void)
{
    struct request *request = malloc(sizeof *request);
    request->body = strdup("a body that is long enough for a size of its own");
    return request;
}

int main(void)
{
    struct connection *connection = calloc(1, sizeof *connection); // @alloc
    struct timer *timer = arm(connection);

    tick(timer);
    free(connection); // @free
    struct request *request = receive();
    tick(timer);
    free(request->body);
    return 0;
}
