// Package index reads symidx indexes, in pure Go.
//
// An index says which symbol, function, file, line and inlined calls are at an address. [Open] maps one by its
// path, and a [Store] finds one by build ID or kernel release. Addresses are link-time ones, and names are mangled.
//
// Everything here is safe for concurrent use, [File.Close] included. A lookup allocates nothing if the slice that
// it appends to has room. Damage gives an error or, unless [File.Verify] has passed, a wrong answer, but never a panic.
//
// For a return address, look up the byte before it. Unwind rows and type layouts are not read, and no tail calls are added.
//
// On Linux, Open maps the file. Replace it only by renaming, since truncating it in place kills the process with
// SIGBUS. Where you cannot rule that out, read the file and call [Parse]. Other systems read it into memory.
//
// A Store has only a build ID, so it cannot check that an index fits your copy of a file. If patchelf may have changed
// that copy, turn its file offsets into addresses by its own program headers.
//
// The format is described in spec/index.md and spec/store.md, in symidx's sources.
package index
