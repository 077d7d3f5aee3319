package index

import "strings"

// File is an open index. It has one object for a program or library, and one for each part of a kernel's bundle.
//
// Its lookups by address are those of the first object, which in a bundle is vmlinux.
type File struct {
	path       string
	isEmbedded bool
	memory     *memory
	directory  directory
	objects    []*Object

	bits             bitFile
	strings, padding *pool
	windows          []byte
	blocks, symbols  part
	symbolPages      []byte

	functions, files, heads, nameOrder table
}

// Path returns the path that was opened. It is empty after Parse.
func (f *File) Path() string { return f.path }

// Close lets go of the file and of the memory that its pages took. It may be repeated, and does not wait.
//
// Other goroutines may be using the File. Each of their calls gives its whole answer or ErrClosed, and each Text is
// whole or empty. A File that is never closed is released once neither it nor any of its Texts is reachable.
func (f *File) Close() error {
	if err := f.memory.close(); err != nil {
		return about("close", f.path, err)
	}
	return nil
}

// Verify checks every byte of the index against its checksums.
func (f *File) Verify() error {
	if f.memory.isClosed() {
		return f.finish(nil)
	}
	return f.finish(f.directory.verify(f.memory.bytes))
}

// finish gives the error of a call that has read all that it will. See memory for why each call must end so.
func (f *File) finish(err error) error {
	if f.memory.isClosed() {
		err = ErrClosed
	}
	if err == nil {
		return nil
	}
	return about("read", f.path, err)
}

// Main returns the first object.
func (f *File) Main() *Object { return f.objects[0] }

// Objects returns every object, in order, in a new slice.
func (f *File) Objects() []*Object { return append([]*Object(nil), f.objects...) }

// ObjectByName returns the first object with this name, or nil. In a module's name, "-" may stand for "_".
func (f *File) ObjectByName(name string) *Object {
	for _, object := range f.objects {
		if object.name.Equal(name) || object.flags.Has(Relocatable) && isModuleName(object.name, name) {
			return object
		}
	}
	return nil
}

func isModuleName(stored Text, name string) bool {
	// The kernel's own limit is lower.
	var buffer [64]byte
	if stored.Len() != len(name) || len(name) > len(buffer) {
		return false
	}
	own := stored.AppendTo(buffer[:0])
	for i, b := range own {
		if b != name[i] && (b != '_' || name[i] != '-') {
			return false
		}
	}
	return len(own) != 0
}

// ObjectByBuildID returns the first object with this build ID, which is in hexadecimal, or nil.
func (f *File) ObjectByBuildID(id string) *Object {
	for _, object := range f.objects {
		if id != "" && strings.EqualFold(object.buildID, id) {
			return object
		}
	}
	return nil
}

// AppendFrames is [Object.AppendFrames] of the first object.
func (f *File) AppendFrames(frames []Frame, address uint64) ([]Frame, error) {
	return f.objects[0].AppendFrames(frames, address)
}

// Symbol is [Object.Symbol] of the first object.
func (f *File) Symbol(address uint64) (symbol Symbol, ok bool, err error) {
	return f.objects[0].Symbol(address)
}

// AddressOfFileOffset is [Object.AddressOfFileOffset] of the first object.
func (f *File) AddressOfFileOffset(offset uint64) (address uint64, ok bool) {
	return f.objects[0].AddressOfFileOffset(offset)
}
