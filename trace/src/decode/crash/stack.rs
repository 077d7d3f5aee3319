//! A report's frames as they are placed in their files, and what each then points at.

use crate::decode::kernel::{EM_X86_64, X86};
use crate::decode::resolve::Description;
use crate::decode::scan::{CrashFrame, Printer, Reading};
use crate::file_names::file_name;
use std::sync::Arc;
use symidx_model::{Callee, is_c_library, is_telling, link};
use symidx_symbolizer::{AddressKind, LinkAddress, Module, Place, Reason};

/// glibc's, of a signal's trampoline.
const TRAMPOLINE_ALIGNMENT: u64 = 16;
/// How gdb names one.
const SIGNAL_FRAME: &str = "<signal handler called>";

pub struct Entry {
    pub frame: CrashFrame,
    /// Whether its file is only assumed, so that it may lie elsewhere.
    pub is_bare: bool,
    /// Whether the C library at its path has a trampoline there. That may be another build, so `false` says nothing.
    pub seems_trampoline: bool,
    /// Whether its code shows that it is no return address.
    pub follows_no_call: bool,
    /// The bytes around it, and how many of them come before it.
    pub code: Option<(Vec<u8>, usize)>,
    /// Its link-time address in each build that fits.
    pub places: Vec<(Arc<Module>, u64)>,
    pub reason: Reason,
}

impl From<CrashFrame> for Entry {
    fn from(frame: CrashFrame) -> Self {
        Self {
            frame,
            is_bare: false,
            seems_trampoline: false,
            follows_no_call: false,
            code: None,
            places: Vec::new(),
            reason: Reason::MissingSymbols,
        }
    }
}

fn starts_trampoline(module: &Arc<Module>, link: u64) -> bool {
    Place::within(module, Ok(LinkAddress(link.wrapping_sub(1)))).as_frame(AddressKind::Return).0
        != AddressKind::Return
}

impl Entry {
    /// How far its printer has stepped back from a return address.
    pub fn step(&self, module: &Module) -> u64 {
        self.step_on(module.indexed().map_or(0, |it| it.outline().machine()))
    }

    /// The same, on the machine with this ELF number.
    pub fn step_on(&self, machine: u16) -> u64 {
        match self.frame.printer {
            Printer::Sanitizer | Printer::Android if X86.contains(&machine) => 1,
            Printer::Sanitizer | Printer::Android => 4,
            _ => 0,
        }
    }

    /// `None` if that is unknown.
    pub fn is_trampoline(&self) -> Option<bool> {
        let CrashFrame { name, file, printer, address, .. } = &self.frame;
        if self.seems_trampoline
            || name == SIGNAL_FRAME
            || Callee::named(name.as_bytes()) == Callee::Trampoline
        {
            return Some(true);
        } else if let Some((module, link)) = self.places.first() {
            return Some(
                [0, self.step(module)].iter().any(|step| starts_trampoline(module, link.wrapping_add(*step))),
            );
        }
        // Only on x86-64 is the trampoline in glibc.
        let step = self.step_on(EM_X86_64);
        let is_glibc = file.is_empty() || file_name(file).starts_with("lib");
        let is_unaligned = address.is_some_and(|it| it.wrapping_add(step) % TRAMPOLINE_ALIGNMENT != 0);
        let is_elsewhere = !self.is_bare && !is_c_library(file);
        (*printer == Printer::Debugger || is_elsewhere || is_glibc && is_unaligned).then_some(false)
    }
}

#[derive(Default)]
pub struct Stack {
    pub entries: Vec<Entry>,
    /// The address of the fault, if the report gives it apart from the frames.
    pub fault: Option<u64>,
}

/// What a frame's address was before its printer stepped back from it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pointer {
    Instruction,
    /// It was interrupted by a signal.
    Interrupted,
    Return,
    /// It is read as one, but need not follow a call.
    LikelyReturn,
    Unknown,
}

impl Stack {
    pub fn pointer(&self, position: usize) -> Pointer {
        const MAX_INLINED: usize = 64;
        let frame = &self.entries[position].frame;
        // eu-stack and Rust repeat an address for each call that is inlined there.
        let repeats = self.entries[..position].iter().rev().take(MAX_INLINED).take_while(|it| {
            frame.address.is_some()
                && it.frame.address == frame.address
                && it.frame.name != frame.name
                && it.frame.number < frame.number
        });
        let position = position - repeats.count();
        let frame = &self.entries[position].frame;
        let previous = position.checked_sub(1).map(|it| &self.entries[it]);
        let previous =
            previous.filter(|it| it.frame.number.map(|number| number.saturating_add(1)) == frame.number);
        match (frame.printer, previous.map(Entry::is_trampoline)) {
            (Printer::Fault, _) => Pointer::Instruction,
            // A summary, outside any stack.
            (Printer::Sanitizer, _) if frame.number.is_none() => Pointer::Instruction,
            (Printer::Breakpoint, _) => Pointer::LikelyReturn,
            _ if frame.number == Some(0) || frame.address.is_some() && frame.address == self.fault => {
                Pointer::Instruction
            }
            // Frame pointers lead from a trampoline past the fault, to its caller.
            _ if self.fault.is_some() && frame.number.is_none() => Pointer::LikelyReturn,
            (_, Some(Some(true))) => Pointer::Interrupted,
            (_, Some(Some(false))) => Pointer::Return,
            (Printer::Debugger, None) => Pointer::LikelyReturn,
            (_, None) if frame.number.is_none() && self.entries.len() > 1 => Pointer::Return,
            _ => Pointer::Unknown,
        }
    }

    /// Where the frame is looked up, if it is at `link`, and how.
    pub fn reading(&self, position: usize, module: &Arc<Module>, link: u64) -> (u64, Reading) {
        let entry = &self.entries[position];
        let returned_to = link.wrapping_add(entry.step(module));
        match (entry.frame.printer, self.pointer(position)) {
            _ if starts_trampoline(module, returned_to) => (returned_to, Reading::Instruction),
            (Printer::Sanitizer, Pointer::Interrupted) => (returned_to, Reading::Instruction),
            (Printer::Sanitizer | Printer::Android, _) | (_, Pointer::Instruction | Pointer::Interrupted) => {
                (link, Reading::Instruction)
            }
            (_, Pointer::Return | Pointer::LikelyReturn) => (link, Reading::Return),
            (_, Pointer::Unknown) if entry.follows_no_call => (link, Reading::Instruction),
            (_, Pointer::Unknown) => (link, Reading::Either),
        }
    }

    pub fn verdict(&self, position: usize) -> Verdict {
        let entry = &self.entries[position];
        let read =
            |(module, link): &(Arc<Module>, u64)| (module.clone(), self.reading(position, module, *link));
        const NEAR: usize = 32;
        let is_same = |&other: &usize| {
            entry.frame.address.is_some() && self.entries[other].frame.address == entry.frame.address
        };
        let next = (position + 1..self.entries.len()).take(NEAR).find(|other| !is_same(other));
        let previous = position.checked_sub(1).filter(|other| !is_same(other));
        let [inner, outer] = [previous.map(|_| position), next].map(|caller| self.call(caller?));
        let mut modules = Vec::<Arc<Module>>::new();
        if inner.is_some() || outer.is_some() {
            let near = self.entries[position.saturating_sub(NEAR)..].iter().take(2 * NEAR);
            for (module, _) in near.filter(|it| it.places.len() == 1).map(|it| &it.places[0]) {
                modules.extend(
                    Some(module.clone()).filter(|new| !modules.iter().any(|it| Arc::ptr_eq(it, new))),
                );
            }
        }
        Verdict {
            places: entry.places.iter().map(read).collect(),
            reason: entry.reason,
            calls: [inner, outer],
            modules,
        }
    }

    /// The frame before `position`, and the call at `position`, if that may say something of it.
    fn call(&self, position: usize) -> Option<Call> {
        let (callee, caller) = (&self.entries[position - 1], &self.entries[position]);
        let ([(inner, address)], [(outer, link)]) = (&callee.places[..], &caller.places[..]) else {
            return None;
        };
        let call = LinkAddress(link.wrapping_add(caller.step(outer)).wrapping_sub(1));
        let is_next = callee.frame.number.map(|it| it.saturating_add(1)) == caller.frame.number;
        let is_return = || matches!(self.pointer(position), Pointer::Return | Pointer::LikelyReturn);
        (is_next && (is_telling((outer, call)) || inner.indexed()?.is_in_part()) && is_return())
            .then_some(())?;
        let (address, reading) = self.reading(position - 1, inner, *address);
        let address = LinkAddress(address.wrapping_sub((reading == Reading::Return).into()));
        Some([(inner.clone(), address), (outer.clone(), call)])
    }
}

/// A frame, and its caller.
type Call = [(Arc<Module>, LinkAddress); 2];

/// Where one frame is.
pub struct Verdict {
    places: Vec<(Arc<Module>, (u64, Reading))>,
    /// Why it has no place.
    reason: Reason,
    /// The call that it makes, and the one that led to it.
    calls: [Option<Call>; 2],
    /// Those of the frames around it.
    modules: Vec<Arc<Module>>,
}

impl Verdict {
    pub fn describe(&self) -> Description<'_> {
        let [inner, outer] = self.calls.each_ref().map(|call| {
            let [callee, caller] = call.as_ref()?.each_ref().map(|(module, address)| (&**module, *address));
            Some(link(callee, caller, &self.modules))
        });
        let mut description = self.alone();
        if let (Ok([only]), Some(outer)) = (description.places.as_deref_mut(), outer) {
            *only = only.as_twin(outer.twin);
        }
        description.tail_calls = inner.map(|it| it.answers()).unwrap_or_default();
        description
    }

    fn alone(&self) -> Description<'_> {
        let read_as = |kind: AddressKind| {
            let answers = self.places.iter().map(|(module, (link, _))| {
                Place::within(module, Ok(LinkAddress(kind.adjust(*link)))).answer(*link, kind)
            });
            let (hits, misses): (Vec<_>, Vec<_>) = answers.partition(|answer| answer.reason.is_none());
            let reason =
                misses.first().map_or(self.places.is_empty().then_some(self.reason), |miss| miss.reason);
            Description::new(reason.map_or(Ok(hits), Err), Some(kind))
        };
        match self.places.first().map(|(_, (_, reading))| reading) {
            Some(Reading::Return) => read_as(AddressKind::Return),
            Some(Reading::Either) => match [AddressKind::Instruction, AddressKind::Return].map(read_as) {
                [own, call] if own.places.is_err() || call.places.is_err() || own.has_lines_of(&call) => own,
                [own, call] => Description::either(own, call),
            },
            _ => read_as(AddressKind::Instruction),
        }
    }
}
