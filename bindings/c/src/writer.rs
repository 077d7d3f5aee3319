//! From the symbolizer's answers to the parts of a C stack.

use crate::block::Parts;
use crate::input::{SYMIDX_KIND_INSTRUCTION, SYMIDX_KIND_RETURN};
use crate::output::{symidx_answer, symidx_frame, symidx_stack};
use std::cell::Cell;
use std::ffi::c_char;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::ptr::{from_ref, null};
use symidx_symbolizer::{
    AddressKind, Answer, BuildId, Frame, Miss, Module, Normalized, Reason, Spelling, Stack, Text,
};

/// A thread keeps its working memory for the next call, unless it has grown past this many answers, frames or bytes.
const MAX_KEPT: usize = 1 << 14;

thread_local!(static KEPT: Cell<Scratch> = Cell::default());

#[derive(Default)]
struct Scratch {
    parts: Parts,
    modules: Vec<KnownModule>,
}

#[derive(Clone, Copy)]
struct KnownModule {
    module: *const Module,
    /// Its name, its build ID, and the reason and detail of its lack of lines.
    strings: [*const c_char; 4],
    /// The position of its table of names among the parts' memories, or beyond them.
    names: usize,
}

/// How names are given.
#[derive(Clone, Copy)]
pub(crate) struct Names {
    pub spelling: Spelling,
    pub with_mangled: bool,
}

pub(crate) struct Writer {
    names: Names,
    scratch: Scratch,
    /// As [`KnownModule::names`], for the module of the answer that is being written.
    held: usize,
}

fn blank(address: u64) -> symidx_answer {
    symidx_answer {
        size: size_of::<symidx_answer>(),
        address,
        symbol: null(),
        offset: 0,
        module: null(),
        build_id: null(),
        frames: null(),
        frame_count: 0,
        reason: null(),
        detail: null(),
        symbol_id: 0,
        mangled_symbol: null(),
        mangled_symbol_id: 0,
        link_address: 0,
        no_lines_reason: null(),
        no_lines_detail: null(),
        folded: null(),
        folded_count: 0,
        kind: SYMIDX_KIND_INSTRUCTION,
        reserved: 0,
        origin: null(),
        tail_calls: null(),
        tail_call_count: 0,
    }
}

impl Writer {
    pub fn new(names: Names) -> Self {
        // A call may come from a thread's destructor, when its working memory is gone.
        Self { names, scratch: KEPT.try_with(Cell::take).unwrap_or_default(), held: usize::MAX }
    }

    pub fn stack(mut self, stack: &Stack) -> *mut symidx_stack {
        stack.for_each(|answer, frames| self.answer(answer, frames.ok()));
        self.tail_calls(stack);
        self.finish(stack.unavailable())
    }

    /// As [`stack`](Self::stack), with these addresses in the answers.
    pub fn stack_at(mut self, stack: &Stack, addresses: &[u64]) -> *mut symidx_stack {
        stack.for_each(|answer, frames| self.answer(answer, frames.ok()));
        self.scratch
            .parts
            .answers
            .iter_mut()
            .zip(addresses)
            .for_each(|(answer, &address)| answer.address = address);
        self.tail_calls(stack);
        self.scratch.parts.answers[addresses.len()..].iter_mut().for_each(|hidden| hidden.address = 0);
        self.finish(None)
    }

    fn tail_calls(&mut self, stack: &Stack) {
        for position in 0..if stack.has_calls() { stack.len() } else { 0 } {
            for hidden in stack.tail_calls(position) {
                self.answer(&hidden, hidden.frames().collect::<Result<Vec<_>, _>>().ok().as_deref());
                self.scratch.parts.answers[position].tail_call_count += 1;
            }
        }
    }

    /// How many answers it has.
    pub fn len(&self) -> usize {
        self.scratch.parts.answers.len()
    }

    pub fn explain_last(&mut self, detail: &str) {
        let detail = self.copy(detail);
        self.scratch.parts.answers.last_mut().into_iter().for_each(|answer| answer.detail = detail);
    }

    pub fn normalized(
        mut self,
        addresses: &[u64],
        found: &[Result<Normalized, Reason>],
    ) -> *mut symidx_stack {
        for (&address, found) in addresses.iter().zip(found) {
            let mut written = blank(address);
            match found {
                Ok(found) => {
                    written.module = self.copy(found.path.as_os_str().as_bytes());
                    written.build_id = self.build_id(Some(&found.build_id));
                    written.offset = found.offset.0;
                    written.origin = self.copy(found.origin.as_deref().unwrap_or_default());
                    if found.kind == AddressKind::Return {
                        written.kind = SYMIDX_KIND_RETURN;
                    }
                    written.link_address = found.link_address.map_or(0, |link| link.0);
                }
                Err(reason) => written.reason = self.copy(reason.as_str()),
            }
            self.scratch.parts.answers.push(written);
        }
        self.finish(None)
    }

    /// `frames` is `None` if the index is damaged. Part of a chain would show an inlined call as the function itself.
    #[inline]
    pub fn answer(&mut self, answer: &Answer<'_>, frames: Option<&[Frame<'_>]>) {
        let mut written = symidx_answer { offset: answer.offset.unwrap_or(0), ..blank(answer.address) };
        if frames.is_none() {
            written.reason = self.copy(Reason::MissingSymbols.as_str());
            written.detail = self.copy("the index is damaged");
        } else if let Some(reason) = answer.reason {
            written.reason = self.copy(reason.as_str());
            written.detail = self.copy(answer.module.and_then(Module::miss).map_or("", |miss| &miss.detail));
        }
        if let Some(module) = answer.module {
            let KnownModule { strings: [name, build_id, reason, detail], names, .. } = self.module(module);
            written.module = name;
            written.build_id = build_id;
            self.held = names;
            if !reason.is_null() && frames.unwrap_or_default().iter().all(|frame| frame.file.is_none()) {
                written.no_lines_reason = reason;
                written.no_lines_detail = detail;
            }
            written.link_address = answer.link_address.map_or(0, |link| link.0);
            let name = answer.symbol.map(|symbol| symbol.name);
            (written.symbol, written.symbol_id) = self.spell(module, name, self.names.spelling);
            if self.names.with_mangled {
                (written.mangled_symbol, written.mangled_symbol_id) =
                    self.spell(module, name, Spelling::Mangled);
            }
            for name in answer.folded() {
                let spelled = self.spell(module, Some(name), self.names.spelling);
                self.scratch.parts.twins.push(spelled);
                written.folded_count += 1;
            }
            for frame in frames.unwrap_or_default() {
                self.frame(module, frame);
                written.frame_count += 1;
            }
        }
        self.scratch.parts.answers.push(written);
    }

    #[inline]
    fn frame(&mut self, module: &Module, frame: &Frame<'_>) {
        let (function, function_id) = self.spell(module, frame.function, self.names.spelling);
        let (file, file_id) = self.spell(module, frame.file, Spelling::Mangled);
        let mangled = frame.function.filter(|_| self.names.with_mangled);
        let (mangled_function, mangled_function_id) = self.spell(module, mangled, Spelling::Mangled);
        self.scratch.parts.frames.push(symidx_frame {
            size: size_of::<symidx_frame>(),
            function,
            file,
            line: frame.line.unwrap_or(0),
            column: frame.column.unwrap_or(0),
            start_line: frame.start_line.unwrap_or(0),
            reserved: 0,
            function_id,
            file_id,
            mangled_function,
            mangled_function_id,
        });
    }

    #[inline]
    fn module(&mut self, module: &Module) -> KnownModule {
        if let Some(&known) = self.scratch.modules.iter().rfind(|known| known.module == from_ref(module)) {
            return known;
        }
        let (reason, detail) =
            module.why_no_lines().map_or(("", ""), |miss| (miss.reason.as_str(), &miss.detail));
        let strings = [
            self.copy(module.name()),
            self.build_id(module.build_id()),
            self.copy(reason),
            self.copy(detail),
        ];
        let (memories, held) = (&mut self.scratch.parts.memories, module.hold_names());
        let known =
            KnownModule { module, strings, names: if held.is_some() { memories.len() } else { usize::MAX } };
        memories.extend(held);
        self.scratch.modules.push(known);
        known
    }

    /// A string and its ID.
    #[inline(always)]
    fn spell(&mut self, module: &Module, text: Option<Text<'_>>, spelling: Spelling) -> (*const c_char, u64) {
        let Some(text) = text.filter(|text| !text.is_empty()) else { return (null(), 0) };
        match module.spell_into(self.scratch.parts.memories.get(self.held), text, spelling) {
            Ok(kept) => (kept.text.as_ptr().cast(), kept.id.get()),
            Err(spelled) => (self.copy_spelled(text, spelled), 0),
        }
    }

    #[inline(never)]
    fn copy_spelled(&mut self, stored: Text<'_>, spelled: String) -> *const c_char {
        // Bytes that are not UTF-8 go to C as they are.
        if spelled.contains(char::REPLACEMENT_CHARACTER) { self.copy(stored) } else { self.copy(&*spelled) }
    }

    fn copy<'a>(&mut self, text: impl Into<Text<'a>>) -> *const c_char {
        let parts = &mut self.scratch.parts;
        let start = parts.text.len();
        text.into().append_to(&mut parts.text);
        parts.copied_from(start)
    }

    fn build_id(&mut self, id: Option<&BuildId>) -> *const c_char {
        let parts = &mut self.scratch.parts;
        let start = parts.text.len();
        if let Some(id) = id {
            write!(parts.text, "{id}").expect("a vector takes any bytes");
        }
        parts.copied_from(start)
    }

    pub fn finish(mut self, miss: Option<&Miss>) -> *mut symidx_stack {
        let reason = self.copy(miss.map_or("", |miss| miss.reason.as_str()));
        let detail = self.copy(miss.map_or("", |miss| &miss.detail));
        let Scratch { parts, modules } = &mut self.scratch;
        let stack = parts.finish(reason, detail);
        modules.clear();
        if parts.answers.capacity().max(parts.frames.capacity()).max(parts.text.capacity()) <= MAX_KEPT {
            KEPT.try_with(|kept| kept.set(self.scratch)).ok();
        }
        stack
    }
}
