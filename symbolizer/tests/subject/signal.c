// Faults at a function's first byte. Its handler prints the stack as addresses, and as glibc names them on standard error.
// Then it spins for argv[1] milliseconds, or without that, waits.
#include <execinfo.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static long milliseconds = -1;

static void handler(int signal) {
    void *stack[16];
    int count = backtrace(stack, 16);
    backtrace_symbols_fd(stack, count, 2);
    for (int i = 0; i < count; i++)
        printf("%p%c", stack[i], i + 1 < count ? ' ' : '\n');
    fflush(stdout);
    if (milliseconds < 0)
        getchar();
    for (clock_t start = clock(); clock() - start < milliseconds * (CLOCKS_PER_SEC / 1000);) {
    }
    _exit(!signal);
}

__attribute__((noipa)) int innocent(int x) { return x + 1; }
__attribute__((noipa)) int crashes(volatile int *p) { return *p; }

int main(int count, char **words) {
    if (count > 1)
        milliseconds = atol(words[1]);
    signal(SIGSEGV, handler);
    int value = crashes(NULL);
    return innocent(value) + 1;
}
