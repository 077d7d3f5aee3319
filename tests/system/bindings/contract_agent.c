/* What the header promises an agent: modes, time limits, counters, the log, spaces, layouts and `fork`. */
#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <symidx.h>
#include <sys/wait.h>
#include <unistd.h>

#define SAME(a, b) ((a) && !strcmp((a), (b)))

volatile int sink;

static inline __attribute__((always_inline)) void step(void) { sink = 1; }

void mangled(void) __asm__("_ZN2ns4workEv");
void mangled(void) { step(); }

static void count_builds(void *count, uint32_t level, const char *kind, const char *message) {
    if (level == SYMIDX_LOG_INFO && SAME(kind, "built") && strstr(message, "/contract_agent: "))
        atomic_fetch_add((atomic_int *)count, 1);
}

static symidx_symbolizer *make(symidx_options options) {
    symidx_symbolizer *symbolizer;
    options.size = sizeof options;
    assert(!symidx_symbolizer_new(&options, &symbolizer));
    return symbolizer;
}

static symidx_stack *ask(const symidx_symbolizer *symbolizer) {
    symidx_stack *stack;
    uint64_t addresses[] = {(uintptr_t)mangled, 16};
    assert(!symidx_symbolize_process(symbolizer, getpid(), addresses, 2, SYMIDX_KIND_INSTRUCTION, &stack));
    return stack;
}

static int has_lines(const symidx_symbolizer *symbolizer) {
    symidx_stack *stack = ask(symbolizer);
    const symidx_answer *answer = stack->answers[0];
    int has = answer->frame_count && answer->frames[0]->file;
    assert(has || SAME(answer->reason, "pending") || SAME(answer->no_lines_reason, "pending"));
    symidx_stack_free(stack);
    return has;
}

static void modes_and_budgets(void) {
    symidx_symbolizer *symbolizer = make((symidx_options){.store = "unused", .mode = SYMIDX_MODE_STORE_ONLY});
    symidx_stack *stack = ask(symbolizer);
    assert(SAME(stack->answers[0]->reason, "missing_symbols"));
    symidx_stack_free(stack);
    symidx_symbolizer_free(symbolizer);
    assert(symidx_symbolizer_new(&(symidx_options){.size = sizeof(symidx_options), .mode = 9}, &symbolizer));

    symidx_options limited[] = {{.mode = SYMIDX_MODE_SYMBOLS_ONLY}, {.max_debug_info = 1}};
    for (int i = 0; i < 2; i++) {
        limited[i].store = "unused", limited[i].flags = SYMIDX_WITH_MANGLED;
        symbolizer = make(limited[i]);
        const symidx_answer *answer = (stack = ask(symbolizer))->answers[0];
        symidx_symbolizer_free(symbolizer);
        assert(SAME(answer->symbol, "ns::work()") && SAME(answer->mangled_symbol, "_ZN2ns4workEv") && !answer->reason);
        assert(SAME(answer->frames[0]->mangled_function, "_ZN2ns4workEv") && !answer->frames[0]->file);
        assert(SAME(answer->no_lines_reason, "over_budget") && strstr(answer->no_lines_detail, "names only"));
        symidx_stack_free(stack);
    }
}

/* The limit grows, since threads that never wait would leave a child of low priority no time to run. */
static void *hurry(void *symbolizer) {
    for (uint64_t is_done = 0, limit = 500; !is_done; limit *= 2) {
        symidx_symbolizer *limited;
        symidx_counters *counters;
        assert(!symidx_symbolizer_with_timeout(symbolizer, limit, &limited));
        is_done = has_lines(limited);
        assert(!symidx_get_counters(limited, &counters) && !symidx_forget_process(limited, getpid()));
        symidx_counters_free(counters);
        symidx_symbolizer_free(limited);
    }
    return NULL;
}

static void run_threads(void *(*work)(void *), void *argument) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        assert(!pthread_create(&threads[i], NULL, work, argument));
    for (int i = 0; i < 4; i++)
        assert(!pthread_join(threads[i], NULL));
}

static void threads_in_a_hurry_share_one_build(const char *store, symidx_mode mode, const char *child) {
    atomic_int builds = 0;
    /* A sanitizer's shadow memory counts against a cap. */
    symidx_symbolizer *symbolizer = make((symidx_options){.store = store, .mode = mode, .child_program = child,
                                                          .child_memory = UINT64_MAX, .log = count_builds, .log_context = &builds});
    run_threads(hurry, symbolizer);
    symidx_counters *counters;
    assert(!symidx_wait_for_background(symbolizer) && !symidx_get_counters(symbolizer, &counters));
    symidx_symbolizer_free(symbolizer);
    assert(builds == 1 && counters->builds == 1 && counters->hits >= 4 && counters->mapped_bytes > 0);
    assert(SAME(counters->reasons[0], "unmapped") && counters->misses[0] >= 4 && counters->reason_count >= 15);
    symidx_counters_free(counters);
}

static void *search(void *space) {
    symidx_results *results;
    assert(!symidx_space_refresh(space) && !symidx_space_find(space, "step", SYMIDX_FIND_INLINED, &results, NULL));
    const symidx_result *match = results->results[0];
    assert(SAME(match->kind, "inlined") && SAME(match->inlined->function, "step") && match->extent > 0);
    assert(SAME(match->caller->function, "ns::work()") && match->caller->line == 19);
    symidx_results_free(results);
    return NULL;
}

static void spaces(const char *program) {
    symidx_symbolizer *symbolizer = make((symidx_options){.store = "one"});
    symidx_space *space = (void *)1;
    char *error;
    assert(symidx_open(symbolizer, "no\nfile", NULL, &space, &error) == SYMIDX_FAILED && !space);
    assert(strstr(error, "No such file") && !strchr(error, '\n'));
    symidx_string_free(error);
    assert(symidx_open(symbolizer, NULL, NULL, &space, &error) == SYMIDX_INVALID_ARGUMENT && !error);
    assert(!symidx_open(symbolizer, program, NULL, &space, &error) && !error);
    symidx_symbolizer_free(symbolizer);
    run_threads(search, space);

    symidx_results *results, *modules;
    symidx_query queries[] = {{sizeof *queries, .text = "ns::work"}, {sizeof *queries, .text = "absent"}};
    assert(!symidx_space_lookup(space, queries, 2, &results, NULL) && !symidx_space_modules(space, &modules));
    const symidx_result *found = results->results[0];
    symidx_stack *stack;
    assert(!symidx_space_symbolize(space, &found->answer->address, 1, SYMIDX_KIND_INSTRUCTION, &stack));
    symidx_space_free(space);
    assert(results->count == 2 && found->has_address && found->symbol_size > 0 && !found->kind);
    assert(SAME(stack->answers[0]->symbol, "ns::work()") && stack->answers[0]->link_address == found->answer->address);
    assert(SAME(results->results[1]->answer->reason, "unknown_address") && !results->results[1]->has_address);
    assert(modules->count == 1 && SAME(modules->results[0]->answer->build_id, found->answer->build_id));
    symidx_stack_free(stack);
    symidx_results_free(results);
    symidx_results_free(modules);
}

static void layouts(void) {
    symidx_symbolizer *symbolizer = make((symidx_options){.store = "one"});
    symidx_open_options options = {sizeof options, .layout_text = "ffffffff81000000 T _stext\nffffffff81000100 t twin\n"
                                                                  "ffffffff81000200 t twin\nffffffff81000300 T _etext\n"};
    symidx_space *space;
    symidx_results *results;
    assert(!symidx_open(symbolizer, "build-id:0123", &options, &space, NULL));
    symidx_query queries[] = {{sizeof *queries, .text = "twin"}, {sizeof *queries, .address = 0xffffffff81000204}};
    assert(!symidx_space_lookup(space, queries, 2, &results, NULL));
    const symidx_result *twins = results->results[0];
    assert(SAME(twins->answer->reason, "ambiguous") && twins->candidate_count == 2);
    assert(twins->candidates[1]->answer->address == 0xffffffff81000200 && SAME(results->results[1]->answer->symbol, "twin"));
    symidx_results_free(results);
    symidx_space_free(space);

    char *error;
    options = (symidx_open_options){sizeof options, .layouts = (const char *[]){"lost.json"}, .layout_count = 1};
    assert(symidx_open(symbolizer, "kernel", &options, &space, &error) == SYMIDX_FAILED && strstr(error, "lost.json: "));
    symidx_string_free(error);
    symidx_symbolizer_free(symbolizer);
}

static void off_box_by_link_address(void) {
    assert(!system("objcopy --only-keep-debug contract_agent debug && SYMIDX_STORE=server symidx store add debug"));
    symidx_symbolizer *host = make((symidx_options){.store = "host", .max_kept_files = 1});
    symidx_symbolizer *server = make((symidx_options){.store = "server", .mode = SYMIDX_MODE_STORE_ONLY});
    symidx_stack *normalized, *stack;
    assert(!symidx_normalize(host, getpid(), &(uint64_t){(uintptr_t)mangled}, 1, SYMIDX_KIND_INSTRUCTION, &normalized));
    const symidx_answer *sent = normalized->answers[0];
    symidx_file_offset offset = {sizeof offset, sent->build_id, sent->offset, .link_address = sent->link_address};
    assert(!symidx_symbolize_offsets(server, &offset, 1, &stack));
    assert(SAME(stack->answers[0]->symbol, "ns::work()") && stack->answers[0]->frames[0]->line > 0);
    symidx_stack_free(stack);
    symidx_stack_free(normalized);
    symidx_symbolizer_free(host);
    symidx_symbolizer_free(server);
}

static void a_copy_of_the_process_builds_what_exceeds_the_budget(void) {
    symidx_symbolizer *symbolizer = make((symidx_options){.store = "copied", .flags = SYMIDX_WAIT, .memory_budget = 1});
    symidx_counters *counters;
    assert(has_lines(symbolizer) && !symidx_get_counters(symbolizer, &counters));
    assert(counters->builds == 1 && counters->name_bytes == 0 && counters->building_bytes == 0);
    symidx_counters_free(counters);

    symidx_collected *collected;
    assert(!symidx_store_gc(symbolizer, NULL, &collected, NULL) && collected->removed == 0 && collected->kept_bytes > 0);
    symidx_collected_free(collected);
    symidx_gc_policy policy = {sizeof policy, .max_size = 1};
    assert(!symidx_store_gc(symbolizer, &policy, &collected, NULL) && collected->removed == 1 && has_lines(symbolizer));
    symidx_collected_free(collected);
    symidx_symbolizer_free(symbolizer);
}

static void unwinding(void) {
    symidx_symbolizer *symbolizer = make((symidx_options){.store = "unused"});
    symidx_unwind_table *table;
    symidx_space *space;
    char target[32];
    snprintf(target, sizeof target, "pid:%d", getpid());
    assert(!symidx_get_unwind_table(symbolizer, target, NULL, "contract_agent", &table, NULL));
    assert(table->byte_count > 48 && table->byte_count % 24 == 0 && !memcmp(table->bytes, "SYMIDXUW", 8));
    symidx_unwind_table_free(table);

    /* At a function's first instruction, its caller is on top of the stack or in the link register. */
    uint64_t caller = (uintptr_t)__builtin_return_address(0);
    symidx_thread thread = {sizeof thread, .program_counter = (uintptr_t)mangled, .stack_pointer = 1 << 20,
                            .link_register = caller, .stack = (uint8_t *)&caller, .stack_size = sizeof caller};
    symidx_unwound *unwound;
    assert(!symidx_open(symbolizer, target, NULL, &space, NULL) && !symidx_space_unwind(space, &thread, &unwound));
    assert(unwound->count == 2 && unwound->addresses[1] == caller && unwound->stop);
    symidx_unwound_free(unwound);
    thread.machine = 3;
    assert(symidx_space_unwind(space, &thread, &unwound) == SYMIDX_UNSUPPORTED && !unwound);
    assert(symidx_space_unwind(space, NULL, &unwound) == SYMIDX_INVALID_ARGUMENT);
    symidx_space_free(space);
    symidx_symbolizer_free(symbolizer);
}

static void demangling(void) {
    char buffer[6];
    assert(symidx_demangle("_ZN2ns4workEv", NULL, 0) == 10);
    assert(symidx_demangle("_ZN2ns4workEv", buffer, sizeof buffer) == 10 && !strcmp(buffer, "ns::w"));
    assert(symidx_demangle("a\xff", buffer, sizeof buffer) == 2 && !strcmp(buffer, "a\xff"));
}

static void a_child_of_fork_builds_too(void) {
    symidx_symbolizer *symbolizer = make((symidx_options){.store = "forked"});
    assert(has_lines(symbolizer) && !system("rm -r forked"));
    pid_t child = fork();
    if (!child) {
        alarm(300);
        _exit(!has_lines(symbolizer) || access("forked/buildid", F_OK));
    }
    int status;
    assert(waitpid(child, &status, 0) == child && status == 0);
    symidx_symbolizer_free(symbolizer);
}

int main(int count, char **arguments) {
    symidx_serve_as_child();
    assert(count == 1);
    a_child_of_fork_builds_too();
    modes_and_budgets();
    threads_in_a_hurry_share_one_build("one", SYMIDX_MODE_IN_PROCESS, NULL);
    threads_in_a_hurry_share_one_build("two", SYMIDX_MODE_IN_CHILD, NULL);
    threads_in_a_hurry_share_one_build("three", SYMIDX_MODE_IN_CHILD, arguments[0]);
    spaces(arguments[0]);
    layouts();
    off_box_by_link_address();
    a_copy_of_the_process_builds_what_exceeds_the_budget();
    unwinding();
    demangling();
    return 0;
}
