package backend

import (
	"sync"
	"sync/atomic"

	"symidx/index"
)

// What an entry takes besides its texts: its key and its strings' headers, in a map that is part empty.
const entryOverhead = 112

// names counts the strings that have been made of the open indexes' texts.
type names struct {
	limit     int64
	demangle  func(string) string
	bytes     atomic.Int64
	evictions atomic.Uint64
}

type spelling struct{ stored, demangled string }

// nameTable is one index's part of them.
type nameTable struct {
	lock      sync.RWMutex
	spellings map[index.Text]spelling
	bytes     int64
	isClosed  bool
}

// spell writes chain into calls. It reports whether the names are still within their limit.
func (n *names) spell(file *openFile, chain []index.Frame, calls []Call) bool {
	table := &file.names
	table.lock.RLock()
	defer table.lock.RUnlock()
	get := func(text index.Text, isName bool) spelling {
		known := table.spellings[text]
		if known.stored != "" && (known.demangled != "" || !isName) || text.Len() == 0 {
			return known
		}
		table.lock.RUnlock()
		defer table.lock.RLock()
		return n.add(table, text, isName)
	}
	for i, frame := range chain {
		name := get(frame.Function, true)
		calls[i] = Call{name.demangled, name.stored, get(frame.File, false).stored, int(frame.Line), int(frame.Column), int(frame.StartLine)}
	}
	return n.bytes.Load() <= n.limit
}

func (n *names) add(table *nameTable, text index.Text, isName bool) spelling {
	made := spelling{stored: text.String()}
	if isName && n.demangle != nil {
		made.demangled = n.demangle(made.stored)
	}
	size := int64(len(made.stored) + len(made.demangled) + entryOverhead)
	if isName && (made.demangled == "" || made.demangled == made.stored) {
		made.demangled = made.stored
	}
	table.lock.Lock()
	defer table.lock.Unlock()
	if table.isClosed {
		return made
	}
	if table.spellings == nil {
		table.spellings = map[index.Text]spelling{}
	}
	table.spellings[text] = made
	table.bytes += size
	n.bytes.Add(size)
	return made
}

// clear forgets a table's strings, and reports whether it had any. One that is closed keeps no more.
func (n *names) clear(table *nameTable, isClosed bool) bool {
	table.lock.Lock()
	defer table.lock.Unlock()
	bytes := table.bytes
	table.spellings, table.bytes, table.isClosed = nil, 0, isClosed
	n.bytes.Add(-bytes)
	return bytes > 0
}
