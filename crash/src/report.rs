//! A stack as text. Its lines are as sanitizers print them, so `symidx decode` and editors read them.

use crate::machine::{CALL_STEP, Caller, on_stack};
use crate::modules::{Module, Modules, Place};
use crate::output::{Output, Sink};
use crate::system::{KeptErrno, Map, set_blocked};
use crate::walk::{End, Frame, Walk, is_trampoline};
use arrayvec::ArrayVec;
use core::fmt::{self, Write};
use symidx_demangle::{FixedDemangler, Form};
use symidx_reader::unwind::{Registers, Stop};
use symidx_reader::{Callee, Frames, Index, Text};

/// Only what is used of it takes memory. Code that is not optimized makes copies of the large values.
pub const STACK_SIZE: usize = if cfg!(debug_assertions) { 8 << 20 } else { 2 << 20 };
const MAX_NAME_SIZE: usize = 16 << 10;
const MAX_TWINS: usize = 3;

/// Where a stack starts.
#[derive(Clone, Copy)]
#[allow(clippy::large_enum_variant, reason = "there is no heap")]
pub enum Start {
    /// Where a signal came, with the address whose use caused it.
    Signal(Registers, Option<u64>),
    Call(Caller),
}

/// Writes the stack of a call to this library, and gives its length.
pub fn of_caller(caller: Caller, sink: Sink<'_>) -> Option<usize> {
    let _errno = KeptErrno::new();
    let stack = Map::stack(STACK_SIZE)?;
    let (mut sink, mut length) = (Some(sink), None);
    // The caller may be on the stack for signals, which the next one would then take for unused.
    let blocked = set_blocked(!0);
    let mut work =
        || length = sink.take().and_then(|sink| write(&mut Output::new(sink), Start::Call(caller)));
    // SAFETY: the stack is new.
    unsafe { on_stack(stack.end(), &mut work) };
    set_blocked(blocked);
    length
}

/// It takes a stack of [`STACK_SIZE`].
#[inline(never)]
pub fn write(out: &mut Output<'_>, start: Start) -> Option<usize> {
    let (mut modules, mut walk) = (Modules::new(), Walk::default());
    match start {
        Start::Signal(registers, fault) => walk.fill(&mut modules, registers, fault),
        Start::Call(caller) => walk.fill(&mut modules, caller.registers(), None),
    }
    let mut printer = Printer { out, number: 0, demangler: &mut FixedDemangler::default() };
    for (position, frame) in walk.frames.iter().enumerate().skip(matches!(start, Start::Call(_)).into()) {
        let is_caller = |it: &&Frame| it.place.is_return_address && it.skipped == 0 && !it.is_guessed;
        let caller = walk.frames.get(position + 1).filter(is_caller).map(|it| it.place.lookup_address());
        let _ = printer.frame(frame, caller, &mut modules);
    }
    let _ = printer.skipped(walk.skipped);
    let _ = walk.end.map(|end| printer.end(end));
    printer.out.finish()
}

/// The frames at `address`, if the call at `caller` says which of several folded functions that is in.
fn twin_frames<'a>(index: &'a Index<'_>, address: u64, caller: u64) -> Option<Frames<'a>> {
    let calls = index.main_object().calls()?;
    let Callee::Own(entry, Some(twin)) = calls.callee_at(caller)? else { return None };
    (index.symbol(address).ok()??.start == entry).then(|| calls.twin_frames(twin, address))
}

struct Printer<'a, 'o> {
    out: &'a mut Output<'o>,
    number: usize,
    demangler: &'a mut FixedDemangler,
}

impl Printer<'_, '_> {
    fn line(&mut self, text: fmt::Arguments<'_>) -> fmt::Result {
        self.out.write_fmt(text)?;
        self.out.end_line();
        Ok(())
    }

    fn skipped(&mut self, count: usize) -> fmt::Result {
        self.number += count;
        if count == 0 { Ok(()) } else { self.line(format_args!("    ... {count} more frames")) }
    }

    fn end(&mut self, end: End) -> fmt::Result {
        self.out.write_str("    the stack ends early: ")?;
        match end {
            End::Overwritten(pc) => self.line(format_args!(
                "the return address {pc:#x} is in no code, so it may have been overwritten"
            )),
            End::Stopped(Stop::NotCopied(address)) => {
                self.line(format_args!("it cannot be read at {address:#x}"))
            }
            End::Stopped(Stop::NoRule) => self.line(format_args!("that code has no unwind info")),
            End::Stopped(stop) => self.line(format_args!("{stop}")),
        }
    }

    fn start(&mut self) -> fmt::Result {
        self.number += 1;
        write!(self.out, "    #{}", self.number - 1)
    }

    fn frame(&mut self, frame: &Frame, caller: Option<u64>, modules: &mut Modules) -> fmt::Result {
        self.skipped(frame.skipped)?;
        if frame.is_guessed {
            self.line(format_args!("    ... frames may be missing, since that code has no unwind info"))?;
        }
        if is_trampoline(frame.place.pc) {
            self.start()?;
            return self.line(format_args!(" <signal handler called>"));
        }
        let shown = frame.place.pc.wrapping_sub(if self.number == 0 && !frame.place.is_return_address {
            0
        } else {
            CALL_STEP
        });
        let address = frame.place.lookup_address();
        let Place::Module(module) = modules.at(address) else {
            self.start()?;
            return self.line(format_args!(" {shown:#x} (<unknown module>)"));
        };
        let (index, link) = (module.index(), address.wrapping_sub(module.loaded.bias));
        let caller =
            caller.filter(|&it| module.loaded.has_code_at(it)).map(|it| it.wrapping_sub(module.loaded.bias));
        let own = index.as_ref().zip(caller).and_then(|(index, caller)| twin_frames(index, link, caller));
        let is_picked = own.is_some();
        let calls = own.or_else(|| Some(index.as_ref()?.frames(link)));
        let mut calls = calls.into_iter().flatten().map_while(Result::ok).peekable();
        if calls.peek().is_none() {
            let mut unindexed = symidx_reader::Frame::default();
            unindexed.function =
                module.file.as_ref().and_then(|file| file.sections().function_at(link)).map(Text::from);
            return self.call(shown, &unindexed, module, |_| Ok(()));
        }
        while let Some(call) = calls.next() {
            let is_inlined = calls.peek().is_some();
            self.call(shown, &call, module, |printer| match &index {
                _ if is_inlined => printer.out.write_str(" (inlined)"),
                Some(index) if !is_picked => printer.twins(index, link, call.function),
                _ => Ok(()),
            })?;
        }
        Ok(())
    }

    fn call(
        &mut self,
        address: u64,
        call: &symidx_reader::Frame<'_>,
        module: &Module,
        remark: impl FnOnce(&mut Self) -> fmt::Result,
    ) -> fmt::Result {
        self.start()?;
        write!(self.out, " {address:#x}")?;
        if call.function.is_some() || call.file.and(call.line).is_some() {
            self.out.write_str(" in ")?;
            self.name(call.function.unwrap_or("??".into()))?;
            remark(self)?;
        }
        match (call.file, call.line, call.column) {
            (Some(file), Some(line), Some(column)) => self.line(format_args!(" {file}:{line}:{column}")),
            (Some(file), Some(line), None) => self.line(format_args!(" {file}:{line}")),
            _ => {
                write!(
                    self.out,
                    " ({}+{:#x})",
                    Text::from(module.path.bytes()),
                    address.wrapping_sub(module.loaded.bias)
                )?;
                if let id @ [_, ..] = module.loaded.build_id() {
                    self.out.write_str(" (BuildId: ")?;
                    id.iter().try_for_each(|byte| write!(self.out, "{byte:02x}"))?;
                    self.out.write_str(")")?;
                }
                self.line(format_args!(""))
            }
        }
    }

    /// The functions that the linker folded into `shown`, any of which may be the one that ran.
    fn twins(&mut self, index: &Index<'_>, link: u64, shown: Option<Text<'_>>) -> fmt::Result {
        let Some(symbol) = index.symbol(link).ok().flatten().filter(|it| it.is_folded) else { return Ok(()) };
        let others = index.main_object().twins_at(symbol.start).flatten().filter(|it| Some(it.name) != shown);
        let mut count = 0;
        for twin in others.take(MAX_TWINS + 1) {
            self.out.write_str(if count == 0 { " (folded with " } else { ", " })?;
            self.name(if count == MAX_TWINS { "others".into() } else { twin.name })?;
            count += 1;
        }
        self.out.write_str(if count == 0 { "" } else { ")" })
    }

    fn name(&mut self, name: Text<'_>) -> fmt::Result {
        let mut whole = ArrayVec::<u8, MAX_NAME_SIZE>::new();
        let fits = name.parts().all(|part| whole.try_extend_from_slice(part).is_ok());
        let text = str::from_utf8(&whole).ok().filter(|_| fits).unwrap_or_default();
        let (mangled, version) = text.split_at(text.find('@').unwrap_or(text.len()));
        if let Some(rust) =
            rustc_demangle::try_demangle(mangled).ok().filter(|_| symidx_demangle::is_rust(mangled))
        {
            return write!(self.out, "{rust:#}{version}");
        }
        match self.demangler.demangle(mangled, Form::Full) {
            Ok(spelled) => write!(self.out, "{spelled}{version}"),
            Err(_) => write!(self.out, "{name}"),
        }
    }
}
