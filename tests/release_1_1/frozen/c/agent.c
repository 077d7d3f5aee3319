/* Calls every function that release 1.1 added. Run it in the folder that inputs/prepare fills. */
#include <assert.h>
#include <string.h>
#include <symidx.h>
#include <unistd.h>

#define SAME(a, b) ((a) && !strcmp(a, b))

void work(void) __asm__("_ZN2ns4workEv");
void work(void) {}

static void count_builds(void *count, uint32_t level, const char *kind, const char *message) {
    *(int *)count += level == SYMIDX_LOG_INFO && SAME(kind, "built") && *message;
}

static void queries(const symidx_symbolizer *symbolizer) {
    symidx_space *space;
    symidx_results *results;
    char *error = NULL;
    assert(symidx_open(symbolizer, "absent", NULL, &space, &error) == SYMIDX_FAILED && strstr(error, "absent"));
    symidx_string_free(error);
    assert(symidx_open(symbolizer, "build-id:22222222", NULL, &space, NULL) == SYMIDX_OK);

    symidx_query asked[] = {
        {.size = sizeof *asked, .text = "dense+16"},
        {.size = sizeof *asked, .address = 0x1196, .kind = SYMIDX_KIND_INSTRUCTION, .flags = SYMIDX_QUERY_FILE_OFFSET},
    };
    assert(symidx_space_lookup(space, asked, 2, &results, NULL) == SYMIDX_OK && results->count == 2);
    const symidx_result *named = results->results[0];
    assert(named->has_address && named->answer->address == 0x1210 && named->symbol_size == 987 && !named->candidate_count);
    const symidx_answer *answer = results->results[1]->answer;
    assert(answer->link_address == 0x1196 && answer->symbol_id && !answer->no_lines_reason);
    assert(SAME(answer->frames[0]->mangled_function, "span") && answer->frames[0]->function_id && answer->frames[0]->file_id);
    symidx_results_free(results);

    assert(symidx_space_find(space, "span", SYMIDX_FIND_INLINED, &results, NULL) == SYMIDX_OK && results->count);
    const symidx_result *found = results->results[0];
    assert(SAME(found->kind, "inlined") && found->extent && SAME(found->inlined->function, "span") && found->caller->line);
    symidx_results_free(results);

    assert(symidx_space_refresh(space) == SYMIDX_OK && symidx_space_modules(space, &results) == SYMIDX_OK);
    assert(results->count == 1 && SAME(results->results[0]->answer->module, "program"));
    symidx_results_free(results);
    symidx_space_free(space);
}

static void kernel(const symidx_symbolizer *symbolizer) {
    char *snapshot;
    assert(symidx_snapshot(symbolizer, &snapshot, NULL) == SYMIDX_OK);
    symidx_open_options options = {.size = sizeof options, .snapshot = (uint8_t *)snapshot, .snapshot_size = strlen(snapshot)};
    symidx_space *space;
    assert(symidx_open(symbolizer, "kernel", &options, &space, NULL) == SYMIDX_OK);
    symidx_string_free(snapshot);
    uint64_t address = 0xffffffff9f000044;
    symidx_stack *stack;
    assert(symidx_space_symbolize(space, &address, 1, SYMIDX_KIND_INSTRUCTION, &stack) == SYMIDX_OK);
    assert(SAME(stack->answers[0]->symbol, "vfs_write"));
    symidx_stack_free(stack);
    symidx_space_free(space);
}

static void own_process(const symidx_symbolizer *symbolizer) {
    symidx_symbolizer *hurried;
    symidx_stack *stack;
    uint64_t address = (uintptr_t)work;
    assert(symidx_symbolizer_with_timeout(symbolizer, 0, &hurried) == SYMIDX_OK);
    for (int round = 0; round < 2; round++) {
        assert(symidx_symbolize_process(hurried, getpid(), &address, 1, SYMIDX_KIND_INSTRUCTION, &stack) == SYMIDX_OK);
        const symidx_answer *answer = stack->answers[0];
        assert(!round || (SAME(answer->symbol, "ns::work()") && SAME(answer->mangled_symbol, "_ZN2ns4workEv")));
        symidx_stack_free(stack);
        assert(symidx_wait_for_background(symbolizer) == SYMIDX_OK);
    }
    symidx_symbolizer_free(hurried);

    symidx_counters *counters;
    assert(symidx_forget_process(symbolizer, getpid()) == SYMIDX_OK && symidx_get_counters(symbolizer, &counters) == SYMIDX_OK);
    assert(counters->hits && counters->builds == 1 && !counters->processes && counters->reason_count && counters->reasons[0]);
    symidx_counters_free(counters);
}

int main(void) {
    symidx_serve_as_child();
    char name[16];
    assert(symidx_demangle("_ZN2ns4workEv", name, sizeof name) == 10 && !strcmp(name, "ns::work()"));

    int builds = 0;
    symidx_options options = {
        .size = sizeof options,
        .store = "store",
        .kernel_root = "root",
        .flags = SYMIDX_WITH_MANGLED | SYMIDX_NO_ENVIRONMENT_SERVERS,
        .mode = SYMIDX_MODE_IN_PROCESS,
        .max_threads = 1,
        .log = count_builds,
        .log_context = &builds,
    };
    symidx_symbolizer *symbolizer;
    assert(symidx_symbolizer_new(&options, &symbolizer) == SYMIDX_OK);
    queries(symbolizer);
    kernel(symbolizer);
    own_process(symbolizer);
    symidx_symbolizer_free(symbolizer);
    assert(builds == 1);
    return 0;
}
