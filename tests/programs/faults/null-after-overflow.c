// about: an overflow destroys a size field that nobody reads, and an unrelated null pointer then causes the crash
// build: cc -g -O0 $SRC -o app
// run: ./app
// ends: SIGSEGV
// first: overflow block=24 offset=24
// crash: unrelated
// tier: core
#include <stdlib.h>

struct node {
    struct node *next;
    int value;
};

int main(void)
{
    long *counts = malloc(3 * sizeof *counts); // @alloc
    struct node *head = malloc(sizeof *head);

    for (int i = 0; i <= 3; i++)
        counts[i] = 0; // @bad
    head->next = NULL;
    return head->next->value;
}
