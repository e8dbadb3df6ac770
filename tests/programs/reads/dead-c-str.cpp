// about: c_str() of a temporary is kept, and printf reads it after the string is gone
// build: c++ -g -O1 $SRC -o app
// run: ./app
// ends: exit 0
// first: read-after-free offset=0
// tier: core
#include <cstdio>
#include <string>

[[gnu::noinline]] static std::string cache_folder(const char *user)
{
    return std::string("/var/cache/thumbnails/of/") + user; // @alloc
}

int main()
{
    const char *folder = cache_folder("visitor").c_str(); // @free
    char line[200];
    std::snprintf(line, sizeof line, "using %s", folder); // @bad
    std::puts(line[0] ? "ready" : "");
}
