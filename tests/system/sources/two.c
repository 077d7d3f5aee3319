#include "shared.h"

int across_units(int x) { return clamp(mix(x, sink), 0, x); }

__attribute__((noinline)) int twin_a(int x) {
    return x * sink + 7;
}

__attribute__((noinline)) int twin_b(int x) {
    return x * sink + 7;
}

int also_never_called(int x) { return clamp(x, sink, sink); }
