package index

import (
	"math/bits"
	"os"
	"runtime"
	"sync/atomic"
	"syscall"
	"unsafe"
)

// openFlags keeps an open from waiting, should a FIFO have taken the file's place.
const openFlags = os.O_RDONLY | syscall.O_NONBLOCK

// maxBlankedBytes is how much of a 32-bit address space closed files may take before a collection is forced.
const maxBlankedBytes = 256 << 20

// blankedBytes counts what has been closed since the last such collection.
var blankedBytes atomic.Int64

func loadFile(file *os.File, size int) (*memory, error) {
	// The collector does not see mappings, so it would let them crowd out the heap.
	if bits.UintSize == 32 && blankedBytes.Load() > maxBlankedBytes {
		blankedBytes.Store(0)
		runtime.GC()
	}
	bytes, err := syscall.Mmap(int(file.Fd()), 0, size, syscall.PROT_READ, syscall.MAP_SHARED)
	if err != nil {
		return nil, os.NewSyscallError("mmap", err)
	}
	m := &memory{bytes: bytes, mapping: bytes}
	runtime.SetFinalizer(m, (*memory).discard)
	return m, nil
}

// blank lets go of the file and its pages, and leaves zeros at their addresses, in one step.
func (m *memory) blank() error {
	const flags = syscall.MAP_FIXED | syscall.MAP_PRIVATE | syscall.MAP_ANONYMOUS
	errno := mapAt(uintptr(unsafe.Pointer(&m.mapping[0])), uintptr(len(m.mapping)), syscall.PROT_READ, flags)
	blankedBytes.Add(int64(len(m.mapping)))
	runtime.KeepAlive(m)
	if errno != 0 {
		return os.NewSyscallError("mmap", errno)
	}
	return nil
}

// discard gives the addresses back at once. Nothing may read them again.
func (m *memory) discard() {
	if m.mapping != nil {
		runtime.SetFinalizer(m, nil)
		// It fails only for a range that is not a mapping.
		_ = syscall.Munmap(m.mapping)
	}
}
