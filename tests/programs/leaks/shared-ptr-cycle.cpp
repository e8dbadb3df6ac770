// about: pairs of objects hold each other by shared_ptr
// build: c++ -g -O1 $SRC -o app
// run: ./app
// ends: exit 0
// first: none
// leaks: blocks=200 bytes=9600
// tier: wide
#include <cstdio>
#include <memory>

struct Party { std::shared_ptr<Party> other; long calls[2] = {}; };

[[gnu::noipa]] static void connect()
{
    auto caller = std::make_shared<Party>(); // @leak
    auto callee = std::make_shared<Party>(); // @leak
    caller->other = callee;
    callee->other = caller;
}

int main()
{
    for (int call = 0; call < 100; call++)
        connect();
    std::printf("%s %f\n", "hung up", 1.5);
}
