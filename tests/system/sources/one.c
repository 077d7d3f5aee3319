#include <stdio.h>
#include <stdlib.h>
#include "shared.h"

volatile int sink;

__attribute__((cold, noinline)) void report(int code) { printf("failed: %d\n", code); }

static __attribute__((noinline)) int scaled(const int *values, int count, int factor) {
    int total = 0;
    for (int i = 0; i < count; i++) {
        total += clamp(values[i] * factor, -100, 100);
        if (total == 12345) {
            report(total);
            abort();
        }
    }
    return total;
}

int never_called(int x) { return mix(x, sink) + mix(sink, x); }

int main(int count, char **words) {
    int values[] = {count, sink, sink, twin_a(count), twin_b(sink)};
    puts(words[0]);
    return scaled(values, count, 3) + scaled(values, sink, 3) + across_units(count);
}
