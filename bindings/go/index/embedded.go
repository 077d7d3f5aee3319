package index

import (
	"bytes"
	"debug/elf"
	"encoding/hex"
	"fmt"
)

const embeddedSection = ".symidx"

// parseAny reads an index, which may be in a section of an ELF file.
func parseAny(memory *memory, path string) (*File, error) {
	whole := memory.bytes
	if !bytes.HasPrefix(whole, []byte(elf.ELFMAG)) {
		return parse(memory, path)
	}
	host, err := readSections(whole)
	if err != nil {
		return nil, fmt.Errorf("%w: a damaged ELF file: %v", ErrNotIndex, err)
	}
	section, ok := host.find(embeddedSection, elf.SHT_PROGBITS)
	if !ok {
		return nil, fmt.Errorf("%w: an ELF file that carries none; see `symidx embed`", ErrNotIndex)
	}
	contents, ok := host.contents(section)
	if !ok {
		return nil, corrupt("the file is cut short")
	}
	memory.bytes = contents
	file, err := parse(memory, path)
	if err != nil {
		return nil, err
	}
	if id := buildIDOf(host); id != "" && id != file.Main().buildID {
		return nil, fmt.Errorf("%w: an ELF file that carries that of another build", ErrNotIndex)
	}
	file.isEmbedded = true
	return file, nil
}

// buildIDOf returns the GNU build ID in hexadecimal, or "" if the file has none that an index would record.
func buildIDOf(host *sections) string {
	const headerSize = 16
	section, _ := host.find(".note.gnu.build-id", elf.SHT_NOTE)
	note, _ := host.contents(section)
	if len(note) < headerSize || len(note) > headerSize+maxBuildIDSize || uint64(host.order.Uint32(note[4:])) > uint64(len(note)-headerSize) {
		return ""
	}
	return hex.EncodeToString(note[headerSize:][:host.order.Uint32(note[4:])])
}
