//! A stack and all its parts, as one allocation.
//!
//! A string with an ID is not copied: it stays in its index's table of names, which the block keeps
//! alive. The block keeps no index mapped.

use crate::output::{symidx_answer, symidx_frame, symidx_stack};
use std::alloc::{self, Layout};
use std::ffi::c_char;
use std::ptr::{self, null};
use symidx_symbolizer::HeldNames;

/// The parts of a stack. Each answer's frames follow those of the answer before. The answers for tail calls come last.
///
/// A string without an ID is null, or is not yet a pointer: it comes from [`Parts::copied_from`].
#[derive(Default)]
pub(crate) struct Parts {
    pub answers: Vec<symidx_answer>,
    pub frames: Vec<symidx_frame>,
    /// The names in each answer's `folded`, with their IDs.
    pub twins: Vec<(*const c_char, u64)>,
    pub memories: Vec<HeldNames>,
    pub text: Vec<u8>,
}

#[repr(C)]
struct Header {
    stack: symidx_stack,
    layout: Layout,
    memories: *mut [HeldNames],
}

impl Parts {
    /// Ends the string that was appended to `text` from `start` on, and gives what stands for it. Null if it is empty.
    pub fn copied_from(&mut self, start: usize) -> *const c_char {
        if self.text.len() == start {
            return null();
        }
        self.text.push(0);
        ptr::without_provenance(start + 1)
    }

    /// Moves the parts into a block, and keeps their room for the next.
    pub fn finish(&mut self, reason: *const c_char, detail: *const c_char) -> *mut symidx_stack {
        let mut layout = Layout::new::<Header>();
        let mut append = |part: Result<Layout, _>| {
            let (whole, offset) = part.and_then(|part| layout.extend(part)).expect("the parts are in memory");
            layout = whole;
            offset
        };
        let offsets = [
            append(Layout::array::<HeldNames>(self.memories.len())),
            append(Layout::array::<symidx_answer>(self.answers.len())),
            append(Layout::array::<symidx_frame>(self.frames.len())),
            append(Layout::array::<*const symidx_answer>(self.answers.len())),
            append(Layout::array::<*const symidx_frame>(self.frames.len())),
            append(Layout::array::<*const c_char>(self.twins.len())),
            append(Layout::array::<u8>(self.text.len())),
        ];
        // SAFETY: the layout has at least the header's size.
        let block = unsafe { alloc::alloc(layout) };
        if block.is_null() {
            alloc::handle_alloc_error(layout);
        }
        let [memories, answers, frames, answer_list, frame_list, twins, text] =
            offsets.map(|at| block.wrapping_add(at));
        let (memories, answers, frames) =
            (memories.cast::<HeldNames>(), answers.cast::<symidx_answer>(), frames.cast::<symidx_frame>());
        let (answer_list, frame_list) =
            (answer_list.cast::<*const symidx_answer>(), frame_list.cast::<*const symidx_frame>());
        let placed = |string: *const c_char, id: u64| {
            if id != 0 || string.is_null() {
                string
            } else {
                text.wrapping_add(string.addr() - 1).cast_const().cast()
            }
        };
        let stack = symidx_stack {
            size: size_of::<symidx_stack>(),
            answers: if self.answers.is_empty() { null() } else { answer_list },
            count: self.answers.len() - self.answers.iter().map(|it| it.tail_call_count).sum::<usize>(),
            reason: placed(reason, 0),
            detail: placed(detail, 0),
        };

        // SAFETY: each part is written at its own offset, with the type and the count that it was laid out with.
        unsafe {
            let mut own_tail_calls = answer_list.add(stack.count).cast_const();
            let header = Header {
                stack,
                layout,
                memories: ptr::slice_from_raw_parts_mut(memories, self.memories.len()),
            };
            block.cast::<Header>().write(header);
            self.memories.drain(..).enumerate().for_each(|(at, memory)| memories.add(at).write(memory));
            text.copy_from_nonoverlapping(self.text.as_ptr(), self.text.len());
            for (at, frame) in self.frames.drain(..).enumerate() {
                let (function, file) =
                    (placed(frame.function, frame.function_id), placed(frame.file, frame.file_id));
                let mangled_function = placed(frame.mangled_function, frame.mangled_function_id);
                frames.add(at).write(symidx_frame { function, file, mangled_function, ..frame });
                frame_list.add(at).write(frames.add(at));
            }
            let mut own_twins = twins.cast::<*const c_char>();
            self.twins
                .drain(..)
                .enumerate()
                .for_each(|(at, (name, id))| own_twins.add(at).write(placed(name, id)));
            let mut own_frames = frame_list.cast_const();
            for (at, answer) in self.answers.drain(..).enumerate() {
                answers.add(at).write(symidx_answer {
                    symbol: placed(answer.symbol, answer.symbol_id),
                    mangled_symbol: placed(answer.mangled_symbol, answer.mangled_symbol_id),
                    no_lines_reason: placed(answer.no_lines_reason, 0),
                    no_lines_detail: placed(answer.no_lines_detail, 0),
                    module: placed(answer.module, 0),
                    origin: placed(answer.origin, 0),
                    build_id: placed(answer.build_id, 0),
                    reason: placed(answer.reason, 0),
                    detail: placed(answer.detail, 0),
                    frames: if answer.frame_count == 0 { null() } else { own_frames },
                    folded: if answer.folded_count == 0 { null() } else { own_twins },
                    tail_calls: if answer.tail_call_count == 0 { null() } else { own_tail_calls },
                    ..answer
                });
                own_tail_calls = own_tail_calls.wrapping_add(answer.tail_call_count);
                answer_list.add(at).write(answers.add(at));
                own_frames = own_frames.wrapping_add(answer.frame_count);
                own_twins = own_twins.wrapping_add(answer.folded_count);
            }
        }
        self.text.clear();
        block.cast()
    }
}

/// # Safety
/// `stack` came from [`Parts::finish`], and is not used again.
pub(crate) unsafe fn free(stack: *mut symidx_stack) {
    // SAFETY: a stack is the first field of its block's header, which says what the block holds.
    unsafe {
        let Header { layout, memories, .. } = stack.cast::<Header>().read();
        memories.drop_in_place();
        alloc::dealloc(stack.cast(), layout);
    }
}
