/* What the BPF programs and their loader share. */
#include <linux/types.h>

#define MAX_FRAMES 64
#define MAX_TEXT 128

/* The flat table of `symidx export --format unwind --binary`: see spec/unwind.md. */
struct unwind_header {
	char magic[8];
	__u16 version, machine;
	__u32 row_size, row_count, search_steps;
};

struct unwind_row {
	__u64 start;
	__s32 cfa_offset, ra_offset, fp_offset;
	__u8 cfa_kind, ra_kind, fp_kind, flags;
};

enum { CFA_NONE, CFA_UNSUPPORTED, CFA_OUTERMOST, CFA_SP, CFA_FP, CFA_AT_SP, CFA_AT_FP };
enum { SAVED_UNKNOWN, SAVED_IN_REGISTER, SAVED_AT_CFA, SAVED_AT_SP, SAVED_AT_FP };
enum { FLAG_SIGNAL_FRAME = 1, FLAG_CFA_ADDEND = 0xf8 };

struct bit_field {
	__u32 bit_offset, bit_size;
};

/* Where CPython keeps things. The loader fills it from `symidx export --format types`. */
struct python_layout {
	__u64 runtime;
	__u32 thread_id;
	__u32 runtime_interpreter, interpreter_threads;
	__u32 thread_next, thread_native_id, thread_cframe, cframe_frame;
	__u32 frame_code, frame_previous, code_name, code_file;
	__u32 text_length, ascii_size, unicode_size;
	struct bit_field text_is_ascii, text_kind;
};

/* A Python string: `length` characters of `width` bytes each. */
struct text {
	__u32 length, width;
	__u8 bytes[MAX_TEXT];
};

struct sample {
	__u32 depth, is_complete;
	union {
		__u64 addresses[MAX_FRAMES];
		struct { struct text name, file; } frames[MAX_FRAMES];
	};
};
