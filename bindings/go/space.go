package symidx

// #include <symidx.h>
import "C"

import (
	"errors"
	"runtime"
	"sync"
	"time"
)

// OpenOptions says how to open a target. With any of the three kinds of layout, the target is a kernel and its
// addresses are run-time ones.
type OpenOptions struct {
	// Layouts each hold the path of a snapshot, a log, kallsyms, a crash dump, a trace.dat
	// or a perf.data, or "SYMBOL=ADDRESS".
	Layouts []string
	// Snapshot is a layout that Symbolizer.Snapshot or the command has saved.
	Snapshot []byte
	// LayoutText is the text of a log, of kallsyms or of VMCOREINFO.
	LayoutText string
	// Time is the moment on the layout's clock to answer for; its end by default.
	Time *time.Duration
	// DebugFile is the separate debug file of a target that is an ELF file.
	DebugFile string
	// DWP is that file's package of split DWARF, if it is not NAME.dwp beside the file.
	DWP string
}

// Query is an address or a name to look up.
type Query struct {
	// Text is a hexadecimal address, NAME, NAME+0xOFF or NAME+0xOFF/0xSIZE, perhaps with " [MODULE]".
	Text string
	// Address is looked up if there is no Text.
	Address uint64
	// Kind is Return for a return address. Otherwise it is an instruction.
	Kind Kind
	// IsName takes Text as a name, even one such as "add" that is also hexadecimal.
	IsName bool
	// Module is the one to seek a name in, or to count an address from.
	Module string
	// An address may count from the start of a Section, from that of the module's file, or from the kernel's _stext.
	Section                  string
	IsFileOffset, IsRelative bool
}

// Space holds the modules of a file, a process or a kernel, at their addresses. It is safe for concurrent use.
type Space struct {
	lock    sync.RWMutex
	handle  *C.symidx_space
	strings *stringTable
	// Without this, the collector could close a Symbolizer whose log hook the Space still calls.
	opener *Symbolizer
}

// Open opens what the command takes as a target: the path of an index, a bundle or an ELF file, or "build-id:HEX",
// "pid:N" or "kernel". Close the Space when done. It stays valid after the Symbolizer is closed.
func (s *Symbolizer) Open(target string, options OpenOptions) (*Space, error) {
	var texts cStrings
	defer texts.free()
	name := texts.add(target)
	given, err := options.convert(&texts)
	if err != nil {
		return nil, err
	}
	space := &Space{opener: s}
	err = s.use(func(handle *C.symidx_symbolizer) error {
		var opened *C.symidx_space
		var message *C.char
		status := C.symidx_open(handle, name, &given, &opened, &message)
		if status == C.SYMIDX_OK {
			space.handle, space.strings = opened, s.root().strings.share()
		}
		return failure(status, message)
	})
	if err != nil {
		return nil, err
	}
	runtime.SetFinalizer(space, (*Space).Close)
	return space, nil
}

// convert also fails if any of the texts so far is wrong.
func (options *OpenOptions) convert(texts *cStrings) (C.symidx_open_options, error) {
	layouts := make([]*C.char, len(options.Layouts))
	for i, layout := range options.Layouts {
		layouts[i] = texts.add(layout)
	}
	given := C.symidx_open_options{
		size:          C.sizeof_symidx_open_options,
		layouts:       addArray(texts, layouts),
		layout_count:  C.size_t(len(layouts)),
		snapshot:      (*C.uint8_t)(addArray(texts, options.Snapshot)),
		snapshot_size: C.size_t(len(options.Snapshot)),
		layout_text:   texts.add(options.LayoutText),
		debug_file:    texts.add(options.DebugFile),
		dwp:           texts.add(options.DWP),
	}
	if options.Time != nil {
		if *options.Time < 0 {
			return given, errors.New("symidx: the time is negative")
		}
		given.flags, given.time_ns = C.SYMIDX_OPEN_AT_TIME, C.uint64_t(*options.Time)
	}
	return given, texts.err
}

// Close waits for the calls in progress and frees the Space. Closing again does nothing.
func (space *Space) Close() error {
	space.lock.Lock()
	defer space.lock.Unlock()
	if space.handle != nil {
		C.symidx_space_free(space.handle)
		space.strings.release()
	}
	space.handle, space.strings, space.opener = nil, nil, nil
	return nil
}

// Refresh looks at a process or the running kernel again. Until then, the Space shows it as it was.
func (space *Space) Refresh() error {
	return space.use(func(handle *C.symidx_space) error { return failure(C.symidx_space_refresh(handle), nil) })
}

// Symbolize gives one frame for each address.
func (space *Space) Symbolize(ips []uint64, kind Kind) (frames []Frame, err error) {
	err = space.use(func(handle *C.symidx_space) error {
		var stack *C.symidx_stack
		status := C.symidx_space_symbolize(handle, (*C.uint64_t)(first(ips)), C.size_t(len(ips)), C.symidx_kind(kind), &stack)
		if status == C.SYMIDX_OK {
			frames = readFrames(stack, space.strings)
			C.symidx_stack_free(stack)
		}
		return failure(status, nil)
	})
	return frames, err
}

// Lookup gives one result for each query. A miss is a Reason in its result, and not an error.
func (space *Space) Lookup(queries ...Query) ([]Result, error) {
	var texts cStrings
	defer texts.free()
	given := make([]C.symidx_query, len(queries))
	for i, query := range queries {
		flags := flag(query.IsName, C.SYMIDX_QUERY_NAME) | flag(query.IsFileOffset, C.SYMIDX_QUERY_FILE_OFFSET) |
			flag(query.IsRelative, C.SYMIDX_QUERY_RELATIVE)
		given[i] = C.symidx_query{
			size:    C.sizeof_symidx_query,
			text:    texts.add(query.Text),
			address: C.uint64_t(query.Address),
			kind:    C.symidx_kind(query.Kind),
			flags:   C.uint32_t(flags),
			module:  texts.add(query.Module),
			section: texts.add(query.Section),
		}
	}
	if texts.err != nil {
		return nil, texts.err
	}
	return list(space, (*stringTable).readResult, func(out **C.symidx_results, message **C.char) C.symidx_status {
		return C.symidx_space_lookup(space.handle, first(given), C.size_t(len(given)), out, message)
	})
}

// Find gives every symbol or source line that matches a name, a glob or FILE:LINE.
// With inlined, it also gives the places where matching functions were inlined.
func (space *Space) Find(pattern string, inlined bool) ([]Match, error) {
	var texts cStrings
	defer texts.free()
	text := texts.add(pattern)
	if texts.err != nil {
		return nil, texts.err
	}
	return list(space, (*stringTable).readMatch, func(out **C.symidx_results, message **C.char) C.symidx_status {
		return C.symidx_space_find(space.handle, text, C.uint32_t(flag(inlined, C.SYMIDX_FIND_INLINED)), out, message)
	})
}

// Modules lists the modules, with the kernel or the program first. In a process, it indexes all that is run.
func (space *Space) Modules() ([]Module, error) {
	return list(space, (*stringTable).readModule, func(out **C.symidx_results, _ **C.char) C.symidx_status {
		return C.symidx_space_modules(space.handle, out)
	})
}

func (space *Space) use(call func(*C.symidx_space) error) error {
	space.lock.RLock()
	defer space.lock.RUnlock()
	if space.handle == nil {
		return ErrClosed
	}
	return call(space.handle)
}

func list[T any](space *Space, read func(*stringTable, *C.symidx_result) T, call func(**C.symidx_results, **C.char) C.symidx_status) (all []T, err error) {
	err = space.use(func(*C.symidx_space) error {
		var results *C.symidx_results
		var message *C.char
		status := call(&results, &message)
		if status == C.SYMIDX_OK {
			strings := space.strings
			all = readEach(results.results, results.count, func(result *C.symidx_result) T { return read(strings, result) })
			C.symidx_results_free(results)
		}
		return failure(status, message)
	})
	return all, err
}
