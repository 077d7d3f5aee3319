#ifdef ABSEIL
#include <absl/debugging/failure_signal_handler.h>
#include <absl/debugging/symbolize.h>
#else
#include <glog/logging.h>
#endif

namespace shop {
struct Till {
  int *volatile total = nullptr;
  __attribute__((noinline)) void add(int price) {
    *total += price;
  }
};

__attribute__((noinline)) int sell(Till &till) {
  till.add(3);
  return 1;
}
}

int main(int, char **arguments) {
#ifdef ABSEIL
  absl::InitializeSymbolizer(arguments[0]);
  absl::InstallFailureSignalHandler({});
#else
  google::InstallFailureSignalHandler();
#endif
  shop::Till till;
  return shop::sell(till) + 1;
}
