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
	host, err := elf.NewFile(bytes.NewReader(whole))
	if err != nil {
		return nil, fmt.Errorf("%w: a damaged ELF file: %v", ErrNotIndex, err)
	}
	section := host.Section(embeddedSection)
	if section == nil || section.Type != elf.SHT_PROGBITS {
		return nil, fmt.Errorf("%w: an ELF file that carries none; see `symidx embed`", ErrNotIndex)
	}
	if size := uint64(len(whole)); section.Offset > size || section.FileSize > size-section.Offset {
		return nil, corrupt("the file is cut short")
	}
	memory.bytes = whole[section.Offset:][:section.FileSize]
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
func buildIDOf(host *elf.File) string {
	const headerSize = 16
	section := host.Section(".note.gnu.build-id")
	if section == nil || section.Size > headerSize+maxBuildIDSize {
		return ""
	}
	note, err := section.Data()
	if err != nil || len(note) < headerSize || uint64(host.ByteOrder.Uint32(note[4:])) > uint64(len(note)-headerSize) {
		return ""
	}
	return hex.EncodeToString(note[headerSize:][:host.ByteOrder.Uint32(note[4:])])
}
