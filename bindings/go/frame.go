package symidx

import "strconv"

// Reason says why an address has no name. Later releases may add reasons.
type Reason string

// The reasons that a Symbolizer gives.
const (
	ReasonUnmapped          Reason = "unmapped"
	ReasonInvalidFileOffset Reason = "invalid_file_offset"
	ReasonMissingComponent  Reason = "missing_component"
	ReasonMissingSymbols    Reason = "missing_symbols"
	ReasonUnknownAddress    Reason = "unknown_address"
	ReasonFetchError        Reason = "fetch_error"
	ReasonNoBuildID         Reason = "no_build_id"
	ReasonBuildIDMismatch   Reason = "build_id_mismatch"
	ReasonPending           Reason = "pending"
	ReasonPermissionDenied  Reason = "permission_denied"
	ReasonAddressesHidden   Reason = "addresses_hidden"
	ReasonProcessExited     Reason = "process_exited"
	ReasonAmbiguous         Reason = "ambiguous"
	ReasonInvalidQuery      Reason = "invalid_query"
	ReasonOverBudget        Reason = "over_budget"
	ReasonContextMarker     Reason = "context_marker"
)

// Call is a place in a function. What is unknown is empty or 0.
type Call struct {
	// Name is the function's name. In a Frame that has none, it is the address in hexadecimal.
	Name string
	File string
	// Line and Column are the address's in the innermost function, and the inlined call's in the others.
	Line, Column int
	// StartLine is where the function is declared.
	StartLine int
	// MangledName is the name as the binary has it, with Options.WithMangled.
	MangledName string
}

// Frame is what is at one address. Its Call is the function that was not inlined.
type Frame struct {
	Call
	// Address is the address as it was given.
	Address uint64
	// Symbol is the ELF symbol that covers the address, such as "parse.cold".
	Symbol string
	// Offset is how far Address is past the start of Symbol.
	Offset uint64
	// Module is the path of the program or library, "vmlinux", or a kernel module's name.
	Module string
	// BuildID is the module's, in hexadecimal.
	BuildID string
	// Inlined holds the functions that are inlined at the address, innermost first.
	Inlined []Call
	// IsInlined marks the frames that Flatten makes of inlined functions.
	IsInlined bool
	// Reason is empty, or says why the address has no name.
	Reason Reason
	// Detail is empty, or explains Reason for people.
	Detail string
	// MangledSymbol is Symbol as the binary has it, with Options.WithMangled.
	MangledSymbol string
	// NoLinesReason is empty, or says why it has a name and no line: ReasonPending or ReasonOverBudget.
	// Detail then explains that, unless there is a Reason.
	NoLinesReason Reason
	// Folded names the other functions that have this very code, because they were folded into one.
	Folded []string
	// TailCalls holds, in a stack, the frames that tail calls have hidden before the next one, innermost first.
	TailCalls []Frame
	// IsTailCall marks those.
	IsTailCall bool
}

// MergeKernelFirst joins a sample's two stacks, each leaf first, in a new slice.
func MergeKernelFirst(kernel, user []Frame) []Frame {
	return append(append(make([]Frame, 0, len(kernel)+len(user)), kernel...), user...)
}

// Flatten gives each inlined function and each tail call a frame of its own, leaf first, as pprof and flame graphs want.
func Flatten(frames []Frame) []Frame {
	flat := make([]Frame, 0, len(frames))
	for _, frame := range frames {
		calls, hidden := frame.Inlined, frame.TailCalls
		frame.Inlined, frame.TailCalls = nil, nil
		for _, call := range calls {
			inlined := frame
			inlined.Call, inlined.IsInlined = call, true
			flat = append(flat, inlined)
		}
		flat = append(append(flat, frame), Flatten(hidden)...)
	}
	return flat
}

func hexName(address uint64) string {
	return "0x" + strconv.FormatUint(address, 16)
}
