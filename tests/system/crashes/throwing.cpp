#include <algorithm>
#include <chrono>
#include <future>
#include <stdexcept>
#include <thread>
#include <vector>

int main() {
  std::promise<int> never;
  std::thread waiter([&] { never.get_future().wait(); });
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  std::thread([] {
    std::vector<int> numbers(100);
    std::sort(numbers.begin(), numbers.end(), [](int a, int) -> bool { throw std::range_error(std::to_string(a)); });
  }).join();
}
