#include <stdio.h>
#include <stdlib.h>
#include <symidx.h>

static void print(const symidx_answer *answer, const char *mark) {
    const symidx_frame *outer = answer->frames[answer->frame_count - 1];
    printf("%s%s:%u\n", mark, outer->function, outer->line);
}

/* Takes a build ID, and then a stack of link-time addresses. */
int main(int count, char **words) {
    symidx_file_offset offsets[8];
    symidx_symbolizer *symbolizer;
    symidx_stack *stack;
    for (int at = 2; at < count; at++)
        offsets[at - 2] = (symidx_file_offset){.size = sizeof *offsets, .build_id = words[1], .link_address = strtoull(words[at], 0, 16)};
    if (symidx_symbolizer_new(NULL, &symbolizer) || symidx_symbolize_offsets(symbolizer, offsets, count - 2, &stack)) return 1;
    for (size_t at = 0; at < stack->count; at++) {
        print(stack->answers[at], "");
        for (size_t depth = 0; depth < stack->answers[at]->tail_call_count; depth++) print(stack->answers[at]->tail_calls[depth], "tail ");
    }
    symidx_stack_free(stack);
    symidx_symbolizer_free(symbolizer);
}
