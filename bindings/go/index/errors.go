package index

import (
	"errors"
	"fmt"
	"io/fs"
)

// The causes that errors.Is can tell apart. An error about a file is an *fs.PathError, which names it.
var (
	// ErrNotIndex is for what is no index at all, such as an ELF file without one, an empty file, a folder or a FIFO.
	ErrNotIndex = errors.New("not a symidx index")
	// ErrUnsupported is for an index that needs a later reader.
	ErrUnsupported = errors.New("index needs a later reader")
	// ErrCorrupt is for an index that is cut short, fails a checksum or contradicts itself.
	ErrCorrupt = errors.New("index is corrupt")
	// ErrClosed is for a call that ends after Close has begun.
	ErrClosed = errors.New("index is closed")
	// ErrNotFound is for a build that a Store has no sound index of.
	ErrNotFound = errors.New("no index")
)

// These are made once, so that the functions that return them stay small.
var (
	errBlock    = corrupt("a block is invalid")
	errFunction = corrupt("a function is invalid")
	errPath     = corrupt("a source file is invalid")
	errSymbol   = corrupt("a symbol is invalid")
	errSection  = corrupt("a section's name is invalid")
	errOrder    = corrupt("the order of names is invalid")
)

func corrupt(format string, arguments ...any) error {
	return fmt.Errorf("%w: %s", ErrCorrupt, fmt.Sprintf(format, arguments...))
}

// about names the file in an error, if there is a file.
func about(operation, path string, cause error) error {
	if path == "" {
		return cause
	}
	return &fs.PathError{Op: operation, Path: path, Err: cause}
}
