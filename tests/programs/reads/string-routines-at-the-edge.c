// about: correct: libc's string routines read whole vectors past the ends of exact-fit blocks, at every length and alignment
// build: cc -g -O1 -fno-builtin $SRC -o app && cc -g -O1 -fno-builtin -static $SRC -o static && musl-gcc -g -O1 -fno-builtin $SRC -o musl
// run: sh -c "./app && ./static && ./musl && GLIBC_TUNABLES=glibc.cpu.hwcaps=-AVX512VL,-AVX512F ./app && GLIBC_TUNABLES=glibc.cpu.hwcaps=-AVX512VL,-AVX512F,-AVX2,-SSE4_2 ./app"
// needs: musl-tools
// ends: exit 0
// first: none
// tier: wide
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <wchar.h>

static unsigned long narrow(size_t skip, size_t length)
{
    char *block = malloc(skip + length + 1), *text = block + skip, *raw = malloc(length + 1), *copy = malloc(2 * length + 1);
    char *gone = malloc(length + 1), line[400];
    unsigned long sum = 0;

    free(gone);
    for (size_t at = 0; at <= length; at++)
        raw[at] = text[at] = 'a' + at % 7;
    text[length] = 0;
    sum += strlen(text) + strnlen(raw, length + 1) + !strchr(text, 'z') + !!strrchr(text, 'b') + (strchrnul(text, 'z') - text);
    sum += !memchr(raw, 'z', length + 1) + !memrchr(raw, 'z', length + 1) + !!memchr(text, 0, 1 << 20);
    sum += strspn(text, "abcdefg") + strcspn(text, "xyz") + !strpbrk(text, "xyz") + !strstr(text, "gb") + !strcasestr(text, "GB");
    sum += !memmem(raw, length + 1, "gb", 2) + !memcmp(raw, text, length) + !strncmp(raw, text, length);
    strcpy(copy, text);
    sum += !strcmp(copy, text) + !strcasecmp(copy, text) + !strncasecmp(copy, text, 1000) + !strcoll(copy, text);
    sum += strlen(strcat(copy, text)) + (stpncpy(copy, raw, length) - copy);
    copy[0] = 0;
    sum += strlen(strncat(copy, raw, length));
    sum += snprintf(line, sizeof line, "%s %.*s", text, (int)length + 1, raw);
    free(strndup(raw, length + 1));
    free(block), free(raw), free(copy);
    return sum;
}

static unsigned long wide(size_t length)
{
    wchar_t *text = malloc((length + 1) * sizeof *text), *copy = malloc((length + 1) * sizeof *text);
    wmemset(text, L'w', length)[length] = 0;
    wcscpy(copy, text);
    unsigned long sum = wcslen(text) + wcsnlen(text, 999) + !wcschr(text, L'z') + !wcsrchr(text, L'z') + !wcscmp(text, copy)
        + !wcsncmp(text, copy, 999) + !wmemchr(text, L'z', length) + !wmemcmp(text, copy, length);
    free(text), free(copy);
    return sum;
}

int main(void)
{
    unsigned long sum = 0;
    for (size_t length = 0; length < 150; length++) {
        for (size_t skip = 0; skip < 64; skip += 1 + length / 20)
            sum += narrow(skip, length);
        sum += wide(length);
    }
    printf("%lu\n", sum);
    return 0;
}
