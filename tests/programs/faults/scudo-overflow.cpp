// about: Scudo's operator new calls no malloc; after threads have used it and ended, one block overflows
// build: clang++ -g -O1 -pthread -fsanitize=scudo $SRC -o app
// run: ./app
// needs: clang libclang-rt-dev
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
