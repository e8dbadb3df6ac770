// about: stereo matching fills a score grid; dense runs of float stores
// build: c++ -g -O2 $SRC -o app
// run: ./app
#include <cmath>
#include <cstdio>
#include <vector>

int main() {
    const int rows = 240, cols = 320, window = 9, disparities = 64;
    std::vector<float> left(rows * cols), right(rows * cols), scores(rows * cols * disparities);
    double total = 0;
    for (int frame = 0; frame < 12; frame++) {
        for (int i = 0; i < rows * cols; i++) {
            left[i] = (i * 31 + frame) % 251;
            right[i] = (i * 17 + frame) % 241;
        }
        for (int at = disparities; at < rows * cols - window; at++)
            for (int d = 0; d < disparities; d++) {
                float cost = 0;
                for (int w = 0; w < window; w++) cost += std::fabs(left[at + w] - right[at + w - d]);
                scores[at * disparities + d] = cost;
            }
        total += scores[(1000 + frame) * disparities];
    }
    std::printf("%.0f\n", total);
}
