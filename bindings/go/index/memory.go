package index

import "sync/atomic"

// memory is an index's bytes, and what makes it safe to close them under a reader.
//
// Counting readers would make every lookup write to one contended word. Instead, closing sets a flag and then puts
// zeros in the file's place. The addresses stay readable until the collector finds this value unreachable.
//
// So code that reads the bytes keeps two rules. It asks isClosed after its last read, which both rejects an answer
// made of zeros and keeps this value reachable until then. And it never counts on reading the same value twice.
type memory struct {
	closed atomic.Bool
	// bytes is the index, which in an ELF file is a part of the mapping.
	bytes   []byte
	mapping []byte
}

func (m *memory) isClosed() bool { return m.closed.Load() }

func (m *memory) close() error {
	if m.closed.Swap(true) || m.mapping == nil {
		return nil
	}
	return m.blank()
}
