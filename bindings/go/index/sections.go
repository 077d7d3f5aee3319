package index

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
)

// sections is an ELF file's table of sections. elf.NewFile would allocate whatever sizes a damaged file claims.
type sections struct {
	file, table, names []byte
	order              binary.ByteOrder
	is64Bit            bool
	entrySize          uint64
}

func readSections(file []byte) (*sections, error) {
	if len(file) < binary.Size(elf.Header64{}) {
		return nil, errors.New("its header is cut short")
	}
	s := &sections{file: file, order: binary.LittleEndian, is64Bit: elf.Class(file[elf.EI_CLASS]) == elf.ELFCLASS64}
	if elf.Data(file[elf.EI_DATA]) == elf.ELFDATA2MSB {
		s.order = binary.BigEndian
	}
	// e_shoff, and then e_shnum and e_shstrndx.
	offset, counts := uint64(s.order.Uint32(file[32:])), file[48:]
	s.entrySize = uint64(binary.Size(elf.Section32{}))
	if s.is64Bit {
		offset, counts = s.order.Uint64(file[40:]), file[60:]
		s.entrySize = uint64(binary.Size(elf.Section64{}))
	}
	if offset == 0 {
		return s, nil
	}
	errCut := errors.New("its table of sections is cut short")
	var ok bool
	if s.table, ok = s.part(offset, s.entrySize); !ok {
		return nil, errCut
	}
	// The first entry has the numbers that are too large for the header.
	count, names := uint64(s.order.Uint16(counts)), uint64(s.order.Uint16(counts[2:]))
	if count == 0 {
		count = s.entry(0).Size
	}
	if names == uint64(elf.SHN_XINDEX) {
		names = uint64(s.entry(0).Link)
	}
	if count > (uint64(len(file))-offset)/s.entrySize || names >= count {
		return nil, errCut
	}
	s.table = file[offset:][:count*s.entrySize]
	if s.names, ok = s.contents(s.entry(names)); !ok {
		return nil, errors.New("the names of its sections are cut short")
	}
	return s, nil
}

func (s *sections) part(offset, size uint64) ([]byte, bool) {
	if whole := uint64(len(s.file)); offset > whole || size > whole-offset {
		return nil, false
	}
	return s.file[offset:][:size], true
}

// entry fills in only the fields that are used here.
func (s *sections) entry(number uint64) elf.Section64 {
	raw, order := s.table[number*s.entrySize:], s.order
	entry := elf.Section64{Name: order.Uint32(raw), Type: order.Uint32(raw[4:])}
	if s.is64Bit {
		entry.Off, entry.Size, entry.Link = order.Uint64(raw[24:]), order.Uint64(raw[32:]), order.Uint32(raw[40:])
	} else {
		entry.Off, entry.Size, entry.Link = uint64(order.Uint32(raw[16:])), uint64(order.Uint32(raw[20:])), order.Uint32(raw[24:])
	}
	return entry
}

func (s *sections) contents(entry elf.Section64) ([]byte, bool) {
	return s.part(entry.Off, entry.Size)
}

func (s *sections) find(name string, kind elf.SectionType) (elf.Section64, bool) {
	terminated := []byte(name + "\x00")
	for number := uint64(0); number < uint64(len(s.table))/s.entrySize; number++ {
		entry := s.entry(number)
		if elf.SectionType(entry.Type) == kind && uint64(entry.Name) < uint64(len(s.names)) && bytes.HasPrefix(s.names[entry.Name:], terminated) {
			return entry, true
		}
	}
	return elf.Section64{}, false
}
