/* Prints its own stack.
 *
 *     cc -g -O2 backtrace.c $(pkg-config --cflags --libs symidx) -o backtrace && ./backtrace
 */
#include <execinfo.h>
#include <inttypes.h>
#include <stdio.h>
#include <symidx.h>
#include <unistd.h>

enum { MAX_DEPTH = 64 };

static void print_answer(const symidx_answer *answer) {
    if (answer->reason)
        printf("%#" PRIx64 " (%s)\n", answer->address, answer->reason);
    for (size_t i = 0; i < answer->frame_count; i++) {
        const symidx_frame *frame = answer->frames[i];
        printf("%s %s:%" PRIu32 "%s\n", frame->function ? frame->function : "??", frame->file ? frame->file : "??",
               frame->line, i + 1 < answer->frame_count ? " (inlined)" : "");
    }
}

static inline __attribute__((always_inline)) symidx_status print_stack(const symidx_symbolizer *symbolizer) {
    void *pointers[MAX_DEPTH];
    uint64_t addresses[MAX_DEPTH];
    int depth = backtrace(pointers, MAX_DEPTH);
    for (int i = 0; i < depth; i++)
        addresses[i] = (uintptr_t)pointers[i];

    symidx_stack *stack;
    symidx_status status = symidx_symbolize_process(symbolizer, getpid(), addresses, depth, SYMIDX_KIND_RETURN, &stack);
    for (size_t i = 0; status == SYMIDX_OK && i < stack->count; i++)
        print_answer(stack->answers[i]);
    symidx_stack_free(stack);
    return status;
}

int main(void) {
    symidx_options options = {.size = sizeof options, .max_open_indexes = 64};
    symidx_symbolizer *symbolizer;
    symidx_status status = symidx_symbolizer_new(&options, &symbolizer);
    if (status == SYMIDX_OK)
        status = print_stack(symbolizer);
    if (status != SYMIDX_OK)
        fprintf(stderr, "symidx: %s\n", symidx_status_message(status));
    symidx_symbolizer_free(symbolizer);
    return status != SYMIDX_OK;
}
