#define _GNU_SOURCE
#include <execinfo.h>
#include <stdio.h>
#define CALLED __attribute__((noinline))
#define INLINED static inline __attribute__((always_inline))
volatile int sink;

CALLED int leaf(int crashes) {
    void *stack[8];
    if (crashes) *(volatile int *)8 = 1;
    backtrace_symbols_fd(stack, backtrace(stack, 8), 1);
    return sink;
}
INLINED int pass_on(int crashes) {
    sink += 2; /* counted */
    return leaf(crashes); /* inlined jump */
}
CALLED int second(int crashes) {
    return pass_on(crashes); /* second */
}
CALLED int first(int crashes) {
    sink++;
    return second(crashes); /* first */
}
CALLED int either(int crashes) {
    if (sink == 77) return first(crashes);
    return second(crashes);
}
int (*volatile pointer)(int) = leaf;
CALLED int maybe_pointer(int crashes) {
    if (sink == 77) return pointer(crashes);
    return leaf(crashes);
}
CALLED int left(int crashes) {
    return leaf(crashes) * 3; /* left */
}
CALLED int right(int crashes) {
    return leaf(crashes) * 3; /* right */
}

int main(int count, char **words) {
    int crashes = count > 2;
    switch (words[1][0]) {
    case 'c': return first(crashes) == -1;
    case 'e': return either(crashes) == -2;
    case 'p': return maybe_pointer(crashes) == -3;
    case 'l': return left(crashes) == -4;
    case 'r': return right(crashes) == -5;
    case 'i': return pass_on(crashes) == -6;
    }
}
