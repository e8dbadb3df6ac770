// about: threads trade blocks on a preloaded mimalloc, and the program maps and writes pages of its own beside them
// needs: libmimalloc2.0
// build: g++ -g -O1 -fno-builtin $SRC -o app -pthread
// run: env LD_PRELOAD=libmimalloc.so.2 ./app
// ends: exit 0
// first: none
// tier: wide
#include <cstdio>
#include <cstring>
#include <malloc.h>
#include <string>
#include <sys/mman.h>
#include <thread>
#include <vector>

int main()
{
    void *own = mmap(nullptr, 1 << 16, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(own, 1, 1 << 16);

    std::vector<std::string> words;
    for (int round = 0; round < 8; round++)
        std::thread([&] {
            words.clear();
            for (int i = 0; i < 2000; i++)
                words.emplace_back(i, 'x');
            void *grown = realloc(strdup("seed"), 300000);
            free(memset(grown, 2, malloc_usable_size(grown)));
        }).join();

    printf("%zu\n", words.size());
}
