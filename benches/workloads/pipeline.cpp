// about: four threads allocate messages and hand them to one another to free
// build: c++ -g -O2 $SRC -o app -pthread
// run: ./app
#include <atomic>
#include <cstdio>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

struct Mailbox {
    std::mutex lock;
    std::vector<std::string> messages;
};

int main() {
    const int workers = 4;
    std::vector<Mailbox> boxes(workers);
    std::atomic<std::size_t> sent{0};
    std::vector<std::thread> threads;
    for (int me = 0; me < workers; me++)
        threads.emplace_back([&, me] {
            for (int round = 0; round < 4000; round++) {
                std::vector<std::string> batch;
                for (int i = 0; i < 200; i++) batch.push_back(std::string(24 + i % 40, 'x') + std::to_string(round));
                sent += batch.size();
                Mailbox &box = boxes[(me + round) % workers];
                std::lock_guard<std::mutex> hold(box.lock);
                box.messages.swap(batch);
            }
        });
    for (auto &thread : threads) thread.join();
    std::printf("%zu\n", sent.load());
}
