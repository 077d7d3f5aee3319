package symidx

/*
#include <symidx.h>

// Go may not pass a struct that points into its own memory.
static symidx_status unwind(const symidx_space *space, symidx_thread thread, const uint8_t *stack, symidx_unwound **out) {
	thread.stack = stack;
	return symidx_space_unwind(space, &thread, out);
}
*/
import "C"

import (
	"debug/elf"
	"unsafe"
)

// Thread is a thread at one moment, as a sample of perf's or of BPF's has it.
type Thread struct {
	// Machine is EM_X86_64 or EM_AARCH64; this machine's by default.
	Machine elf.Machine
	// PC, SP and FP are rip, rsp and rbp, or pc, sp and x29. LR is x30.
	PC, SP, FP, LR uint64
	// Stack is a copy of its stack.
	Stack []byte
	// StackAddress is where that starts; by default, at SP.
	StackAddress uint64
}

// Stop says why a walk ended before the outermost frame.
type Stop string

// The causes that Unwind gives.
const (
	StopNotCopied       Stop = "not_copied"
	StopUnmapped        Stop = "unmapped"
	StopNoRule          Stop = "no_rule"
	StopUnsupportedRule Stop = "unsupported_rule"
	StopNoProgress      Stop = "no_progress"
	StopDamagedIndex    Stop = "damaged_index"
)

// Unwind walks a copy of a thread's stack, as `symidx profile` does: by the unwind rows of the Space's files, and by
// frame pointers where there are none. It gives a Stack of addresses. stop is empty if the last is the outermost frame.
func (space *Space) Unwind(thread Thread) (ips []uint64, stop Stop, err error) {
	given := C.symidx_thread{
		size:            C.sizeof_symidx_thread,
		machine:         C.uint32_t(thread.Machine),
		program_counter: C.uint64_t(thread.PC),
		stack_pointer:   C.uint64_t(thread.SP),
		frame_pointer:   C.uint64_t(thread.FP),
		link_register:   C.uint64_t(thread.LR),
		stack_address:   C.uint64_t(thread.StackAddress),
		stack_size:      C.size_t(len(thread.Stack)),
	}
	err = space.use(func(handle *C.symidx_space) error {
		var unwound *C.symidx_unwound
		status := C.unwind(handle, given, (*C.uint8_t)(first(thread.Stack)), &unwound)
		if status == C.SYMIDX_OK {
			ips = append(ips, unsafe.Slice((*uint64)(unwound.addresses), unwound.count)...)
			stop = Stop(C.GoString(unwound.stop))
			C.symidx_unwound_free(unwound)
		}
		return failure(status, nil)
	})
	return ips, stop, err
}

// UnwindTable gives what `symidx export --format unwind --binary` writes: the unwind rows of all of a target's code,
// for a BPF array map. The target and its options are those of Open. module is empty, or names the one that is wanted.
func (s *Symbolizer) UnwindTable(target string, options OpenOptions, module string) (bytes []byte, err error) {
	var texts cStrings
	defer texts.free()
	name, part := texts.add(target), texts.add(module)
	given, err := options.convert(&texts)
	if err != nil {
		return nil, err
	}
	err = s.use(func(handle *C.symidx_symbolizer) error {
		var table *C.symidx_unwind_table
		var message *C.char
		status := C.symidx_get_unwind_table(handle, name, &given, part, &table, &message)
		if status == C.SYMIDX_OK {
			bytes = append(bytes, unsafe.Slice((*byte)(table.bytes), table.byte_count)...)
			C.symidx_unwind_table_free(table)
		}
		return failure(status, message)
	})
	return bytes, err
}
