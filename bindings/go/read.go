package symidx

// #include <symidx.h>
import "C"

import "unsafe"

// readFrames copies a stack into Go's memory. It makes no cgo call.
func readFrames(stack *C.symidx_stack) []Frame {
	frames := make([]Frame, stack.count)
	answers := unsafe.Slice(stack.answers, stack.count)
	for i, answer := range answers {
		frame := &frames[i]
		frame.Address, frame.Offset = uint64(answer.address), uint64(answer.offset)
		frame.Symbol = C.GoString(answer.symbol)
		frame.Reason, frame.Detail = Reason(C.GoString(answer.reason)), C.GoString(answer.detail)
		if i > 0 && answer.module == answers[i-1].module && answer.build_id == answers[i-1].build_id {
			frame.Module, frame.BuildID = frames[i-1].Module, frames[i-1].BuildID
		} else {
			frame.Module, frame.BuildID = C.GoString(answer.module), C.GoString(answer.build_id)
		}
		if chain := unsafe.Slice(answer.frames, answer.frame_count); len(chain) > 0 {
			for _, inlined := range chain[:len(chain)-1] {
				frame.Inlined = append(frame.Inlined, readCall(inlined))
			}
			frame.Call = readCall(chain[len(chain)-1])
		}
		if frame.Name == "" {
			frame.Name = frame.Symbol
		}
		if frame.Name == "" {
			frame.Name = hexName(frame.Address)
		}
	}
	return frames
}

func readCall(frame *C.symidx_frame) Call {
	return Call{
		Name:      C.GoString(frame.function),
		File:      C.GoString(frame.file),
		Line:      int(frame.line),
		Column:    int(frame.column),
		StartLine: int(frame.start_line),
	}
}
