// about: correct: blocks held at exit by globals, thread-locals, a running thread's stack, mapped memory and inner pointers
// build: c++ -g -O1 -pthread $SRC -o app
// run: ./app
// ends: exit 0
// first: none
// leaks: none
// tier: wide
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <sys/mman.h>
#include <thread>
#include <unistd.h>

struct Reader { long position = 0; virtual ~Reader() = default; };
struct Writer { long written = 0; virtual ~Writer() = default; };
struct Stream : Reader, Writer {};

std::map<int, std::string> *registry;
Writer *second_base;
std::string *array_behind_its_count;
thread_local void *scratch;
std::atomic<bool> started;

int main()
{
    registry = new std::map<int, std::string>{{1, std::string(100, 'a')}, {2, std::string(200, 'b')}};
    second_base = new Stream;
    array_behind_its_count = new std::string[3];
    scratch = std::malloc(64);
    void **page = static_cast<void **>(mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    page[7] = std::malloc(48);
    std::thread([] { scratch = nullptr; }).join();
    std::thread([] {
        void *volatile held = std::malloc(80);
        started = true;
        while (held)
            pause();
    }).detach();
    while (!started)
        std::this_thread::yield();
    std::puts("leaving");
}
