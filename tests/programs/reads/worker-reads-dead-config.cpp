// about: the main thread replaces a configuration while a worker still holds the old one
// build: c++ -g -O1 -pthread $SRC -o app
// run: ./app
// ends: exit 0
// first: read-after-free block=48 offset=40
// tier: wide
#include <atomic>
#include <cstdio>
#include <thread>

struct Config { long unused[5], timeout; };

static std::atomic<Config *> current;
static std::atomic<int> step;

static void wait_for(int wanted) { while (step.load() != wanted) std::this_thread::yield(); }

int main()
{
    current = new Config{{}, 30}; // @alloc
    long seen = 0;
    std::thread worker([&] {
        Config *config = current.load();
        step = 1;
        wait_for(2);
        seen = config->timeout; // @bad
    });
    wait_for(1);
    delete current.exchange(new Config{{}, 60}); // @free
    step = 2;
    worker.join();
    std::printf("%s\n", seen ? "served" : "timed out");
    delete current.load();
}
