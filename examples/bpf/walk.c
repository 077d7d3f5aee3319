/* Loads one of the walkers, samples a running thread once, and prints its stack. See README.md. */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <elf.h>
#include <err.h>
#include <jansson.h>
#include <linux/perf_event.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <wctype.h>
#include "walk.h"

#define TIMEOUT_SECONDS 10

extern const char bpf_start[], bpf_end[];
__asm__(".pushsection .rodata; .balign 8; bpf_start: .incbin \"walk.bpf.o\"; bpf_end: .popsection");

static void load(struct bpf_object *object)
{
	if (bpf_object__load(object))
		err(1, "cannot load the BPF program");
}

static void load_native(struct bpf_object *object, const char *path)
{
	struct bpf_map *rows = bpf_object__find_map_by_name(object, "rows");
	struct unwind_header header;
	struct unwind_row row;
	FILE *file = fopen(path, "rb");

	if (!file)
		err(1, "%s", path);
	if (!fread(&header, sizeof(header), 1, file) || memcmp(header.magic, "SYMIDXUW", sizeof(header.magic)) ||
	    header.version != 1 || header.row_size != sizeof(row) || header.machine != EM_X86_64)
		errx(1, "%s: not an x86-64 table from `symidx export --format unwind --binary`", path);
	bpf_map__set_max_entries(rows, header.row_count);
	load(object);
	for (__u32 key = 0; key < header.row_count; key++) {
		if (!fread(&row, sizeof(row), 1, file))
			errx(1, "%s: truncated", path);
		if (bpf_map_update_elem(bpf_map__fd(rows), &key, &row, BPF_ANY))
			err(1, "cannot fill the map");
	}
	fclose(file);
}

/* The item called `name` in the list `key` of `parent`. */
static json_t *named(json_t *parent, const char *key, const char *name)
{
	json_t *item;
	size_t position;

	json_array_foreach(json_object_get(parent, key), position, item) {
		const char *found = json_string_value(json_object_get(item, "name"));

		if (found && !strcmp(found, name))
			return item;
	}
	errx(1, "the exported %s lack %s", key, name);
}

#define TYPE(type) named(types, "types", type)
#define NUMBER(item, key) json_integer_value(json_object_get(item, key))
#define FIELD(type, field, key) NUMBER(named(TYPE(type), "fields", field), key)
#define OFFSET(type, field) FIELD(type, field, "offset")
#define BITS(type, field) { FIELD(type, field, "bit_offset"), FIELD(type, field, "bit_size") }

static void load_python(struct bpf_object *object, const char *path, __u64 runtime, __u32 thread_id)
{
	json_error_t error;
	json_t *types = json_load_file(path, 0, &error);

	if (!types)
		errx(1, "%s: %s", path, error.text);
	struct python_layout layout = {
		.runtime = runtime,
		.thread_id = thread_id,
		.runtime_interpreter = OFFSET("_PyRuntimeState", "interpreters.main"),
		.interpreter_threads = OFFSET("PyInterpreterState", "threads.head"),
		.thread_next = OFFSET("PyThreadState", "next"),
		.thread_native_id = OFFSET("PyThreadState", "native_thread_id"),
		.thread_cframe = OFFSET("PyThreadState", "cframe"),
		.cframe_frame = OFFSET("_PyCFrame", "current_frame"),
		.frame_code = OFFSET("_PyInterpreterFrame", "f_code"),
		.frame_previous = OFFSET("_PyInterpreterFrame", "previous"),
		.code_name = OFFSET("PyCodeObject", "co_qualname"),
		.code_file = OFFSET("PyCodeObject", "co_filename"),
		.text_length = OFFSET("PyASCIIObject", "length"),
		.text_is_ascii = BITS("PyASCIIObject", "state.ascii"),
		.text_kind = BITS("PyASCIIObject", "state.kind"),
		.ascii_size = NUMBER(TYPE("PyASCIIObject"), "size"),
		.unicode_size = NUMBER(TYPE("PyCompactUnicodeObject"), "size"),
	};
	if (bpf_map__set_initial_value(bpf_object__find_map_by_name(object, ".rodata"), &layout, sizeof(layout)))
		err(1, "cannot pass the offsets");
	json_decref(types);
	load(object);
}

static void print_text(const struct text *text, const char *after)
{
	for (size_t at = 0; at < text->length && text->width <= sizeof(wint_t) && (at + 1) * text->width <= MAX_TEXT; at++) {
		wint_t character = 0;

		memcpy(&character, text->bytes + at * text->width, text->width);
		printf("%lc", iswprint(character) ? character : L'?');
	}
	fputs(after, stdout);
}

static int print_sample(void *is_python, void *data, size_t size __attribute__((unused)))
{
	const struct sample *sample = data;

	for (__u32 depth = 0; depth < sample->depth; depth++) {
		if (*(int *)is_python) {
			print_text(&sample->frames[depth].name, " ");
			print_text(&sample->frames[depth].file, "\n");
		} else {
			printf("0x%llx\n", sample->addresses[depth]);
		}
	}
	if (!sample->is_complete)
		errx(1, "the walk ended before the outermost frame");
	exit(0);
}

int main(int argc, char **argv)
{
	int is_python = argc == 5 && !strcmp(argv[1], "python");
	int thread_id = argc > 2 ? atoi(argv[2]) : 0;

	if ((!is_python && (argc != 4 || strcmp(argv[1], "native"))) || thread_id <= 0)
		errx(2, "usage: walk native TID TABLE, or walk python TID TYPES_JSON RUNTIME_ADDRESS");
	setlocale(LC_CTYPE, "C.UTF-8");

	struct bpf_object *object = bpf_object__open_mem(bpf_start, bpf_end - bpf_start, NULL);
	if (!object)
		err(1, "cannot open the BPF program");
	bpf_program__set_autoload(bpf_object__find_program_by_name(object, is_python ? "walk_native" : "walk_python"), false);
	if (is_python)
		load_python(object, argv[3], strtoull(argv[4], NULL, 16), thread_id);
	else
		load_native(object, argv[3]);

	/* Sampling only in user mode makes the event's registers the program's own. */
	struct perf_event_attr clock = {
		.size = sizeof(clock), .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CPU_CLOCK,
		.freq = 1, .sample_freq = 49, .exclude_kernel = 1,
	};
	struct bpf_program *program = bpf_object__find_program_by_name(object, is_python ? "walk_python" : "walk_native");
	struct ring_buffer *ring = ring_buffer__new(bpf_object__find_map_fd_by_name(object, "samples"), print_sample, &is_python, NULL);
	int event = syscall(SYS_perf_event_open, &clock, thread_id, -1, -1, 0);

	if (!ring || event < 0 || !bpf_program__attach_perf_event(program, event))
		err(1, "cannot sample thread %d", thread_id);
	ring_buffer__poll(ring, TIMEOUT_SECONDS * 1000);
	errx(1, "thread %d did not run in user mode for %d s", thread_id, TIMEOUT_SECONDS);
}
