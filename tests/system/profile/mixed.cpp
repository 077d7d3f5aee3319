// Computes, takes page faults at two rates, and makes system calls, each from several places and in two threads.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <string>
#include <thread>
#include <vector>

#define APART __attribute__((noipa))

static volatile long sink;

APART void touch(long pages) {
    long size = pages * 4096;
    auto memory = static_cast<char *>(mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    madvise(memory, size, MADV_NOHUGEPAGE);
    for (long at = 0; at < size; at += 4096) memory[at] = 1;
    munmap(memory, size);
    sink = size;
}

template <class Work> APART void repeat(int count, Work work) {
    while (count-- > 0) work();
}

APART void few() {
    repeat(300, [] { touch(1), usleep(100); });
    sink = 1;
}

APART void many() {
    repeat(12, [] { touch(2000); });
    sink = 2;
}

APART void count_words() {
    std::map<std::string, int> counts;
    for (unsigned word = 0; word < 200000; word++) counts[std::to_string(word * 2654435761u % 20011)]++;
    sink = counts.size();
}

APART void sort_numbers() {
    std::vector<unsigned> numbers(700000);
    std::generate(numbers.begin(), numbers.end(), [next = 1u]() mutable { return next = next * 1664525 + 1013904223; });
    std::sort(numbers.begin(), numbers.end());
    sink = numbers[7];
}

int main() {
    std::thread other([] { count_words(), few(); });
    sort_numbers();
    many();
    repeat(100, [] { usleep(100); });
    other.join();
}
