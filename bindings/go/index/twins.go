package index

import "sort"

const (
	callObjectSize = 96
	callPageBits   = 12
)

// twins has the calls to an object's folded functions.
type twins struct {
	base                      uint64
	pages, sites, nodes, list table
	// code is the object, with the regions of the twins' code in place of its own.
	code Object
}

// parseTwins returns nil if the object has none, or if they are damaged.
func (o *Object) parseTwins(position int, regions []region) *twins {
	records, calls := o.file.directory.find(kindCallObjects).bytes, o.file.directory.find(kindCalls)
	if !o.flags.Has(Twins) || (position+1)*callObjectSize > len(records) {
		return nil
	}
	record := records[position*callObjectSize:]
	t, own := &twins{base: u64(record, 0), code: *o}, spanAt(record, 8)
	if own.end > uint64(len(regions)) {
		return nil
	}
	t.code.regions = regions[own.first:own.end]
	for _, it := range []struct {
		table       *table
		at, columns int
	}{{&t.pages, 16, 1}, {&t.sites, 24, 2}, {&t.nodes, 32, 3}, {&t.list, 64, 5}} {
		bytes := spanAt(record, it.at)
		if bytes.end > uint64(len(calls.bytes)) {
			return nil
		}
		*it.table, _ = parseTable(part{kindCalls, 0, calls.offset + bytes.first, calls.bytes[bytes.first:bytes.end]}, it.columns)
	}
	return t
}

// at returns the entry of the twin that the call at address leads to, and the last column of its row.
func (t *twins) at(address uint64) (entry, start uint64, ok bool) {
	cell := func(of *table, row uint64, column int) uint64 {
		if row >= of.rows {
			ok = false
			return 0
		}
		return uint64(of.cell(t.code.file.bits, of.position(row), column))
	}
	ok = true
	page, within := (address-t.base)>>callPageBits, (address-t.base)&mask(callPageBits)
	first, end := cell(&t.pages, page, 0), cell(&t.pages, page+1, 0)
	if !ok || end < first || end-first > 1<<callPageBits || end > t.sites.rows {
		return 0, 0, false
	}
	row := first + uint64(sort.Search(int(end-first), func(i int) bool { return cell(&t.sites, first+uint64(i), 0) >= within }))
	target := cell(&t.sites, row, 1)
	if row == end || cell(&t.sites, row, 0) != within || target%3 != 2 {
		return 0, 0, false
	}
	entry, start = t.base+cell(&t.nodes, cell(&t.list, target/3, 0), 0), cell(&t.list, target/3, 4)
	return entry, start, ok
}

// AppendFramesFrom is AppendFrames for a frame whose caller is in the same object. If the linker folded several
// functions at address, the caller picks the one that ran. call is the caller's return address, less 1.
func (o *Object) AppendFramesFrom(frames []Frame, address, call uint64) ([]Frame, error) {
	if o.twins != nil {
		if entry, start, ok := o.twins.at(call); ok && start != 0 {
			if symbol, _ := o.findSymbol(address); symbol.Object != nil && symbol.Start == entry {
				longer, err := o.twins.code.appendChain(frames, address-entry+start-1)
				if err != nil || o.file.memory.isClosed() {
					return frames, o.file.finish(err)
				}
				return longer, nil
			}
		}
	}
	return o.AppendFrames(frames, address)
}
