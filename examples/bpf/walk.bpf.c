/* Two stack walkers for x86-64. Every loop has a constant bound. */
#include <linux/bpf.h>
#include <linux/bpf_perf_event.h>
#include <bpf/bpf_helpers.h>
#include "walk.h"

#define SEARCH_STEPS 24
#define MAX_THREADS 64

/* The kernel lends bpf_probe_read_user only to programs under a GPL-compatible license. */
char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1); /* The loader makes it the table's size. */
	__type(key, __u32);
	__type(value, struct unwind_row);
} rows SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 16);
} samples SEC(".maps");

const volatile struct python_layout python;

/* 0 if it cannot be read. */
static __u64 word_at(__u64 address)
{
	__u64 word;

	bpf_probe_read_user(&word, sizeof(word), (void *)address);
	return word;
}

/* The last row that starts at or before `address`. A key past the map's end finds nothing. */
static struct unwind_row *find_row(__u64 address)
{
	__u32 found = 0;

	for (int step = SEARCH_STEPS - 1; step >= 0; step--) {
		__u32 key = found | 1u << step;
		struct unwind_row *row = bpf_map_lookup_elem(&rows, &key);

		if (row && row->start <= address)
			found |= 1u << step;
	}
	return bpf_map_lookup_elem(&rows, &found);
}

/* `address` is the program counter, less 1 if it is a return address. An unknown `fp` is 0. */
struct frame {
	__u64 address, sp, fp;
};

static __u64 restore(__u8 kind, __s32 offset, __u64 cfa, const struct frame *frame)
{
	switch (kind) {
	case SAVED_AT_CFA: return word_at(cfa + offset);
	case SAVED_AT_SP: return word_at(frame->sp + offset);
	case SAVED_AT_FP: return word_at(frame->fp + offset);
	default: return 0;
	}
}

enum { STEP_MOVED, STEP_OUTERMOST, STEP_STUCK };

/* Moves `frame` to its caller. The verifier checks a global function once, not once for each call. */
__noinline int step_out(struct frame *frame)
{
	struct unwind_row *row;
	__u64 cfa, pc;

	if (!frame || !(row = find_row(frame->address)))
		return STEP_STUCK;
	switch (row->cfa_kind) {
	case CFA_OUTERMOST: return STEP_OUTERMOST;
	case CFA_SP: cfa = frame->sp + row->cfa_offset; break;
	case CFA_FP: cfa = frame->fp + row->cfa_offset; break;
	case CFA_AT_SP: cfa = word_at(frame->sp + row->cfa_offset); break;
	case CFA_AT_FP: cfa = word_at(frame->fp + row->cfa_offset); break;
	default: return STEP_STUCK;
	}
	cfa += row->flags & FLAG_CFA_ADDEND;
	pc = restore(row->ra_kind, row->ra_offset, cfa, frame);
	if (!pc)
		return STEP_STUCK;
	if (row->fp_kind != SAVED_IN_REGISTER)
		frame->fp = restore(row->fp_kind, row->fp_offset, cfa, frame);
	frame->sp = cfa;
	frame->address = row->flags & FLAG_SIGNAL_FRAME ? pc : pc - 1;
	return STEP_MOVED;
}

SEC("perf_event")
int walk_native(struct bpf_perf_event_data *event)
{
	struct frame frame = { event->regs.rip, event->regs.rsp, event->regs.rbp };
	struct sample *sample = bpf_ringbuf_reserve(&samples, sizeof(*sample), 0);
	int step = STEP_MOVED;

	if (!sample)
		return 0;
	for (int depth = 0; depth < MAX_FRAMES && step == STEP_MOVED; depth++) {
		sample->addresses[depth] = frame.address;
		sample->depth = depth + 1;
		step = step_out(&frame);
	}
	sample->is_complete = step == STEP_OUTERMOST;
	bpf_ringbuf_submit(sample, 0);
	return 0;
}

static __u32 bits_at(__u64 object, const volatile struct bit_field *field)
{
	return word_at(object + field->bit_offset / 8) >> field->bit_offset % 8 & ((1u << field->bit_size) - 1);
}

/* A code object's strings are compact: their characters follow their header. */
static __always_inline void copy_text(struct text *text, __u64 object)
{
	__u64 header = bits_at(object, &python.text_is_ascii) ? python.ascii_size : python.unicode_size;
	__u64 size;

	text->length = word_at(object + python.text_length);
	text->width = bits_at(object, &python.text_kind);
	size = (__u64)text->length * text->width;
	bpf_probe_read_user(text->bytes, size < MAX_TEXT ? size : MAX_TEXT, (void *)(object + header));
}

static __u64 find_thread(void)
{
	__u64 thread = word_at(word_at(python.runtime + python.runtime_interpreter) + python.interpreter_threads);

	for (int tried = 0; tried < MAX_THREADS && thread; tried++) {
		if (word_at(thread + python.thread_native_id) == python.thread_id)
			return thread;
		thread = word_at(thread + python.thread_next);
	}
	return 0;
}

SEC("perf_event")
int walk_python(void)
{
	__u64 frame = word_at(word_at(find_thread() + python.thread_cframe) + python.cframe_frame);
	struct sample *sample = bpf_ringbuf_reserve(&samples, sizeof(*sample), 0);

	if (!sample)
		return 0;
	sample->depth = 0;
	for (int depth = 0; depth < MAX_FRAMES && frame; depth++) {
		__u64 code = word_at(frame + python.frame_code);

		copy_text(&sample->frames[depth].name, word_at(code + python.code_name));
		copy_text(&sample->frames[depth].file, word_at(code + python.code_file));
		sample->depth = depth + 1;
		frame = word_at(frame + python.frame_previous);
	}
	sample->is_complete = sample->depth && !frame;
	bpf_ringbuf_submit(sample, 0);
	return 0;
}
