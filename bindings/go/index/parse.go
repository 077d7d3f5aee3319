package index

import (
	"encoding/hex"
	"math"
	"runtime"
)

// The sizes of records, in bytes.
const (
	objectSize     = 88
	segmentSize    = 36
	sectionSize    = 32
	regionSize     = 16
	windowSize     = 4
	pageSize       = 28
	provenanceSize = 20
)

// parse reads what describes the objects. It leaves the rest, which is nearly all of the file, to lookups.
func parse(memory *memory, path string) (*File, error) {
	defer runtime.KeepAlive(memory)
	parts, err := parseDirectory(memory.bytes)
	if err != nil {
		return nil, err
	}
	if err := checkSizes(parts); err != nil {
		return nil, err
	}
	strings := parts.find(kindStrings).bytes
	f := &File{
		path:        path,
		memory:      memory,
		directory:   parts,
		bits:        memory.bytes,
		strings:     &pool{strings, "", memory},
		padding:     &pool{strings, paddingPrefix, memory},
		windows:     parts.find(kindWindows).bytes,
		blocks:      parts.find(kindBlocks),
		symbols:     parts.find(kindSymbols),
		symbolPages: parts.find(kindSymbolPages).bytes,
	}
	for _, it := range []struct {
		table   *table
		kind    kind
		columns int
	}{
		{&f.functions, kindFunctions, functionColumns},
		{&f.files, kindFiles, 2},
		{&f.heads, kindHeads, 2},
		{&f.nameOrder, kindNameOrder, 1},
	} {
		if *it.table, err = parseTable(parts.find(it.kind), it.columns); err != nil {
			return nil, err
		}
	}
	if err := f.parseObjects(); err != nil {
		return nil, err
	}
	return f, nil
}

func checkSizes(parts directory) error {
	sizes := [...]int{
		kindObjects: objectSize, kindSegments: segmentSize, kindSections: sectionSize,
		kindRegions: regionSize, kindWindows: windowSize, kindSymbolPages: pageSize,
	}
	for k, size := range sizes {
		if size != 0 && len(parts.find(kind(k)).bytes)%size != 0 {
			return corrupt("%v ends within a record", kind(k))
		}
	}
	// On a 32-bit target, the length of a text, which is two pieces and a prefix, must fit an int.
	for _, kind := range [...]kind{kindStrings, kindBuildIDs} {
		if len(parts.find(kind).bytes) > (math.MaxInt-len(paddingPrefix))/2 {
			return corrupt("%v is too large for this address space", kind)
		}
	}
	return nil
}

// span is a range of records.
type span struct{ first, end uint64 }

func spanAt(record []byte, at int) span {
	first := uint64(u32(record, at))
	return span{first, first + uint64(u32(record, at+4))}
}

// decodeAll decodes each record of a section.
func decodeAll[T any](bytes []byte, size int, decode func(record []byte) T) []T {
	values := make([]T, len(bytes)/size)
	for i := range values {
		values[i] = decode(bytes[i*size:])
	}
	return values
}

func (f *File) parseObjects() error {
	// Each is decoded once and shared, so objects whose spans overlap cannot multiply the work.
	var (
		records  = f.directory.find(kindObjects).bytes
		buildIDs = hex.EncodeToString(f.directory.find(kindBuildIDs).bytes)
		segments = decodeAll(f.directory.find(kindSegments).bytes, segmentSize, decodeSegment)
		regions  = decodeAll(f.directory.find(kindRegions).bytes, regionSize, decodeRegion)
		sections = f.directory.find(kindSections).bytes
	)
	if len(records) == 0 {
		return corrupt("it has no objects")
	}
	objects := make([]Object, len(records)/objectSize)
	f.objects = make([]*Object, len(objects))
	var symbolsEnd uint64
	for i := range objects {
		record := records[i*objectSize:]
		name, hasName := f.textAt(record)
		release, hasRelease := f.textAt(record[12:])
		id, segment, section, region := spanAt(record, 24), spanAt(record, 32), spanAt(record, 40), spanAt(record, 48)
		symbols := spanAt(record, 56)
		widths := sharedWidths{uint64(record[82]), uint64(record[83]), uint64(record[84])}
		isValid := hasName && hasRelease &&
			id.end <= uint64(len(buildIDs)/2) &&
			segment.end <= uint64(len(segments)) &&
			section.end <= uint64(len(sections)/sectionSize) &&
			region.end <= uint64(len(regions)) &&
			symbols.first >= symbolsEnd && symbols.first%pageSlots == 0 &&
			symbols.end <= uint64(len(f.symbolPages)/pageSize)*pageSlots &&
			widths.function <= 32 && widths.file <= 32 && widths.line <= 32
		if !isValid {
			return corrupt("object %d is invalid", i)
		}
		objects[i] = Object{
			file:        f,
			name:        name,
			release:     release,
			buildID:     buildIDs[id.first*2 : id.end*2],
			segments:    segments[segment.first:segment.end],
			sections:    sections[section.first*sectionSize : section.end*sectionSize],
			regions:     regions[region.first:region.end],
			symbols:     symbols,
			debugDigest: u64(record, 64),
			flags:       Flags(u32(record, 72)),
			paddingSize: uint64(u32(record, 76)),
			machine:     u16(record, 80),
			widths:      widths,
		}
		objects[i].twins = objects[i].parseTwins(i, regions)
		f.objects[i], symbolsEnd = &objects[i], symbols.end
	}
	if provenance := f.directory.find(kindProvenance).bytes; len(provenance) >= provenanceSize {
		var ok bool
		if objects[0].version, ok = f.textAt(provenance[8:]); !ok {
			return corrupt("the kernel's version is invalid")
		}
	}
	return nil
}
