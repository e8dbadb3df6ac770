// about: an observer is deleted but stays registered; the next notification calls through its dead vtable pointer
// build: c++ -g -O2 $SRC -o app
// run: ./app
// ends: SIGSEGV
// first: read-after-free block=40 offset=0
// tier: core
#include <cstdio>
#include <vector>

struct Observer {
    virtual void changed(int value) = 0;
    virtual ~Observer() = default;
};

struct Gauge : Observer { // @free
    long history[4] = {};
    void changed(int value) override { history[value & 3] = value; }
};

struct Printer : Observer {
    void changed(int value) override { std::printf("now %d\n", value); }
};

struct Model {
    std::vector<Observer *> observers;
    [[gnu::noinline]] void watch(Observer *observer) { observers.push_back(observer); }
    [[gnu::noinline]] void set(int value)
    {
        for (Observer *observer : observers)
            observer->changed(value); // @bad
    }
};

[[gnu::noinline]] static void close_panel(Observer *panel) { delete panel; } // @free

int main()
{
    Model model;
    Printer printer;
    model.observers.reserve(8);
    Observer *gauge = new Gauge; // @alloc
    model.watch(&printer);
    model.watch(gauge);
    model.set(1);
    close_panel(gauge); // @free
    model.set(2);
}
