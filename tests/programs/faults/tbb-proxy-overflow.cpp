// about: TBB's proxy hands new and malloc to another library; after threads have used it and ended, one block overflows
// build: g++ -g -O1 -pthread $SRC -o app -Wl,--no-as-needed -l:libtbbmalloc_proxy.so.2
// run: ./app
// needs: libtbbmalloc2
// ends: exit 0
// first: overflow block=100 offset=100
// tier: wide
#include <map>
#include <string>
#include <thread>

int main()
{
    std::map<int, std::string> names;
    for (int round = 0; round < 3; round++)
        std::thread([&] {
            for (int i = 0; i < 2000; i++)
                names[i % 301] += "name", names.erase(i % 97);
        }).join();
    volatile char *line = new char[100]; // @alloc
    line[100] = 0; // @bad
}
