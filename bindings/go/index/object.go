package index

import "path/filepath"

// Object is one ELF file's part of an index: a program, a library, a kernel or a module.
//
// Each object has addresses of its own. It is closed with its File.
type Object struct {
	file    *File
	regions []region
	widths  sharedWidths
	twins   *twins

	symbols     span
	paddingSize uint64

	name, release, version Text
	buildID                string
	segments               []Segment
	sections               []byte
	debugDigest            uint64
	flags                  Flags
	machine                uint16
}

// Flags says what an object is, and what its index holds. Later releases may set more bits.
type Flags uint32

const (
	// AllSymbols is set if it has a full symbol table, and not only the exported names.
	AllSymbols Flags = 1 << iota
	// Lines is set if it has files and lines.
	Lines
	// Columns is set if it has columns.
	Columns
	// Relocatable is set if the builder gave its sections their addresses, as for a kernel module.
	Relocatable
	// ContentID is set if the ELF file had no build ID, so that its ID is a hash of its contents.
	ContentID
	// Kernel is set for a Linux kernel image.
	Kernel
	// Incomplete is set if part of its debug info was missing or unreadable.
	Incomplete
	// UnwindRows is set if it has unwind rows, which this package does not read.
	UnwindRows
	// Types is set if it has type layouts, which this package does not read.
	Types
	// Damaged is set, with Incomplete, if part of its debug info was unreadable.
	Damaged
	// Slim is set if most of its data symbols were left out.
	Slim
	// Twins is set if it knows calls to functions that the linker folded.
	Twins Flags = 1 << 18
)

// Has reports whether all of wanted are set.
func (f Flags) Has(wanted Flags) bool { return f&wanted == wanted }

// File returns the index that holds the object.
func (o *Object) File() *File { return o.file }

// Name returns the file's name, "vmlinux", or a module's name with "_" for "-". It is empty after Close.
func (o *Object) Name() string {
	// An embedded index is the same whatever its file is called.
	if o.file.isEmbedded && o.file.path != "" && o.name.Len() == 0 {
		return filepath.Base(o.file.path)
	}
	return o.name.String()
}

// BuildID returns the build ID in lower-case hexadecimal, or "" if there is none.
func (o *Object) BuildID() string { return o.buildID }

// KernelRelease returns what `uname -r` prints. It is empty for anything but a kernel image, and after Close.
func (o *Object) KernelRelease() string { return o.release.String() }

// KernelVersion is as KernelRelease, for `uname -v`. Indexes of release 1.0 have none.
func (o *Object) KernelVersion() string { return o.version.String() }

// Flags returns the object's flags.
func (o *Object) Flags() Flags { return o.flags }

// Machine returns the ELF header's e_machine, which converts to an elf.Machine.
func (o *Object) Machine() uint16 { return o.machine }

// DebugDigest returns a value that differs when the debug info does, to tell apart builds that share an ID.
func (o *Object) DebugDigest() uint64 { return o.debugDigest }
