#include <stdlib.h>

volatile long sink;
int *volatile nowhere;

static inline __attribute__((always_inline)) void leaf(int is_fatal) {
    for (long i = 0; i < 100000000; i++) sink += i;
    sink = 1;
    if (is_fatal) *nowhere = 1;
}

static inline __attribute__((always_inline)) void middle(int is_fatal) {
    leaf(is_fatal);
    sink = 2;
}

static __attribute__((noinline)) void outer(int is_fatal) {
    sink = 3;
    middle(is_fatal);
}

int main(void) {
    outer(!getenv("SURVIVE"));
    return sink == 4;
}
