// Package symidx gives names, files, lines and inlined calls for the addresses
// of processes, files and Linux kernels.
//
// It links libsymidx, which pkg-config must find. The build tag symidx_static
// selects the static library. The package symidx/index reads indexes without cgo.
//
// A batch is one cgo call, and one more for each C++ or Rust name that is new. The folder example has a whole program.
// symbolizer/src/guide.md, in symidx's sources, says how a Symbolizer uses memory, threads and children.
package symidx

/*
#include <stdlib.h>
#include <symidx.h>

typedef enum { PROCESS, KERNEL, NORMALIZE, NORMALIZE_KERNEL } operation;
typedef struct { symidx_status status; symidx_stack *stack; } outcome;

// A batch also frees the stack of an earlier one, so that it takes one cgo call.
static outcome run(const symidx_symbolizer *symbolizer, symidx_stack *spent, operation what,
                   uint32_t pid, const uint64_t *addresses, size_t count, symidx_kind kind) {
	outcome result;
	symidx_stack_free(spent);
	if (what == PROCESS)
		result.status = symidx_symbolize_process(symbolizer, pid, addresses, count, kind, &result.stack);
	else if (what == KERNEL)
		result.status = symidx_symbolize_kernel(symbolizer, addresses, count, kind, &result.stack);
	else if (what == NORMALIZE_KERNEL)
		result.status = symidx_normalize_kernel(symbolizer, addresses, count, kind, &result.stack);
	else
		result.status = symidx_normalize(symbolizer, pid, addresses, count, kind, &result.stack);
	return result;
}

// Go may not pass memory that holds its own pointers, so a build ID and an origin come as positions in `ids`.
typedef struct { size_t id, origin; uint64_t offset, link_address; symidx_kind kind; } packed_offset;

static outcome run_offsets(const symidx_symbolizer *symbolizer, symidx_stack *spent,
                           const char *ids, const packed_offset *packed, size_t count) {
	outcome result = {SYMIDX_INTERNAL_ERROR, NULL};
	symidx_stack_free(spent);
	symidx_file_offset *offsets = calloc(count + 1, sizeof *offsets);
	if (!offsets)
		return result;
	for (size_t i = 0; i < count; i++)
		offsets[i] = (symidx_file_offset){
			.size = sizeof *offsets, .build_id = ids + packed[i].id, .offset = packed[i].offset, .kind = packed[i].kind,
			.link_address = packed[i].link_address, .origin = ids + packed[i].origin};
	result.status = symidx_symbolize_offsets(symbolizer, offsets, count, &result.stack);
	free(offsets);
	return result;
}
*/
import "C"

import (
	"errors"
	"fmt"
	"runtime"
	"runtime/cgo"
	"sync"
	"time"
	"unsafe"
)

var (
	// ErrClosed is returned by every call after Close.
	ErrClosed = errors.New("symidx: the symbolizer is closed")
	// ErrKernelSymbolsUnavailable is wrapped by the error that says why the kernel's addresses have no names.
	ErrKernelSymbolsUnavailable = errors.New("symidx: kernel symbols are unavailable")
)

// A stack with more answers is freed at once.
const maxSpentCount = 512

// Kind says what addresses point at.
type Kind uint32

const (
	// Stack is an instruction pointer, then return addresses: a stack, leaf first.
	Stack Kind = C.SYMIDX_KIND_STACK
	// Instruction is a sampled instruction pointer, or a function pointer.
	Instruction Kind = C.SYMIDX_KIND_INSTRUCTION
	// Return is the instruction after a call. The call is looked up.
	Return Kind = C.SYMIDX_KIND_RETURN
)

// FileOffset is an address as any machine can symbolize it.
type FileOffset struct {
	// BuildID is the mapped file's, in hexadecimal.
	BuildID string
	// Offset is the position in that file, or the distance from Origin.
	Offset uint64
	// Kind is Instruction or Return. Stack means Instruction in a batch's first element only.
	Kind Kind
	// Path is the file's path in the process, or the name of the kernel's module.
	Path string
	// Reason is empty, or says why there is no BuildID.
	Reason Reason
	// LinkAddress is 0, or where that byte is linked. With it, an index that was made of a debug file alone will do.
	LinkAddress uint64
	// Origin is, in a kernel, the section or the symbol that Offset counts from.
	Origin string
}

// Symbolizer symbolizes processes and the running kernel. It is safe for concurrent use.
type Symbolizer struct {
	// Batches share the lock, and Close takes it alone.
	lock   sync.RWMutex
	handle *C.symidx_symbolizer
	// Stacks that have been read, for later batches to free.
	spent   chan *C.symidx_stack
	strings *stringTable
	log     cgo.Handle
	// A Symbolizer with a time limit has only these.
	base     *Symbolizer
	timeLeft func() time.Duration
}

// New makes a Symbolizer. Close it when done.
func New(options Options) (*Symbolizer, error) {
	if err := options.check(); err != nil {
		return nil, err
	}
	s := &Symbolizer{spent: make(chan *C.symidx_stack, 4*runtime.GOMAXPROCS(0))}
	_, stringsLimit := options.shareBudget()
	s.strings = newStringTable(&options, stringsLimit)
	if options.Log != nil {
		s.log = cgo.NewHandle(options.Log)
	}
	var err error
	if s.handle, err = options.newHandle(s.log); err != nil {
		s.Close()
		return nil, err
	}
	runtime.SetFinalizer(s, (*Symbolizer).Close)
	return s, nil
}

// Close waits for the calls in progress and frees the Symbolizer. Closing again does nothing.
// If it held many names, this runs the garbage collector, to give their memory back.
func (s *Symbolizer) Close() error {
	s.lock.Lock()
	defer s.lock.Unlock()
	for len(s.spent) > 0 {
		C.symidx_stack_free(<-s.spent)
	}
	if s.handle != nil {
		C.symidx_symbolizer_free(s.handle)
	}
	if s.log != 0 {
		s.log.Delete()
	}
	if s.strings != nil {
		s.strings.release()
	}
	s.handle, s.log, s.strings = nil, 0, nil
	return nil
}

// SymbolizeProcess gives one frame for each address of a process's stack, which is leaf first.
// A bad address, or a process that is gone, is a Reason in the frames and not an error.
func (s *Symbolizer) SymbolizeProcess(pid uint32, ips []uint64) ([]Frame, error) {
	return s.SymbolizeProcessAs(pid, ips, Stack)
}

// SymbolizeProcessAs is SymbolizeProcess for addresses of the given kind.
func (s *Symbolizer) SymbolizeProcessAs(pid uint32, ips []uint64, kind Kind) (frames []Frame, err error) {
	err = s.run(C.PROCESS, pid, ips, kind, func(stack *C.symidx_stack) { frames = readFrames(stack, s.root().strings) })
	return frames, err
}

// SymbolizeKernel gives one frame for each address of a kernel stack, which is leaf first.
// With ErrKernelSymbolsUnavailable it still gives them, named in hexadecimal.
func (s *Symbolizer) SymbolizeKernel(ips []uint64) ([]Frame, error) {
	return s.SymbolizeKernelAs(ips, Stack)
}

// SymbolizeKernelAs is SymbolizeKernel for addresses of the given kind.
func (s *Symbolizer) SymbolizeKernelAs(ips []uint64, kind Kind) (frames []Frame, err error) {
	var unavailable error
	err = s.run(C.KERNEL, 0, ips, kind, func(stack *C.symidx_stack) {
		frames = readFrames(stack, s.root().strings)
		if stack.reason != nil {
			unavailable = fmt.Errorf("%w: %s", ErrKernelSymbolsUnavailable, C.GoString(stack.detail))
		}
	})
	if err != nil {
		return nil, err
	}
	return frames, unavailable
}

// Normalize turns a process's addresses into build IDs and file offsets, without reading any index.
// In a call chain of perf's, the kernel's addresses are treated as by NormalizeKernel.
func (s *Symbolizer) Normalize(pid uint32, ips []uint64, kind Kind) ([]FileOffset, error) {
	return s.normalize(C.NORMALIZE, pid, ips, kind)
}

// NormalizeKernel turns the running kernel's addresses into build IDs and offsets, which do not reveal where it is
// loaded. It needs no index. A BPF program's addresses get ReasonNoBuildID.
func (s *Symbolizer) NormalizeKernel(ips []uint64, kind Kind) ([]FileOffset, error) {
	return s.normalize(C.NORMALIZE_KERNEL, 0, ips, kind)
}

func (s *Symbolizer) normalize(what C.operation, pid uint32, ips []uint64, kind Kind) (offsets []FileOffset, err error) {
	err = s.run(what, pid, ips, kind, func(stack *C.symidx_stack) {
		offsets = make([]FileOffset, stack.count)
		table := s.root().strings
		for i, answer := range unsafe.Slice(stack.answers, stack.count) {
			offsets[i] = FileOffset{
				BuildID:     table.getByContent(answer.build_id),
				Offset:      uint64(answer.offset),
				Kind:        Kind(answer.kind),
				Path:        table.getByContent(answer.module),
				Reason:      Reason(table.getByContent(answer.reason)),
				LinkAddress: uint64(answer.link_address),
				Origin:      table.getByContent(answer.origin),
			}
		}
	})
	return offsets, err
}

// SymbolizeOffsets symbolizes what Normalize or NormalizeKernel gave, later or on any machine that has the indexes.
// A frame's Address is its file offset.
func (s *Symbolizer) SymbolizeOffsets(offsets []FileOffset) (frames []Frame, err error) {
	var ids []byte
	packed := make([]C.packed_offset, len(offsets))
	for i, offset := range offsets {
		packed[i] = C.packed_offset{id: C.size_t(len(ids)), offset: C.uint64_t(offset.Offset), kind: C.symidx_kind(offset.Kind)}
		packed[i].link_address = C.uint64_t(offset.LinkAddress)
		ids = append(append(ids, offset.BuildID...), 0)
		packed[i].origin = C.size_t(len(ids))
		ids = append(append(ids, offset.Origin...), 0)
	}
	err = s.batch(func(handle *C.symidx_symbolizer, spent *C.symidx_stack) C.outcome {
		text := (*C.char)(unsafe.Pointer(first(ids)))
		return C.run_offsets(handle, spent, text, first(packed), C.size_t(len(packed)))
	}, func(stack *C.symidx_stack) { frames = readFrames(stack, s.root().strings) })
	for i := range frames {
		if offsets[i].BuildID == "" && offsets[i].Reason != "" {
			frames[i].Reason = offsets[i].Reason
		}
	}
	return frames, err
}

func (s *Symbolizer) run(what C.operation, pid uint32, ips []uint64, kind Kind, read func(*C.symidx_stack)) error {
	return s.batch(func(handle *C.symidx_symbolizer, spent *C.symidx_stack) C.outcome {
		addresses := (*C.uint64_t)(first(ips))
		return C.run(handle, spent, what, C.uint32_t(pid), addresses, C.size_t(len(ips)), C.symidx_kind(kind))
	}, read)
}

func (s *Symbolizer) batch(call func(handle *C.symidx_symbolizer, spent *C.symidx_stack) C.outcome, read func(*C.symidx_stack)) error {
	return s.use(func(handle *C.symidx_symbolizer) error {
		var spent *C.symidx_stack
		select {
		case spent = <-s.root().spent:
		default:
		}
		result := call(handle, spent)
		if result.status != C.SYMIDX_OK {
			return failure(result.status, nil)
		}
		read(result.stack)
		later := s.root().spent
		if result.stack.count > maxSpentCount {
			later = nil
		}
		select {
		case later <- result.stack:
		default:
			C.symidx_stack_free(result.stack)
		}
		return nil
	})
}

func (s *Symbolizer) root() *Symbolizer {
	if s.base != nil {
		return s.base
	}
	return s
}

// use keeps the Symbolizer open during call, which gets a handle with the time limit, if there is one.
func (s *Symbolizer) use(call func(*C.symidx_symbolizer) error) error {
	root := s.root()
	root.lock.RLock()
	defer root.lock.RUnlock()
	if root.handle == nil {
		return ErrClosed
	}
	if s.timeLeft == nil {
		return call(root.handle)
	}
	microseconds := s.timeLeft().Microseconds()
	if microseconds < 0 {
		microseconds = 0
	}
	var limited *C.symidx_symbolizer
	if err := failure(C.symidx_symbolizer_with_timeout(root.handle, C.uint64_t(microseconds), &limited), nil); err != nil {
		return err
	}
	defer C.symidx_symbolizer_free(limited)
	return call(limited)
}
