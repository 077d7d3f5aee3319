/* Calls every function of release 1.0, and reads every field. It needs the golden store, and `root`. */
#include <assert.h>
#include <string.h>
#include <symidx.h>
#include <unistd.h>

#define SAME(a, b) ((a) && !strcmp(a, b))

void work(void) __asm__("_ZN2ns4workEv");
enum { WORK_LINE = __LINE__ + 1 };
void work(void) {}

static const uint64_t in_vfs_write = 0xffffffff9f000044;

static void file_offsets(const symidx_symbolizer *symbolizer) {
    symidx_file_offset offsets[] = {
        {.size = sizeof *offsets, .build_id = "22222222", .offset = 0x1196, .kind = SYMIDX_KIND_INSTRUCTION},
        {.size = sizeof *offsets, .build_id = "22222222", .offset = 0x11aa, .kind = SYMIDX_KIND_RETURN},
        {.size = sizeof *offsets, .build_id = "99999999", .offset = 0x1196, .kind = SYMIDX_KIND_INSTRUCTION},
    };
    symidx_stack *stack;
    assert(symidx_symbolize_offsets(symbolizer, offsets, 3, &stack) == SYMIDX_OK);
    assert(stack->size >= sizeof *stack && stack->count == 3 && !stack->reason && !stack->detail);

    const symidx_answer *answer = stack->answers[0];
    assert(answer->size >= sizeof *answer && answer->address == 0x1196 && answer->offset == 6);
    assert(SAME(answer->symbol, "measure_the_shapes_width") && SAME(answer->module, "program"));
    assert(SAME(answer->build_id, "22222222") && answer->frame_count == 2 && !answer->reason);
    const symidx_frame *inner = answer->frames[0], *outer = answer->frames[1];
    assert(inner->size >= sizeof *inner && SAME(inner->function, "span") && SAME(inner->file, "/src/shapes.h"));
    assert(inner->line == 18 && inner->column == 34 && inner->start_line == 16 && outer->line == 9);

    assert(SAME(stack->answers[1]->symbol, "measure_the_shapes_width"));
    assert(SAME(stack->answers[2]->reason, "missing_symbols") && stack->answers[2]->detail);
    symidx_stack_free(stack);
}

static void own_process(const symidx_symbolizer *symbolizer, const char *name) {
    uint64_t addresses[] = {(uintptr_t)work, 16};
    symidx_stack *stack, *normalized;
    assert(symidx_symbolize_process(symbolizer, getpid(), addresses, 2, SYMIDX_KIND_STACK, &stack) == SYMIDX_OK);
    assert(SAME(stack->answers[0]->symbol, name) && SAME(stack->answers[0]->frames[0]->function, name));
    assert(stack->answers[0]->frames[0]->line == WORK_LINE && SAME(stack->answers[1]->reason, "unmapped"));
    symidx_stack_free(stack);

    assert(symidx_normalize(symbolizer, getpid(), addresses, 1, SYMIDX_KIND_INSTRUCTION, &normalized) == SYMIDX_OK);
    const symidx_answer *place = normalized->answers[0];
    symidx_file_offset offset = {sizeof offset, place->build_id, place->offset, SYMIDX_KIND_INSTRUCTION, 0};
    assert(symidx_symbolize_offsets(symbolizer, &offset, 1, &stack) == SYMIDX_OK);
    symidx_stack_free(normalized);
    assert(SAME(stack->answers[0]->symbol, name));
    symidx_stack_free(stack);

    assert(symidx_symbolize_sample(symbolizer, getpid(), &in_vfs_write, 1, addresses, 1, &stack) == SYMIDX_OK);
    assert(stack->count == 2 && SAME(stack->answers[0]->symbol, "vfs_write") && SAME(stack->answers[1]->symbol, name));
    symidx_stack_free(stack);
}

static void wrong_calls(const symidx_symbolizer *symbolizer) {
    symidx_stack *stack;
    assert(symidx_symbolize_kernel(symbolizer, NULL, 1, SYMIDX_KIND_STACK, &stack) == SYMIDX_INVALID_ARGUMENT && !stack);
    assert(*symidx_status_message(SYMIDX_UNSUPPORTED) && *symidx_status_message(SYMIDX_INTERNAL_ERROR));
    assert(symidx_symbolize_process(symbolizer, UINT32_MAX, NULL, 0, SYMIDX_KIND_STACK, &stack) == SYMIDX_OK);
    assert(SAME(stack->reason, "process_exited") && stack->detail);
    symidx_stack_free(stack);
}

int main(void) {
    assert(*symidx_version());
    symidx_options options = {
        .size = sizeof options,
        .store = "store",
        .debug_dirs = "debug",
        .kernel_root = "root",
        .max_open_indexes = 4,
        .max_processes = 2,
    };
    symidx_symbolizer *symbolizer;
    assert(symidx_symbolizer_new(&options, &symbolizer) == SYMIDX_OK);
    file_offsets(symbolizer);
    own_process(symbolizer, "ns::work()");
    wrong_calls(symbolizer);

    /* A stack outlives its symbolizer. */
    symidx_stack *kernel;
    assert(symidx_symbolize_kernel(symbolizer, &in_vfs_write, 1, SYMIDX_KIND_STACK, &kernel) == SYMIDX_OK);
    symidx_symbolizer_free(symbolizer);
    assert(SAME(kernel->answers[0]->module, "vmlinux") && kernel->answers[0]->frames[1]->line == 17);
    symidx_stack_free(kernel);

    /* The store has this program's index by now, so nothing is pending. */
    options.flags = SYMIDX_NO_DEMANGLE | SYMIDX_BACKGROUND;
    assert(symidx_symbolizer_new(&options, &symbolizer) == SYMIDX_OK);
    own_process(symbolizer, "_ZN2ns4workEv");
    symidx_symbolizer_free(symbolizer);
    return 0;
}
