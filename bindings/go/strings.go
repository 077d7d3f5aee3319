package symidx

// #include <symidx.h>
import "C"

import (
	"hash/maphash"
	"runtime/debug"
	"sort"
	"sync"
	"sync/atomic"
	"unsafe"
)

const (
	// The library numbers strings one after another, so a page holds those that were first asked for together.
	pageSize    = 1 << 9
	pageCount   = 1 << 12
	hashedCount = 1 << 13
	// Time is told by how much text has been made. Filling the table once takes this many ticks.
	ticksToFill = 16
	// If no page is idle, new strings go unkept until that has cost more than filling the table again.
	maxFullTicks = 2 * ticksToFill
)

// form is how a text is written out.
type form uint32

const (
	verbatim form = iota + 1
	demangled
)

// slot is written once: its text, and then its form.
type slot struct {
	form atomic.Uint32
	text string
}

type page struct {
	number uint64
	usedAt atomic.Uint32
	bytes  int64
	slots  [pageSize]slot
}

type hashedString struct {
	stored, text string
	form         form
}

func (known *hashedString) size() int64 {
	if known == nil {
		return 0
	}
	return int64(len(known.stored) + len(known.text))
}

// stringTable holds the Go strings that have been made of the library's, which are mangled. That way only one of the two
// has the long form. A Symbolizer and its Spaces share it, and a reader takes no lock.
type stringTable struct {
	// names is the form of a function's name.
	names       form
	withMangled bool
	limit       int64
	seed        maphash.Seed
	tick        atomic.Uint32
	numbered    [pageCount]atomic.Pointer[page]
	hashed      [hashedCount]atomic.Pointer[hashedString]

	// The lock is for writing any of the above, and for all that follows.
	lock             sync.Mutex
	bytes, madeBytes int64
	evictions        uint64
	fullTicks, users int
	isFull           bool
}

func newStringTable(options *Options, limit int64) *stringTable {
	table := &stringTable{names: demangled, withMangled: options.WithMangled, limit: limit, seed: maphash.MakeSeed(), users: 1}
	if options.NoDemangle {
		table.names = verbatim
	}
	return table
}

func (table *stringTable) share() *stringTable {
	table.lock.Lock()
	defer table.lock.Unlock()
	table.users++
	return table
}

// release gives the memory back, once the last user has called it.
func (table *stringTable) release() {
	table.lock.Lock()
	table.users--
	isWorthCollecting := table.users == 0 && table.bytes > 4<<20
	if table.users == 0 {
		table.numbered, table.hashed = [pageCount]atomic.Pointer[page]{}, [hashedCount]atomic.Pointer[hashedString]{}
	}
	table.lock.Unlock()
	if isWorthCollecting {
		debug.FreeOSMemory()
	}
}

func (table *stringTable) counters() (bytes, evictions uint64) {
	table.lock.Lock()
	defer table.lock.Unlock()
	return uint64(table.bytes), table.evictions
}

// get gives text as a Go string. id is the library's number for it, or 0.
func (table *stringTable) get(text *C.char, id C.uint64_t, form form) string {
	if id == 0 {
		return table.getHashed(text, form)
	}
	position := uint64(id)
	if table.withMangled {
		position = 2*position + uint64(form-verbatim)
	}
	if page := table.numbered[position/pageSize%pageCount].Load(); page != nil && page.number == position/pageSize {
		if tick := table.tick.Load(); page.usedAt.Load() != tick {
			page.usedAt.Store(tick)
		}
		if slot := &page.slots[position%pageSize]; slot.form.Load() == uint32(form) {
			return slot.text
		}
	}
	made := makeString(text, form)
	table.keep(position, made, form)
	return made
}

func (table *stringTable) keep(position uint64, text string, form form) {
	table.lock.Lock()
	defer table.lock.Unlock()
	// The collector rounds each size up.
	size := int64(len(text) + len(text)/8 + 16)
	if table.madeBytes += size; table.madeBytes > table.limit/ticksToFill {
		table.tick.Add(1)
		table.madeBytes, table.isFull = 0, false
	}
	if !table.makeRoom(size + int64(unsafe.Sizeof(page{}))) {
		return
	}
	holder := &table.numbered[position/pageSize%pageCount]
	own := holder.Load()
	if own == nil || own.number != position/pageSize {
		if own != nil {
			table.evict(own)
		}
		own = &page{number: position / pageSize}
		own.usedAt.Store(table.tick.Load())
		size += int64(unsafe.Sizeof(page{}))
		holder.Store(own)
	}
	if slot := &own.slots[position%pageSize]; slot.form.Load() == 0 {
		slot.text = text
		slot.form.Store(uint32(form))
		own.bytes += size
		table.bytes += size
	}
}

func (table *stringTable) evict(old *page) {
	table.numbered[old.number%pageCount].Store(nil)
	table.bytes -= old.bytes
	table.evictions++
}

// makeRoom evicts the pages that have been idle longest.
func (table *stringTable) makeRoom(size int64) bool {
	if table.bytes+size <= table.limit || table.isFull {
		return table.bytes+size <= table.limit
	}
	type candidate struct {
		page      *page
		idleTicks uint32
	}
	var candidates []candidate
	mayEvictBusy := table.fullTicks >= maxFullTicks
	for i := range table.numbered {
		if page := table.numbered[i].Load(); page != nil {
			if idleTicks := table.tick.Load() - page.usedAt.Load(); idleTicks > 1 || mayEvictBusy {
				candidates = append(candidates, candidate{page, idleTicks})
			}
		}
	}
	sort.Slice(candidates, func(a, b int) bool { return candidates[a].idleTicks > candidates[b].idleTicks })
	wanted := table.limit - table.limit/ticksToFill - size
	if mayEvictBusy {
		wanted, table.fullTicks = table.limit/2, 0
	}
	for i := 0; i < len(candidates) && table.bytes > wanted; i++ {
		table.evict(candidates[i].page)
	}
	if table.isFull = table.bytes+size > table.limit; table.isFull {
		table.fullTicks++
	}
	return !table.isFull
}

func (table *stringTable) getByContent(text *C.char) string {
	return table.getHashed(text, verbatim)
}

func (table *stringTable) getHashed(text *C.char, form form) string {
	if text == nil {
		return ""
	}
	length := 0
	for *(*byte)(unsafe.Add(unsafe.Pointer(text), length)) != 0 {
		length++
	}
	bytes := unsafe.Slice((*byte)(unsafe.Pointer(text)), length)
	place := &table.hashed[(maphash.Bytes(table.seed, bytes)+uint64(form))%hashedCount]
	if known := place.Load(); known != nil && known.form == form && known.stored == string(bytes) {
		return known.text
	}
	made := &hashedString{stored: string(bytes), text: makeString(text, form), form: form}
	if made.size() <= table.limit/hashedCount/4 {
		table.lock.Lock()
		defer table.lock.Unlock()
		table.bytes += made.size() - place.Swap(made).size()
	}
	return made.text
}

var buffers = sync.Pool{New: func() any { return new([4096]byte) }}

func makeString(text *C.char, form form) string {
	if form == verbatim || *text != '_' {
		return C.GoString(text)
	}
	kept := buffers.Get().(*[4096]byte)
	defer buffers.Put(kept)
	for buffer := kept[:]; ; {
		length := int(C.symidx_demangle(text, (*C.char)(unsafe.Pointer(&buffer[0])), C.size_t(len(buffer))))
		if length < len(buffer) {
			return string(buffer[:length])
		}
		buffer = make([]byte, length+1)
	}
}
