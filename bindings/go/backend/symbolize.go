package backend

import (
	"context"
	"errors"
	"strconv"

	"symidx/index"
)

// Kind says what an address points at. Its values are those of the package symidx.
type Kind uint32

const (
	// Stack means Instruction in a batch's first element, and Return in the others. In the first element, it also says
	// that the batch is one stack, whose callers pick among folded functions.
	Stack Kind = iota
	// Instruction is a sampled instruction pointer, or a function pointer.
	Instruction
	// Return is the instruction after a call. The call is looked up.
	Return
)

// Reason says why an address has no name. Any that an agent has sent is passed on.
type Reason string

// The reasons that a Backend gives.
const (
	ReasonNoBuildID         Reason = "no_build_id"
	ReasonMissingSymbols    Reason = "missing_symbols"
	ReasonFetchError        Reason = "fetch_error"
	ReasonBuildIDMismatch   Reason = "build_id_mismatch"
	ReasonPending           Reason = "pending"
	ReasonMissingComponent  Reason = "missing_component"
	ReasonInvalidFileOffset Reason = "invalid_file_offset"
	ReasonUnknownAddress    Reason = "unknown_address"
	ReasonAmbiguous         Reason = "ambiguous"
)

// miss is an error with a Reason.
type miss struct {
	reason Reason
	detail string
}

func (m *miss) Error() string { return m.detail }

// FileOffset is a normalized address. It has the fields of symidx.FileOffset, so JSON or gob carries one to the other.
type FileOffset struct {
	// BuildID is in hexadecimal.
	BuildID string
	// Offset is the position in that build's file, or the distance from Origin.
	Offset uint64
	Kind   Kind
	// Path is the file's path in the process, or the name of the kernel's module.
	Path string
	// Reason is empty, or says why there is no BuildID.
	Reason Reason
	// LinkAddress is 0, or where that byte is linked. With it, an index that was made of a debug file alone will do.
	LinkAddress uint64
	// Origin is, in a kernel, the section or the symbol that Offset counts from.
	Origin string
}

// Call is a place in a function. What is unknown is empty or 0.
type Call struct {
	// Name is the function's name. In a Frame that has none, it is the offset in hexadecimal.
	Name string
	// MangledName is the name as the binary has it.
	MangledName string
	File        string
	// Line and Column are the address's in the innermost function, and the inlined call's in the others.
	Line, Column int
	// StartLine is where the function is declared.
	StartLine int
}

// Frame is what is at one address. Its Call is the function that was not inlined.
type Frame struct {
	Call
	// Inlined holds the functions that are inlined at the address, innermost first.
	Inlined []Call
	// Module is the Path that was given, or else the name that the index has.
	Module string
	// Reason is empty, or says why the address has no name. Detail may explain it for people.
	Reason Reason
	Detail string
}

// Symbolize gives one frame for each address. A bad address, or a build that nobody has, is a Reason in its frame.
//
// It waits for the downloads that it needs. If ctx ends first, they go on, and their addresses get ReasonPending.
// The only error is index.ErrClosed.
func (b *Backend) Symbolize(ctx context.Context, offsets []FileOffset) ([]Frame, error) {
	// All searches start before any is waited for.
	searches := map[string]*build{}
	for i := range offsets {
		if id := offsets[i].BuildID; (i == 0 || id != offsets[i-1].BuildID) && searches[id] == nil {
			searches[id] = b.search(id)
		}
	}
	frames := make([]Frame, len(offsets))
	var found outcome
	var reader reader
	var misses uint64
	for i := range offsets {
		offset, frame := &offsets[i], &frames[i]
		if i == 0 || offset.BuildID != offsets[i-1].BuildID {
			found = searches[offset.BuildID].wait(ctx)
		}
		err := found.err
		if offset.BuildID == "" && offset.Reason != "" {
			err = &miss{reason: offset.Reason}
		} else if found.object != nil {
			var caller *FileOffset
			if i+1 < len(offsets) && offsets[0].Kind == Stack && offsets[i+1].Kind != Instruction && offsets[i+1].BuildID == offset.BuildID {
				caller = &offsets[i+1]
			}
			err = b.read(&reader, found, offset, caller, offset.Kind == Return || offset.Kind == Stack && i > 0, frame)
		}
		if frame.Module = offset.Path; frame.Module == "" {
			frame.Module = found.name
		}
		if err != nil {
			frame.Reason, frame.Detail = reasonOf(err), err.Error()
			misses++
		}
		if frame.Name == "" {
			frame.Name = "0x" + strconv.FormatUint(offset.Offset, 16)
		}
	}
	if b.context.Err() != nil {
		return nil, index.ErrClosed
	}
	b.hits.Add(uint64(len(offsets)) - misses)
	b.misses.Add(misses)
	return frames, nil
}

func reasonOf(err error) Reason {
	var known *miss
	if errors.As(err, &known) {
		return known.reason
	}
	return ReasonMissingSymbols
}

// reader has the room that a batch's addresses share.
type reader struct {
	chain []index.Frame
	calls []Call
}

func (b *Backend) read(r *reader, found outcome, offset, caller *FileOffset, isReturn bool, frame *Frame) error {
	address, err := locate(found.object, offset, isReturn)
	if err != nil {
		return err
	}
	// No call ends at address 0.
	var call uint64
	if caller != nil && found.object.Flags().Has(index.Twins) {
		call, _ = locate(found.object, caller, true)
	}
	if r.chain, err = found.object.AppendFramesFrom(r.chain[:0], address, call); err != nil {
		return err
	}
	count := len(r.chain)
	if count == 0 {
		return &miss{reason: ReasonUnknownAddress}
	}
	if len(r.calls) < count {
		r.calls = make([]Call, count+64)
	}
	calls := r.calls[:count]
	if !b.names.spell(found.file, r.chain, calls) {
		b.evictNames()
	}
	frame.Call = calls[count-1]
	if count > 1 {
		// With its capacity cut, a caller's append cannot reach the next frame's calls.
		frame.Inlined, r.calls = calls[:count-1:count-1], r.calls[count-1:]
	}
	return nil
}

// locate gives the link-time address to look up.
func locate(object *index.Object, offset *FileOffset, isReturn bool) (uint64, error) {
	adjust := func(address uint64) uint64 {
		if isReturn && address > 0 {
			return address - 1
		}
		return address
	}
	switch {
	case offset.Origin != "":
		return addressFrom(object, offset.Origin, adjust(offset.Offset))
	case offset.LinkAddress != 0:
		return adjust(offset.LinkAddress), nil
	}
	if address, ok := object.AddressOfFileOffset(adjust(offset.Offset)); ok {
		return address, nil
	}
	if len(object.Segments()) == 0 {
		return 0, &miss{ReasonMissingComponent, "the index was made of a debug file alone, so it needs the LinkAddress"}
	}
	return 0, &miss{reason: ReasonInvalidFileOffset}
}

// addressFrom counts from a section's start, or failing that, from the one symbol of that name.
func addressFrom(object *index.Object, origin string, offset uint64) (uint64, error) {
	if address, ok, err := object.AddressOfSectionOffset(origin, offset); ok || err != nil {
		return address, err
	}
	if _, isSection, _ := object.AddressOfSectionOffset(origin, 0); isSection {
		return 0, &miss{reason: ReasonUnknownAddress}
	}
	var room [1]index.Symbol
	switch symbols, err := object.AppendSymbolsNamed(room[:0], origin); {
	case err != nil:
		return 0, err
	case len(symbols) == 0:
		return 0, &miss{reason: ReasonMissingComponent}
	case len(symbols) > 1:
		return 0, &miss{reason: ReasonAmbiguous}
	default:
		return symbols[0].Start + offset, nil
	}
}
