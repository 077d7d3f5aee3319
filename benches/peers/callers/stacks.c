// For each line "PID FILE" of standard input, symbolizes that file of addresses and prints the seconds that it took.
// Any other line frees the symbolizer.
// usage: stacks BATCH
#include <stdio.h>
#include <stdlib.h>
#include <symidx.h>
#include <time.h>

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static size_t first_byte(const char *text) { return text ? (unsigned char)text[0] : 0; }

int main(int argc, char **argv) {
    static uint64_t addresses[1 << 20];
    symidx_symbolizer *symbolizer;
    if (argc != 2 || symidx_symbolizer_new(NULL, &symbolizer) != SYMIDX_OK)
        return 1;
    size_t batch = strtoul(argv[1], NULL, 10);
    char path[4096];

    for (unsigned pid; scanf("%u %4095[^\n]", &pid, path) == 2;) {
        FILE *file = fopen(path, "rb");
        if (!file)
            return 1;
        size_t count = fread(addresses, sizeof *addresses, sizeof addresses / sizeof *addresses, file);
        fclose(file);
        size_t checksum = 0;
        double start = now();
        for (size_t first = 0; first < count; first += batch) {
            symidx_stack *stack;
            size_t size = count - first < batch ? count - first : batch;
            if (symidx_symbolize_process(symbolizer, pid, addresses + first, size, SYMIDX_KIND_INSTRUCTION, &stack))
                return 1;
            for (size_t i = 0; i < stack->count; i++) {
                const symidx_answer *answer = stack->answers[i];
                for (size_t depth = 0; depth < answer->frame_count; depth++) {
                    const symidx_frame *frame = answer->frames[depth];
                    checksum += first_byte(frame->function) + first_byte(frame->file) + frame->line;
                }
            }
            symidx_stack_free(stack);
        }
        printf("%f %zu\n", now() - start, checksum);
        fflush(stdout);
    }
    symidx_symbolizer_free(symbolizer);
    puts("");
    fflush(stdout);
    while (getchar() != EOF) {
    }
}
