// Prints the innermost FILE:LINE of each address of a stack.
// usage: lines TARGET LAYOUT|- ADDRESS...
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <symidx.h>

int main(int count, char **words) {
    uint64_t addresses[256];
    size_t size = 0;
    for (; size + 3 < (size_t)count && size < 256; size++)
        addresses[size] = strtoull(words[size + 3], NULL, 16);
    const char *layout = words[2];
    symidx_open_options options = {.size = sizeof options, .layouts = &layout, .layout_count = strcmp(layout, "-") != 0};
    symidx_symbolizer *symbolizer;
    symidx_space *space;
    symidx_stack *stack;
    if (symidx_symbolizer_new(NULL, &symbolizer) || symidx_open(symbolizer, words[1], &options, &space, NULL) ||
        symidx_space_symbolize(space, addresses, size, SYMIDX_KIND_STACK, &stack))
        return 1;
    for (size_t i = 0; i < stack->count; i++) {
        const symidx_answer *answer = stack->answers[i];
        if (answer->frame_count && answer->frames[0]->file)
            printf("%s:%u\n", answer->frames[0]->file, answer->frames[0]->line);
    }
}
