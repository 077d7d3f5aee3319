//! What C gets back. A stack owns copies of its strings, so it keeps no index mapped.

use crate::release;
use std::ffi::c_char;
use std::os::unix::ffi::OsStrExt;
use std::ptr::{from_ref, null};
use symidx_symbolizer::{Answer, Miss, Module, Normalized, Reason, Stack, Text, demangle};

/// One function in the chain at an address. What is unknown is NULL or 0.
#[repr(C)]
pub struct symidx_frame {
    /// The size of this struct in the library.
    pub size: usize,
    /// The function's name. Owned by the stack.
    pub function: *const c_char,
    /// The source file. Owned by the stack.
    pub file: *const c_char,
    /// The address's line in the innermost frame; in the others, the line of the inlined call.
    pub line: u32,
    /// The column on that line, from 1.
    pub column: u32,
    /// The line on which the function is declared.
    pub start_line: u32,
    /// 0.
    pub reserved: u32,
}

/// What is at one address. What is unknown is NULL or 0.
#[repr(C)]
pub struct symidx_answer {
    /// The size of this struct in the library.
    pub size: usize,
    /// The address as it was given.
    pub address: u64,
    /// The name of the symbol that covers it. Owned by the stack.
    pub symbol: *const c_char,
    /// How far `address` is past the symbol's start. From `symidx_normalize`, the file offset.
    pub offset: u64,
    /// The path of the program or library, "vmlinux", or a kernel module's name. Owned by the stack.
    pub module: *const c_char,
    /// The module's build ID, in hexadecimal. Owned by the stack.
    pub build_id: *const c_char,
    /// Innermost first; the last is the function that was not inlined. Owned by the stack.
    pub frames: *const *const symidx_frame,
    /// How many frames there are.
    pub frame_count: usize,
    /// NULL, or why there is no answer, such as "unmapped". Later releases may add reasons.
    /// Owned by the stack.
    pub reason: *const c_char,
    /// NULL, or the reason explained for people. Owned by the stack.
    pub detail: *const c_char,
}

/// The answers for a batch of addresses. It is read-only, and needs no symbolizer.
///
/// Its strings end with NUL. They hold what the binaries held, which need not be UTF-8 or printable.
#[repr(C)]
pub struct symidx_stack {
    /// The size of this struct in the library.
    pub size: usize,
    /// One for each address, in order. Owned by the stack.
    pub answers: *const *const symidx_answer,
    /// How many answers there are.
    pub count: usize,
    /// NULL, or why the process or the kernel as a whole cannot be symbolized. Owned by the stack.
    pub reason: *const c_char,
    /// NULL, or that reason explained for people. Owned by the stack.
    pub detail: *const c_char,
}

/// Frees a stack, and all that it points to.
///
/// # Safety
/// `stack` is NULL, or came from this library and is not used again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn symidx_stack_free(stack: *mut symidx_stack) {
    // SAFETY: a stack is the first field of a boxed `Owner`, and the caller gives it up.
    unsafe { release(stack.cast::<Owner>()) }
}

#[repr(C)]
struct Owner {
    stack: symidx_stack,
    writer: Writer,
    pointers: (Vec<*const symidx_answer>, Vec<*const symidx_frame>),
}

/// Gathers a stack's parts.
#[derive(Default)]
pub(crate) struct Writer {
    demangle: bool,
    /// No chunk grows past its capacity, so a string never moves.
    chunks: Vec<Vec<u8>>,
    scratch: Vec<u8>,
    answers: Vec<symidx_answer>,
    frames: Vec<symidx_frame>,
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
    }
}

impl Writer {
    pub fn new(demangle: bool) -> Self {
        Self { demangle, ..Self::default() }
    }

    /// Copies `text`. Null if it is empty.
    fn string<'a>(&mut self, text: impl Into<Text<'a>>) -> *const c_char {
        const CHUNK_SIZE: usize = 8192;
        let text = text.into();
        if text.is_empty() {
            return null();
        }
        if self.chunks.last().is_none_or(|chunk| chunk.capacity() - chunk.len() <= text.len()) {
            self.chunks.push(Vec::with_capacity(CHUNK_SIZE.max(text.len() + 1)));
        }
        let last = self.chunks.len() - 1;
        let chunk = &mut self.chunks[last];
        let start = chunk.len();
        text.append_to(chunk);
        chunk.push(0);
        chunk.as_ptr().wrapping_add(start).cast()
    }

    fn name(&mut self, name: Option<Text<'_>>) -> *const c_char {
        let name = name.unwrap_or_default();
        if !self.demangle {
            return self.string(name);
        }
        let mut mangled = std::mem::take(&mut self.scratch);
        mangled.clear();
        name.append_to(&mut mangled);
        let copy = match str::from_utf8(&mangled) {
            Ok(mangled) => self.string(&*demangle(mangled)),
            Err(_) => self.string(name),
        };
        self.scratch = mangled;
        copy
    }

    fn answer(&mut self, answer: &Answer<'_>, (module, build_id): (*const c_char, *const c_char)) {
        let mut written = symidx_answer { module, build_id, ..blank(answer.address) };
        written.symbol = self.name(answer.symbol.map(|symbol| symbol.name));
        written.offset = answer.offset.unwrap_or(0);
        if let Some(reason) = answer.reason {
            written.reason = self.string(reason.as_str());
            written.detail =
                self.string(answer.module.and_then(Module::miss).map_or("", |miss| &miss.detail));
        }
        let first = self.frames.len();
        for frame in answer.frames() {
            let Ok(frame) = frame else {
                // Part of a chain would show an inlined call as the function itself.
                self.frames.truncate(first);
                written.reason = self.string(Reason::MissingSymbols.as_str());
                written.detail = self.string("the index is damaged");
                break;
            };
            let frame = symidx_frame {
                size: size_of::<symidx_frame>(),
                function: self.name(frame.function),
                file: self.string(frame.file.unwrap_or_default()),
                line: frame.line.unwrap_or(0),
                column: frame.column.unwrap_or(0),
                start_line: frame.start_line.unwrap_or(0),
                reserved: 0,
            };
            self.frames.push(frame);
        }
        written.frame_count = self.frames.len() - first;
        self.answers.push(written);
    }

    pub fn stack(mut self, stack: &Stack) -> *mut symidx_stack {
        let (mut last, mut strings) = (None, (null(), null()));
        for answer in stack.iter() {
            if answer.module.map(from_ref) != last {
                last = answer.module.map(from_ref);
                let id =
                    answer.module.and_then(Module::build_id).map(ToString::to_string).unwrap_or_default();
                strings = (self.string(answer.module.map_or("", Module::name)), self.string(&*id));
            }
            self.answer(&answer, strings);
        }
        self.finish(stack.unavailable())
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
                    written.module = self.string(found.path.as_os_str().as_bytes());
                    written.build_id = self.string(&*found.build_id.to_string());
                    written.offset = found.offset.0;
                }
                Err(reason) => written.reason = self.string(reason.as_str()),
            }
            self.answers.push(written);
        }
        self.finish(None)
    }

    /// The vectors have stopped growing, so pointers into them stay valid when they are moved.
    fn finish(mut self, miss: Option<&Miss>) -> *mut symidx_stack {
        let frames: Vec<_> = self.frames.iter().map(from_ref).collect();
        let mut next = frames.as_ptr();
        for answer in self.answers.iter_mut().filter(|answer| answer.frame_count > 0) {
            answer.frames = next;
            next = next.wrapping_add(answer.frame_count);
        }
        let answers: Vec<_> = self.answers.iter().map(from_ref).collect();
        let stack = symidx_stack {
            size: size_of::<symidx_stack>(),
            answers: if answers.is_empty() { null() } else { answers.as_ptr() },
            count: answers.len(),
            reason: self.string(miss.map_or("", |miss| miss.reason.as_str())),
            detail: self.string(miss.map_or("", |miss| &miss.detail)),
        };
        Box::into_raw(Box::new(Owner { stack, writer: self, pointers: (answers, frames) })).cast()
    }
}
