package index

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// hostOf makes an ELF file that has only the section `.symidx` and the sections' names.
func hostOf(contents []byte, class elf.Class, order binary.ByteOrder, isExtended bool) []byte {
	const names, start = "\x00.symidx\x00", 64
	ident := [16]byte{0x7f, 'E', 'L', 'F', byte(class), byte(elf.ELFDATA2LSB), 1}
	if order == binary.BigEndian {
		ident[elf.EI_DATA] = byte(elf.ELFDATA2MSB)
	}
	body := append(append([]byte(nil), contents...), names...)
	size, count, namesAt := uint64(len(contents)), uint16(3), uint16(2)
	entries := []elf.Section64{{}, {Name: 1, Type: 1, Off: start, Size: size}, {Type: 3, Off: start + size, Size: uint64(len(names))}}
	if isExtended {
		entries[0].Size, entries[0].Link, count, namesAt = 3, 2, 0, uint16(elf.SHN_XINDEX)
	}
	parts := []any{elf.Header64{Ident: ident, Shoff: uint64(start + len(body)), Shentsize: 64, Shnum: count, Shstrndx: namesAt}, body, entries}
	if class == elf.ELFCLASS32 {
		parts = []any{elf.Header32{Ident: ident, Shoff: uint32(start + len(body)), Shentsize: 40, Shnum: count, Shstrndx: namesAt}, [12]byte{}, body}
		for _, it := range entries {
			parts = append(parts, elf.Section32{Name: it.Name, Type: it.Type, Off: uint32(it.Off), Size: uint32(it.Size), Link: it.Link})
		}
	}
	var file bytes.Buffer
	for _, part := range parts {
		must(0, binary.Write(&file, order, part))
	}
	return file.Bytes()
}

func TestEveryKindOfELFFileGivesItsIndex(t *testing.T) {
	for _, class := range []elf.Class{elf.ELFCLASS32, elf.ELFCLASS64} {
		for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
			for _, isExtended := range []bool{false, true} {
				file := must(Parse(hostOf(goldenBytes(programID), class, order, isExtended)))
				equal(t, fmt.Sprint(class, order, isExtended), file.Main().buildID, programID)
			}
		}
	}
}

func TestNoSizeThatAnELFFileClaimsIsBelieved(t *testing.T) {
	sound := must(os.ReadFile(filepath.Join(goldenStore, "../../v1-release-2.0/app")))
	table := int(binary.LittleEndian.Uint64(sound[40:]))
	for at := range sound {
		if at >= 64 && at < table {
			continue
		}
		for _, value := range []byte{0, 0x7f, 0xff} {
			data := append([]byte(nil), sound...)
			data[at] = value
			_, err := Parse(data)
			equal(t, fmt.Sprint(at, err), err == nil || errors.Is(err, ErrCorrupt) || errors.Is(err, ErrNotIndex), true)
		}
	}
}
