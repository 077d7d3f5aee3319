// Dies of a bad pointer or of an exception, in inlined templates.
#include <symidx_crash.h>

#include <algorithm>
#include <thread>
#include <vector>

namespace shapes {
template <class T> struct Shelf {
    std::vector<T> items;
    __attribute__((noinline)) T take(bool checks) { return checks ? items.at(0) + 1 : *(volatile T *)items.data(); }
};
}  // namespace shapes

int main(int count, char **) {
    symidx_crash_install();
    shapes::Shelf<double> shelf;
    std::vector<int> numbers(count + 1);
    auto sort = [&] { std::sort(numbers.begin(), numbers.end(), [&](int a, int b) { return shelf.take(count > 1) < a - b; }); };
    count > 2 ? std::thread(sort).join() : sort();
    return numbers[0];
}
