// about: a tree's root is freed without its children; they are lost directly, and their labels through them
// build: cc -g -O0 $SRC -o app
// run: ./app
// ends: exit 0
// first: none
// leaks: blocks=4 bytes=148
// tier: wide
#include <stdio.h>
#include <stdlib.h>

struct node { struct node *left, *right; char *label; };

static struct node *new_leaf(void)
{
    struct node *leaf = calloc(1, sizeof *leaf); // @leak
    leaf->label = calloc(1, 50);
    return leaf;
}

static void build_and_drop(void)
{
    struct node *root = malloc(sizeof *root);
    root->left = new_leaf();
    root->right = new_leaf();
    free(root); // @lost
}

int main(void)
{
    build_and_drop();
    for (int line = 0; line < 3; line++)
        printf("%d %s %f\n", line, "done", 1.5);
    return 0;
}
