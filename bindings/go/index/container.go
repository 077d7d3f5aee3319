package index

import (
	"bytes"
	"fmt"
	"hash/crc32"
)

const (
	magic         = "\x89SYMIDX\n"
	formatVersion = 1
	headerSize    = 32
	entrySize     = 32
	maxEntries    = 64
)

// kind says what a section of the index holds.
type kind uint32

const (
	kindObjects kind = 1 + iota
	kindBuildIDs
	kindSegments
	kindSections
	kindRegions
	kindWindows
	kindBlocks
	kindFunctions
	kindFiles
	kindHeads
	kindStrings
	kindSymbolPages
	kindSymbols
	kindNameOrder
	kindProvenance  kind = 22
	kindCallObjects kind = 24
	kindCalls       kind = 25
)

// kindNames has the kinds that this package reads.
var kindNames = map[kind]string{
	kindObjects: "objects", kindBuildIDs: "build_ids", kindSegments: "segments", kindSections: "sections",
	kindRegions: "regions", kindWindows: "windows", kindBlocks: "blocks", kindFunctions: "functions",
	kindFiles: "files", kindHeads: "heads", kindStrings: "strings", kindSymbolPages: "symbol_pages",
	kindSymbols: "symbols", kindNameOrder: "name_order", kindProvenance: "provenance",
	kindCallObjects: "call_objects", kindCalls: "calls",
}

func (k kind) String() string {
	if name, ok := kindNames[k]; ok {
		return "the " + name + " section"
	}
	return fmt.Sprintf("the section of kind %d", uint32(k))
}

// part is a section of the index. The name Section is taken by those of the ELF file.
type part struct {
	kind     kind
	checksum uint32
	offset   uint64
	bytes    []byte
}

type directory []part

// parseDirectory checks the header, and that every section lies within data.
func parseDirectory(data []byte) (directory, error) {
	switch {
	case len(data) == 0:
		return nil, fmt.Errorf("%w: it is empty", ErrNotIndex)
	case !bytes.HasPrefix(data, []byte(magic)):
		return nil, ErrNotIndex
	case len(data) < headerSize:
		return nil, corrupt("it is truncated within its header")
	}
	version, count, size := u32(data, 8), uint64(u32(data, 12)), u64(data, 16)
	switch {
	case version != formatVersion:
		return nil, fmt.Errorf("%w: it has format version %d, not %d", ErrUnsupported, version, formatVersion)
	case size > uint64(len(data)):
		return nil, corrupt("it is truncated to %d of its %d bytes", len(data), size)
	case count > maxEntries || headerSize+count*entrySize > size:
		return nil, corrupt("it claims %d sections in %d bytes", count, size)
	}
	parts := make(directory, count)
	for i := range parts {
		entry := data[headerSize+i*entrySize:]
		kind, isRequired, offset, length := kind(u32(entry, 0)), u32(entry, 4)&1 != 0, u64(entry, 8), u64(entry, 16)
		if offset > size || length > size-offset {
			return nil, corrupt("%v lies outside the file", kind)
		}
		if _, isKnown := kindNames[kind]; isRequired && !isKnown {
			return nil, fmt.Errorf("%w: %v is required and unknown", ErrUnsupported, kind)
		}
		parts[i] = part{kind, u32(entry, 24), offset, data[offset : offset+length : offset+length]}
	}
	return parts, nil
}

// find returns the section of a kind. An absent one is empty.
func (d directory) find(kind kind) part {
	for _, part := range d {
		if part.kind == kind {
			return part
		}
	}
	return part{kind: kind}
}

// verify checks every byte of the data that d was parsed from.
func (d directory) verify(data []byte) error {
	end := uint64(headerSize + len(d)*entrySize)
	if crc32.Update(crc32.ChecksumIEEE(data[:28]), crc32.IEEETable, data[headerSize:end]) != u32(data, 28) {
		return corrupt("the directory fails its checksum")
	}
	for _, part := range d {
		if part.offset < end {
			return corrupt("%v overlaps what comes before it", part.kind)
		}
		if len(bytes.TrimLeft(data[end:part.offset], "\x00")) != 0 {
			return corrupt("the padding before %v is not zero", part.kind)
		}
		if crc32.ChecksumIEEE(part.bytes) != part.checksum {
			return corrupt("%v fails its checksum", part.kind)
		}
		end = part.offset + uint64(len(part.bytes))
	}
	if end != uint64(len(data)) {
		return corrupt("it goes on after its last section")
	}
	return nil
}
