package index

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
)

// Open maps the index at path, or the one that the ELF file at path carries. It reads the index once, to check it
// against its checksums.
//
// The file may be removed, or replaced by a rename, while it is open. It must not be changed in place: truncating it
// kills the process with SIGBUS, as it would for a shared library. Where that can happen, read it and call Parse.
//
// On systems other than Linux, the file is read into memory.
func Open(path string) (*File, error) {
	file, err := OpenUnchecked(path)
	if err != nil {
		return nil, err
	}
	if err := file.Verify(); err != nil {
		file.memory.discard()
		return nil, err
	}
	return file, nil
}

// OpenUnchecked is Open without the checksums. A damaged index may give wrong answers until Verify has passed.
func OpenUnchecked(path string) (*File, error) {
	file, _, err := open(path)
	return file, err
}

// Parse reads an index or such an ELF file from data, without copying it. The caller must not change data afterwards.
func Parse(data []byte) (*File, error) {
	return parseAny(&memory{bytes: data}, "")
}

// open also describes the very file that it mapped, whatever is at path by now.
func open(path string) (*File, fs.FileInfo, error) {
	source, info, err := openRegular(path)
	if errors.Is(err, errNotRegular) {
		return nil, nil, about("open", path, fmt.Errorf("%w: %v", ErrNotIndex, errors.Unwrap(err)))
	}
	if err != nil {
		return nil, nil, err
	}
	defer source.Close()
	if info.Size() > math.MaxInt {
		return nil, nil, about("open", path, errors.New("too large for this address space"))
	}
	// An empty file cannot be mapped.
	memory := &memory{}
	if info.Size() > 0 {
		if memory, err = loadFile(source, int(info.Size())); err != nil {
			return nil, nil, about("open", path, err)
		}
	}
	file, err := parseAny(memory, path)
	if err != nil {
		memory.discard()
		return nil, nil, about("open", path, err)
	}
	return file, info, nil
}

var errNotRegular = errors.New("not a regular file")

// openRegular looks before it opens, since opening a FIFO or a device can wait or have effects.
func openRegular(path string) (*os.File, fs.FileInfo, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, nil, about("open", path, notRegular(info))
	}
	file, err := os.OpenFile(path, openFlags, 0)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = about("open", path, notRegular(info))
	}
	if err != nil {
		file.Close()
		return nil, nil, err
	}
	return file, info, nil
}

func notRegular(info fs.FileInfo) error {
	switch {
	case info.IsDir():
		return fmt.Errorf("it is a folder, %w", errNotRegular)
	case info.Mode()&fs.ModeNamedPipe != 0:
		return fmt.Errorf("it is a FIFO, %w", errNotRegular)
	}
	return fmt.Errorf("it is %w", errNotRegular)
}
