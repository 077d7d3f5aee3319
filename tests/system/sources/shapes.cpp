#include <algorithm>
#include <map>
#include <stdexcept>
#include <vector>

namespace geometry {
template <typename T> struct Box {
    T side;
    T area() const { return side * side; }
};

static __attribute__((noinline)) int largest(std::vector<Box<int>> &boxes) {
    std::sort(boxes.begin(), boxes.end(), [](auto a, auto b) { return a.area() < b.area(); });
    if (boxes.empty())
        throw std::runtime_error("no boxes");
    return boxes.back().area();
}
}

int ENTRY(int count, char **) {
    std::vector<geometry::Box<int>> boxes(count, {count});
    std::map<int, int> seen{{count, 1}};
    return geometry::largest(boxes) + seen[2];
}
