// about: C++ maps, strings and vectors build an inverted index
// build: c++ -g -O2 $SRC -o app
// run: ./app
#include <cstdio>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

int main() {
    std::size_t total = 0;
    unsigned seed = 1;
    for (int round = 0; round < 6; round++) {
        std::unordered_map<std::string, std::vector<int>> postings;
        for (int doc = 0; doc < 300000; doc++) {
            seed = seed * 1664525 + 1013904223;
            postings["a-rather-long-term-" + std::to_string(seed >> 17)].push_back(doc);
        }
        std::map<std::string, std::vector<int>> sorted(postings.begin(), postings.end());
        total += sorted.size() + sorted.begin()->second.size();
    }
    std::printf("%zu\n", total);
}
