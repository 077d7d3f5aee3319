#include "shapes.h"

#define CALLED __attribute__((noinline))

volatile int sink;

CALLED int leaf(int from) {
    return span(from, sink);
}

CALLED int second(int from) {
    note(from);
    return leaf(from + 2);
}

CALLED int first(int from) {
    return second(from + 1);
}

CALLED int left(int from) {
    return sink * 3 + from;
}

CALLED int right(int from) {
    return sink * 3 + from;
}

void _start(void) {
    sink = first(sink);
    sink = left(sink);
    sink = right(sink);
    __builtin_trap();
}
