//! What a space gives for a query or a search.

use crate::boundary::release;
use crate::output::{symidx_answer, symidx_frame, symidx_stack, symidx_stack_free};
use crate::writer::{Names, Writer};
use std::ffi::{CString, c_char};
use std::ptr::null;
use std::sync::Arc;
use symidx_symbolizer::{AddressKind, Found, Frame, Match, MatchKind, Module, Place, Reason};

/// One place in a space. What is unknown is NULL or 0. All that it points to is owned by its list.
/// Since release 1.1.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct symidx_result {
    /// The size of this struct in the library.
    pub size: usize,
    /// What is there, or why nothing is. Never NULL.
    pub answer: *const symidx_answer,
    /// 1 if the answer's `address` is one. A name in a module that is not loaded has none.
    pub has_address: u32,
    /// 0.
    pub reserved: u32,
    /// Where it has no address, the section that holds it.
    pub section: *const c_char,
    /// How far into that section it is.
    pub section_offset: u64,
    /// The size of the answer's symbol.
    pub symbol_size: u64,
    /// If it is ambiguous, each place that it could be.
    pub candidates: *const *const symidx_result,
    /// How many of those there are.
    pub candidate_count: usize,
    /// From `symidx_space_find`, what matched: "function", "data", "line" or "inlined".
    pub kind: *const c_char,
    /// How many bytes the match covers.
    pub extent: u64,
    /// For an inlined match, a frame with the inlined function's name.
    pub inlined: *const symidx_frame,
    /// For an inlined match, the call.
    pub caller: *const symidx_frame,
}

/// A list of results. It is read-only, and needs no space. Since release 1.1.
#[repr(C)]
pub struct symidx_results {
    /// The size of this struct in the library.
    pub size: usize,
    /// The results, in order.
    pub results: *const *const symidx_result,
    /// How many there are.
    pub count: usize,
}

#[repr(C)]
struct OwnedResults {
    list: symidx_results,
    answers: *mut symidx_stack,
    _parts: (Vec<symidx_result>, Vec<*const symidx_result>, Vec<CString>),
}

impl Drop for OwnedResults {
    fn drop(&mut self) {
        // SAFETY: nothing else owns it.
        unsafe { symidx_stack_free(self.answers) }
    }
}

/// Frees a list, and all that it points to. Since release 1.1.
///
/// # Safety
/// `results` is NULL, or came from this library and is not used again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn symidx_results_free(results: *mut symidx_results) {
    // SAFETY: it is the first field of a box, which the caller gives up.
    unsafe { release(results.cast::<OwnedResults>()) }
}

/// A result whose pointers are still positions.
struct Draft {
    result: symidx_result,
    answer: usize,
    first_candidate: usize,
    /// Whether the next answer holds its `inlined` and `caller`.
    has_call: bool,
}

/// Collects results. Their answers go into one stack.
pub(crate) struct Collector {
    writer: Writer,
    listed: Vec<Draft>,
    candidates: Vec<Draft>,
    sections: Vec<CString>,
}

impl Collector {
    pub fn new(names: Names) -> Self {
        Self { writer: Writer::new(names), listed: Vec::new(), candidates: Vec::new(), sections: Vec::new() }
    }

    pub fn add_found(&mut self, found: &Found<'_>, frames: &[Frame<'_>]) {
        let mut draft = self.draft(found, Some(frames));
        draft.first_candidate = self.candidates.len();
        draft.result.candidate_count = found.candidates.len();
        self.listed.push(draft);
        for candidate in &found.candidates {
            let draft = self.draft_with_frames(candidate);
            self.candidates.push(draft);
        }
    }

    pub fn add_match(&mut self, matched: &Match<'_>) {
        let mut draft = self.draft_with_frames(&matched.start);
        let kind = match matched.kind {
            MatchKind::Data => c"data",
            MatchKind::Line => c"line",
            MatchKind::Inlined { function, caller, .. } => {
                let mut inlined = Frame::default();
                inlined.function = Some(function);
                draft.has_call = true;
                self.writer.answer(&matched.start.answer, Some(&[inlined, caller]));
                c"inlined"
            }
            _ => c"function",
        };
        draft.result.kind = kind.as_ptr();
        draft.result.extent = matched.extent;
        self.listed.push(draft);
    }

    pub fn add_module(&mut self, module: &Arc<Module>) {
        let mut answer = Place::within(module, Err(Reason::Unmapped)).answer(0, AddressKind::Instruction);
        answer.reason = module.miss().map(|miss| miss.reason);
        self.listed.push(blank(self.writer.len()));
        self.writer.answer(&answer, Some(&[]));
    }

    fn draft_with_frames(&mut self, found: &Found<'_>) -> Draft {
        self.draft(found, found.answer.frames().collect::<Result<Vec<_>, _>>().ok().as_deref())
    }

    fn draft(&mut self, found: &Found<'_>, frames: Option<&[Frame<'_>]>) -> Draft {
        let mut draft = blank(self.writer.len());
        self.writer.answer(&found.answer, frames);
        found.miss.iter().for_each(|miss| self.writer.explain_last(&miss.detail));
        draft.result.has_address = found.address.is_some().into();
        draft.result.symbol_size = found.answer.symbol.and_then(|symbol| symbol.size).unwrap_or(0);
        if let Some((section, offset)) = found.in_section {
            self.sections.push(CString::new(section.to_string()).unwrap_or_default());
            draft.result.section = self.sections[self.sections.len() - 1].as_ptr();
            draft.result.section_offset = offset;
        }
        draft
    }

    pub fn finish(self) -> *mut symidx_results {
        let (answers, count) = (self.writer.finish(None), self.listed.len());
        let total = count + self.candidates.len();
        let mut results: Vec<symidx_result> = Vec::with_capacity(total);
        let pointers: Vec<_> = (0..total).map(|position| results.as_ptr().wrapping_add(position)).collect();
        for Draft { mut result, answer, first_candidate, has_call } in
            self.listed.into_iter().chain(self.candidates)
        {
            // SAFETY: the stack has each answer that a draft names, and a call's answer has two frames.
            unsafe {
                result.answer = *(*answers).answers.add(answer);
                if has_call {
                    let call = (**(*answers).answers.add(answer + 1)).frames;
                    result.inlined = *call;
                    result.caller = *call.add(1);
                }
            }
            if result.candidate_count > 0 {
                result.candidates = pointers[count + first_candidate..].as_ptr();
            }
            results.push(result);
        }
        let first = if count == 0 { null() } else { pointers.as_ptr() };
        let list = symidx_results { size: size_of::<symidx_results>(), results: first, count };
        Box::into_raw(Box::new(OwnedResults { list, answers, _parts: (results, pointers, self.sections) }))
            .cast()
    }
}

fn blank(answer: usize) -> Draft {
    // SAFETY: it holds only integers and pointers that may be null.
    let result = symidx_result { size: size_of::<symidx_result>(), ..unsafe { std::mem::zeroed() } };
    Draft { result, answer, first_candidate: 0, has_call: false }
}
