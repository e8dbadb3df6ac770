// about: the kernel fills a heap buffer through half a million small reads
// build: cc -g -O2 $SRC -o app
// run: ./app
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(void)
{
    enum { RECORD = 64 };
    int ends[2];
    unsigned char *out = calloc(1, RECORD), *in = malloc(RECORD);
    unsigned long sum = 0;
    if (pipe(ends))
        return 1;
    for (int i = 0; i < 500000; i++) {
        out[i % RECORD] += i;
        if (write(ends[1], out, RECORD) != RECORD || read(ends[0], in, RECORD) != RECORD)
            return 1;
        sum += in[i * 7 % RECORD];
    }
    printf("%lu\n", sum);
    free(out);
    free(in);
}
