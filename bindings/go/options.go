package symidx

/*
#include <stdlib.h>
#include <symidx.h>

extern void symidxLog(uintptr_t handle, uint32_t level, char *kind, char *message);

static void log_to_go(void *context, uint32_t level, const char *kind, const char *message) {
	symidxLog((uintptr_t)context, level, (char *)kind, (char *)message);
}

// The handle is a number, which Go may not hold as a pointer.
static symidx_status new_symbolizer(symidx_options options, uintptr_t log_handle, symidx_symbolizer **out) {
	options.log = log_handle ? log_to_go : NULL;
	options.log_context = (void *)log_handle;
	return symidx_symbolizer_new(&options, out);
}
*/
import "C"

import (
	"errors"
	"fmt"
	"runtime/cgo"
	"strings"
	"time"
)

// Mode says what is done for a file that has no index in the store.
type Mode uint32

const (
	// InProcess indexes it into the store, in this process. If that would exceed the MemoryBudget, a copy of this
	// process does it.
	InProcess Mode = C.SYMIDX_MODE_IN_PROCESS
	// StoreOnly builds and fetches nothing. The file's addresses are misses.
	StoreOnly Mode = C.SYMIDX_MODE_STORE_ONLY
	// SymbolsOnly reads its symbols, and keeps them in memory. It fetches ready indexes, and no debug info.
	SymbolsOnly Mode = C.SYMIDX_MODE_SYMBOLS_ONLY
	// InChild indexes it into the store, in a child process with a cap on its memory.
	InChild Mode = C.SYMIDX_MODE_IN_CHILD
)

// Priority says how work in the background shares the processors and the disk with all else on the machine.
type Priority uint32

const (
	// LowPriority is nice 5, which gets a quarter of a core that another thread keeps busy.
	LowPriority Priority = C.SYMIDX_PRIORITY_LOW
	// NormalPriority is that of the thread that asked.
	NormalPriority Priority = C.SYMIDX_PRIORITY_NORMAL
	// LowestPriority is nice 19, which gets a seventieth of it.
	LowestPriority Priority = C.SYMIDX_PRIORITY_LOWEST
)

// Options says how a Symbolizer works. The zero value gives the defaults.
type Options struct {
	// Store lists store folders; the first is written. By default, as SYMIDX_STORE says.
	Store []string
	// DebugDirs are searched for debug info before /usr/lib/debug.
	DebugDirs []string
	// KernelRoot is where the kernel's proc and sys are; "/" by default.
	KernelRoot string
	// MaxOpenIndexes is how many indexes stay mapped; 256 by default.
	MaxOpenIndexes int
	// MaxProcesses is how many processes' mappings are remembered; 256 by default.
	MaxProcesses int
	// MemoryBudget is the bytes that building and the caches of names may take; 128 MiB by default.
	// It allows for the garbage collector's default, which lets the heap grow to twice what is in use.
	MemoryBudget uint64
	// Wait makes calls wait for whole answers, as a script wants. By default none waits for a large build or a
	// download. Its addresses then get their names, and their lines where those are cheap, and the rest follows.
	Wait bool
	// Background keeps building and fetching off the calling thread. A call waits for a
	// file's names, and never for its lines. If a time limit ends that wait, its
	// addresses get what the store has, or ReasonPending.
	Background bool
	// NoDemangle keeps names mangled.
	NoDemangle bool
	// WithMangled also fills in MangledName and MangledSymbol.
	WithMangled bool
	// Mode says what is done for a file that the store lacks.
	Mode Mode
	// Budget limits that.
	Budget Budget
	// MaxKeptFiles is how many files that lack an index Normalize keeps open, so that
	// they can be indexed after they are deleted; none by default.
	MaxKeptFiles int
	// Servers are asked for what is not on this machine. If it is nil, the environment names them.
	Servers *Servers
	// Log is told of warnings, builds and downloads, from any goroutine, until Close.
	// It must not call the Symbolizer.
	Log func(LogEntry)
}

// Budget limits the indexing of one file. A file that is over it gets its names, and ReasonOverBudget
// as its NoLinesReason.
type Budget struct {
	// MaxDebugInfo is the most debug info that is read, in bytes once it is decompressed. No limit by default.
	MaxDebugInfo uint64
	// MaxThreads is the most threads that one build uses; by default, one for each CPU.
	MaxThreads uint32
	// ChildMemory is the cap on a child's data, in bytes; 1 GiB by default.
	ChildMemory uint64
	// ChildTime is the CPU time that a child may use; 10 minutes by default. One that uses none for as long is killed too.
	ChildTime time.Duration
	// ChildProgram is what a child runs; by default "symidx", on the PATH. See ServeAsChild.
	ChildProgram string
	// Priority is that of a child, and of the threads that build and fetch in the background.
	Priority Priority
}

// Servers says which servers to ask, and how. A URL may hold a user name and a password.
// Apart from the URLs, what is left empty comes from debuginfod's environment variables.
type Servers struct {
	// IndexURLs serve ready indexes.
	IndexURLs []string
	// DebuginfodURLs serve debug files.
	DebuginfodURLs []string
	// Headers are sent to the debuginfod servers.
	Headers map[string]string
	// StallTimeout gives up on a server that sends under 100 KiB in this time.
	StallTimeout time.Duration
	// MaxTime gives up on a download that takes longer.
	MaxTime time.Duration
	// MaxSize gives up on a download with more bytes.
	MaxSize uint64
}

func (options *Options) check() error {
	if options.MaxOpenIndexes < 0 || options.MaxProcesses < 0 || options.MaxKeptFiles < 0 || options.Budget.ChildTime < 0 {
		return errors.New("symidx: a limit is negative")
	}
	for _, folder := range append(append([]string{}, options.Store...), options.DebugDirs...) {
		if strings.ContainsAny(folder, ":\x00") {
			return fmt.Errorf("symidx: the folder %q has a colon or NUL in its name", folder)
		}
	}
	if servers := options.Servers; servers != nil {
		if servers.StallTimeout < 0 || servers.MaxTime < 0 {
			return errors.New("symidx: a limit is negative")
		}
		// Neither message shows what may be a secret.
		if strings.ContainsAny(strings.Join(servers.IndexURLs, "")+strings.Join(servers.DebuginfodURLs, ""), " \t\r\n") {
			return errors.New("symidx: a URL has white space in it")
		}
		for name, value := range servers.Headers {
			if strings.ContainsAny(name, ":#\r\n") || strings.ContainsAny(value, "\r\n") {
				return errors.New("symidx: a header is not valid")
			}
		}
	}
	return nil
}

// shareBudget gives the library's part of the MemoryBudget, and that of Go's strings, which count twice.
func (options *Options) shareBudget() (library, strings int64) {
	sixteenth := int64(options.MemoryBudget / 16)
	if options.MemoryBudget == 0 {
		sixteenth = 8 << 20
	}
	return 5*sixteenth + 1, 5 * sixteenth
}

func (options *Options) newHandle(log cgo.Handle) (*C.symidx_symbolizer, error) {
	var texts cStrings
	defer texts.free()
	libraryBudget, _ := options.shareBudget()
	given := C.symidx_options{
		memory_budget:    C.uint64_t(libraryBudget),
		size:             C.sizeof_symidx_options,
		store:            texts.add(strings.Join(options.Store, ":")),
		debug_dirs:       texts.add(strings.Join(options.DebugDirs, ":")),
		kernel_root:      texts.add(options.KernelRoot),
		max_open_indexes: C.size_t(options.MaxOpenIndexes),
		max_processes:    C.size_t(options.MaxProcesses),
		mode:             C.symidx_mode(options.Mode),
		max_threads:      C.uint32_t(options.Budget.MaxThreads),
		max_debug_info:   C.uint64_t(options.Budget.MaxDebugInfo),
		child_memory:     C.uint64_t(options.Budget.ChildMemory),
		child_time_ms:    milliseconds(options.Budget.ChildTime),
		child_program:    texts.add(options.Budget.ChildProgram),
		max_kept_files:   C.size_t(options.MaxKeptFiles),
		priority:         C.symidx_priority(options.Budget.Priority),
	}
	given.flags = C.uint64_t(flag(options.Background, C.SYMIDX_BACKGROUND) | flag(options.Wait, C.SYMIDX_WAIT) |
		C.SYMIDX_NO_DEMANGLE | flag(options.Servers != nil, C.SYMIDX_NO_ENVIRONMENT_SERVERS))
	if servers := options.Servers; servers != nil {
		var headers strings.Builder
		for name, value := range servers.Headers {
			fmt.Fprintf(&headers, "%s: %s\n", name, value)
		}
		given.index_urls = texts.add(strings.Join(servers.IndexURLs, " "))
		given.debuginfod_urls = texts.add(strings.Join(servers.DebuginfodURLs, " "))
		given.headers = texts.add(headers.String())
		given.stall_timeout_ms = milliseconds(servers.StallTimeout)
		given.max_download_time_ms = milliseconds(servers.MaxTime)
		given.max_download_size = C.uint64_t(servers.MaxSize)
	}
	if texts.err != nil {
		return nil, texts.err
	}
	var handle *C.symidx_symbolizer
	status := C.new_symbolizer(given, C.uintptr_t(log), &handle)
	return handle, failure(status, nil)
}

// milliseconds rounds up, because 0 means the default.
func milliseconds(duration time.Duration) C.uint64_t {
	return (C.uint64_t(duration) + C.uint64_t(time.Millisecond) - 1) / C.uint64_t(time.Millisecond)
}
