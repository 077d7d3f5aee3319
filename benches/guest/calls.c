// Asks for kernel addresses under a time limit of 1 ms, and prints what the calls cost their thread.
// usage: calls SECONDS, with a file "addresses" that another process keeps up to date
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <symidx.h>
#include <time.h>
#include <unistd.h>

enum { MAX_ADDRESSES = 32, MAX_CALLS = 1 << 16 };

static double milliseconds(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// The first is in no module, which prompts a new reading of kallsyms.
static size_t read_addresses(uint64_t *addresses) {
    size_t count = 0;
    addresses[count++] = 0xffffffffcfff0000;
    FILE *file = fopen("addresses", "r");
    while (file && count < MAX_ADDRESSES && fscanf(file, "%" SCNx64 "%*[^\n]", &addresses[count]) == 1)
        count++;
    if (file)
        fclose(file);
    return count;
}

int main(int argc, char **argv) {
    static double costs[MAX_CALLS];
    symidx_symbolizer *symbolizer, *limited;
    if (argc != 2 || symidx_symbolizer_new(NULL, &symbolizer) || symidx_symbolizer_with_timeout(symbolizer, 1000, &limited))
        return 1;
    size_t calls = 0, over = 0, of_programs = 0, of_modules = 0;
    for (double end = milliseconds(CLOCK_MONOTONIC) + atof(argv[1]) * 1e3; calls < MAX_CALLS && milliseconds(CLOCK_MONOTONIC) < end;) {
        uint64_t addresses[MAX_ADDRESSES];
        size_t count = read_addresses(addresses);
        symidx_stack *stack;
        double start = milliseconds(CLOCK_THREAD_CPUTIME_ID);
        if (symidx_symbolize_kernel(limited, addresses, count, SYMIDX_KIND_INSTRUCTION, &stack))
            return 1;
        costs[calls] = milliseconds(CLOCK_THREAD_CPUTIME_ID) - start;
        over += costs[calls++] > 6;
        for (size_t i = 0; i < count; i++) {
            const char *symbol = stack->answers[i]->symbol;
            of_programs += symbol && !strncmp(symbol, "bpf_prog_", 9);
            of_modules += symbol && !strcmp(symbol, "lo_ioctl");
        }
        symidx_stack_free(stack);
        usleep(10000);
    }
    double first = costs[0];
    qsort(costs, calls, sizeof *costs, compare);
    puts("| calls | answers in a module | in a BPF program | CPU ms: first | median | most | calls over 6 |");
    puts("| --- | --- | --- | --- | --- | --- | --- |");
    printf("| %zu | %zu | %zu | %.2f | %.2f | %.2f | %zu |\n", calls, of_modules, of_programs, first, costs[calls / 2], costs[calls - 1], over);
    symidx_symbolizer_free(limited);
    symidx_symbolizer_free(symbolizer);
}
