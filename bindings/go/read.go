package symidx

// #include <symidx.h>
import "C"

import "unsafe"

// readFrames copies a stack into Go's memory. Besides new strings, it takes no cgo call and two allocations.
func readFrames(stack *C.symidx_stack, strings *stringTable) []Frame {
	return readAnswers(unsafe.Slice(stack.answers, stack.count), strings)
}

func readAnswers(answers []*C.symidx_answer, strings *stringTable) []Frame {
	frames := make([]Frame, len(answers))
	inlinedCount := 0
	for _, answer := range answers {
		if answer.frame_count > 1 {
			inlinedCount += int(answer.frame_count) - 1
		}
	}
	calls := make([]Call, inlinedCount)
	for i, answer := range answers {
		frame := &frames[i]
		frame.Address, frame.Offset = uint64(answer.address), uint64(answer.offset)
		frame.Symbol = strings.get(answer.symbol, answer.symbol_id, strings.names)
		if strings.withMangled {
			frame.MangledSymbol = strings.get(answer.symbol, answer.symbol_id, verbatim)
		}
		if answer.no_lines_reason != nil {
			frame.NoLinesReason = Reason(strings.getByContent(answer.no_lines_reason))
			frame.Detail = strings.getByContent(answer.no_lines_detail)
		}
		if answer.reason != nil {
			frame.Reason, frame.Detail = Reason(strings.getByContent(answer.reason)), strings.getByContent(answer.detail)
		}
		if i > 0 && answer.module == answers[i-1].module && answer.build_id == answers[i-1].build_id {
			frame.Module, frame.BuildID = frames[i-1].Module, frames[i-1].BuildID
		} else {
			frame.Module, frame.BuildID = strings.getByContent(answer.module), strings.getByContent(answer.build_id)
		}
		for _, name := range unsafe.Slice(answer.folded, answer.folded_count) {
			frame.Folded = append(frame.Folded, strings.getHashed(name, strings.names))
		}
		if answer.tail_call_count > 0 {
			frame.TailCalls = readAnswers(unsafe.Slice(answer.tail_calls, answer.tail_call_count), strings)
			for depth := range frame.TailCalls {
				frame.TailCalls[depth].IsTailCall = true
			}
		}
		chain := unsafe.Slice(answer.frames, answer.frame_count)
		if count := len(chain) - 1; count > 0 {
			// With its capacity cut, a caller's append cannot reach the next frame's calls.
			frame.Inlined, calls = calls[:count:count], calls[count:]
			for depth := range frame.Inlined {
				frame.Inlined[depth].read(chain[depth], strings)
			}
		}
		if len(chain) > 0 {
			frame.Call.read(chain[len(chain)-1], strings)
		}
		if frame.Name == "" {
			frame.Name, frame.MangledName = frame.Symbol, frame.MangledSymbol
		}
		if frame.Name == "" {
			frame.Name = hexName(frame.Address)
		}
	}
	return frames
}

func (call *Call) read(frame *C.symidx_frame, strings *stringTable) {
	call.Name, call.File = strings.get(frame.function, frame.function_id, strings.names), strings.get(frame.file, frame.file_id, verbatim)
	call.Line, call.Column, call.StartLine = int(frame.line), int(frame.column), int(frame.start_line)
	if strings.withMangled {
		call.MangledName = strings.get(frame.function, frame.function_id, verbatim)
	}
}
