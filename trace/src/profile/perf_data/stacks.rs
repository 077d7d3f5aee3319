//! From a sample to its frames: by its call chain, by the processor's stack of calls, or by unwinding.

use super::machine::{Machine, Process, Program};
use super::recent::RecentFrames;
use crate::profile::files::Files;
use crate::profile::frame::{RawFrame, Site};
use crate::profile::recording::Recording;
use symidx_perf_data::{Event, Fields, Sample};
use symidx_reader::unwind::{Registers, StackCopy, Stop};
use symidx_symbolizer::{AddressKind, Addresses, Space};

/// The marks in a call chain, which say whose addresses follow.
const FIRST_MARK: u64 = -4095i64 as u64;
const KERNEL_MARK: u64 = -128i64 as u64;
const USER_MARK: u64 = -512i64 as u64;
/// The process's part comes in a later record.
const DEFERRED_MARK: u64 = -640i64 as u64;
/// `kernel.perf_event_max_stack`, unless it was changed.
const USUAL_MAX_DEPTH: usize = 127;
/// perf's number for aarch64's x30.
const LINK_REGISTER: u32 = 30;
/// For each DWARF number, perf's for that register of x86-64.
const X86_64_NUMBERS: [u32; 16] = [0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Architecture {
    X86_64,
    Aarch64,
    Other,
}

impl Architecture {
    /// Without a name, it goes by which registers perf asked for.
    pub fn of(name: Option<&str>, register_mask: u64) -> Self {
        match (name, register_mask) {
            (Some("x86_64"), _) | (None, 0xff_0fff | 0xff_01ff) => Self::X86_64,
            (Some("aarch64" | "arm64"), _) | (None, 0x4000_0000 | 0x1_ffff_ffff | 0x4001_ffff_ffff) => {
                Self::Aarch64
            }
            _ => Self::Other,
        }
    }

    fn registers(self, mask: u64, values: Fields<'_>) -> Option<Registers> {
        let get = |number| register(mask, values, number);
        let with = |all: Registers, (dwarf, number)| get(number).map_or(all, |value| all.with(dwarf, value));
        match self {
            Self::X86_64 => {
                Some((0..).zip(X86_64_NUMBERS).fold(Registers::x86_64(get(8)?, get(7)?, get(6)?), with))
            }
            Self::Aarch64 => {
                let first = Registers::aarch64(get(32)?, get(31)?, get(29)?, get(LINK_REGISTER)?);
                Some((0..).zip(0..29).fold(first, with))
            }
            Self::Other => None,
        }
    }
}

/// `values` has one for each bit of `mask`.
fn register(mask: u64, values: Fields<'_>, number: u32) -> Option<u64> {
    let position = (mask & ((1 << number) - 1)).count_ones();
    values.word_at(position as usize).filter(|_| mask >> number & 1 != 0)
}

/// Finds the frames of one sample.
pub struct Walk<'a> {
    machine: &'a Machine,
    files: &'a Files,
    pid: Option<u32>,
    process: Option<&'a Process>,
    /// Their numbers are appended here, leaf first.
    frames: &'a mut Vec<u32>,
    recent: &'a mut RecentFrames,
    recording: &'a mut Recording,
}

impl<'a> Walk<'a> {
    pub fn new(
        machine: &'a Machine,
        files: &'a Files,
        pid: Option<u32>,
        frames: &'a mut Vec<u32>,
        recent: &'a mut RecentFrames,
        recording: &'a mut Recording,
    ) -> Self {
        let process = pid.and_then(|pid| machine.processes.get(&pid));
        Self { machine, files, pid, process, frames, recent, recording }
    }

    #[inline]
    fn push(&mut self, address: u64, kind: AddressKind) {
        let Some(process) = self.process else { return self.push_frame(RawFrame::at(Site::Nowhere, kind)) };
        let number = || {
            // For a return address, it is the call that must be mapped.
            let mapping = process.mapping_at(kind.adjust(address));
            let site = mapping.map(|it| Site::File { file: it.file.id(), offset: it.offset_of(address) });
            self.recording.number(RawFrame::at(site.unwrap_or(Site::Nowhere), kind))
        };
        self.frames.push(self.recent.get_or(process.era, address, kind, number));
    }

    #[inline]
    fn push_in_kernel(&mut self, address: u64, kind: AddressKind) {
        let number = || self.recording.number(self.machine.kernel_frame(address, kind));
        self.frames.push(self.recent.get_or(self.machine.kernel_era, address, kind, number));
    }

    fn push_frame(&mut self, frame: RawFrame) {
        self.frames.push(self.recording.number(frame));
    }

    #[inline]
    fn push_from_chain(&mut self, address: u64, depth: usize) {
        // A walk by frame pointers often ends with a 0.
        if address != 0 || depth == 0 {
            self.push(address, Addresses::Stack.kind(depth));
        }
    }

    /// The process's part of a chain, which has come on its own.
    pub fn deferred(&mut self, chain: Fields<'_>) {
        let addresses = chain.each_word().filter(|&address| address < FIRST_MARK);
        addresses.enumerate().for_each(|(depth, address)| self.push_from_chain(address, depth));
    }

    /// Returns the cookie of the chain that is to follow, if one is.
    pub fn run(&mut self, sample: &Sample<'_>, event: &Event, architecture: Architecture) -> Option<u64> {
        let has_own_user_part =
            sample.calls.is_some() || sample.registers.is_some() && sample.stack.is_some();
        let own_mark = sample
            .is_in_kernel
            .map_or(FIRST_MARK, |is_in_kernel| if is_in_kernel { KERNEL_MARK } else { USER_MARK });
        let link = sample.registers.filter(|&(is_64, _)| is_64 && architecture == Architecture::Aarch64);
        let link = link.and_then(|(_, values)| register(event.register_mask, values, LINK_REGISTER));
        let mut chain = sample.chain.into_iter().flat_map(Fields::each_word).peekable();
        let lone = sample.ip.filter(|_| chain.peek().is_none());
        let mut chain = chain.chain(lone).peekable();
        let mut mark = own_mark;
        let mut depth = 0;
        let mut total = 0;
        let mut user_ip = None;
        while let Some(address) = chain.next() {
            if address >= FIRST_MARK {
                mark = address;
                depth = 0;
                continue;
            }
            match mark {
                KERNEL_MARK => self.push_in_kernel(address, Addresses::Stack.kind(depth)),
                USER_MARK if has_own_user_part => _ = user_ip.get_or_insert(address),
                USER_MARK => {
                    self.push_from_chain(address, depth);
                    let caller = link
                        .filter(|_| depth == 0 && lone.is_none())
                        .and_then(|it| self.leaf_s_caller(address, it));
                    if let Some(caller) = caller.filter(|it| chain.peek() != Some(it)) {
                        self.push(caller, AddressKind::Return);
                    }
                }
                DEFERRED_MARK => return Some(address),
                _ => self.push_frame(RawFrame::NOWHERE),
            }
            depth += 1;
            total += 1;
        }

        let is_whole = match (sample.calls, sample.registers.zip(sample.stack)) {
            (Some(calls), _) => {
                // A call's source is the call itself. The latest call's target is in the function that is running.
                let sources = calls.each_word().step_by(3);
                let addresses = user_ip.or_else(|| calls.each_word().nth(1)).into_iter().chain(sources);
                addresses.for_each(|address| self.push(address, AddressKind::Instruction));
                // The smallest of these stacks has 16 entries, and the largest 32.
                !matches!(calls.each_word().count() / 3, 16 | 32)
            }
            (_, Some(((is_64, values), stack))) => {
                match architecture.registers(event.register_mask, values) {
                    Some(registers) if is_64 => self.unwind(registers, stack),
                    _ => {
                        if let Some(address) = user_ip {
                            self.push(address, AddressKind::Instruction);
                        }
                        false
                    }
                }
            }
            // A raised limit is not recorded, so a longer chain is whole.
            _ => total != if event.max_depth == 0 { USUAL_MAX_DEPTH } else { event.max_depth },
        };
        if !is_whole {
            self.push_frame(RawFrame::LOST);
        }
        None
    }

    fn program_at(&self, address: u64) -> Option<(&'a Program, &'a Space)> {
        let (program, _) = self.process?.find(address)?;
        Some((program, program.space.get_or_init(|| self.files.open(self.pid, program.mappings.clone()))))
    }

    /// On aarch64, a function that has no frame record yet has its return address in the link register alone.
    fn leaf_s_caller(&mut self, pc: u64, link: u64) -> Option<u64> {
        let (program, space) = self.program_at(pc)?;
        // With no stack to read, only such a rule leads on.
        match space.unwind(Registers::aarch64(pc, 0, 0, link), |_| None).nth(1)? {
            Ok(caller) => Some(caller.pc).filter(|_| caller.is_return_address),
            Err(Stop::NoRule) => {
                self.note_failure(program, space, pc);
                None
            }
            Err(_) => None,
        }
    }

    fn note_failure(&mut self, program: &Program, space: &Space, address: u64) {
        if let Some(mapping) = program.mappings.at(address) {
            self.recording
                .unwinding_failures
                .entry(mapping.file.id())
                .or_insert_with(|| space.why_no_unwind_rows(address));
        }
    }

    /// Returns whether it reached the outermost frame.
    fn unwind(&mut self, registers: Registers, bytes: &[u8]) -> bool {
        let Some((program, space)) = self.program_at(registers.program_counter()) else {
            self.push_frame(RawFrame::NOWHERE);
            return false;
        };
        let stack = StackCopy { address: registers.stack_pointer(), bytes };
        let mut without_row = Vec::new();
        let jit_rule = |address| {
            without_row.push(address);
            program.jit.unwind_rule(address)
        };
        let mut frames = space.unwind_copy(registers, stack, jit_rule);
        let is_whole = frames.by_ref().all(|frame| {
            let Ok(frame) = frame else { return false };
            let kind = if frame.is_return_address { AddressKind::Return } else { AddressKind::Instruction };
            // What is in no mapping is no return address.
            self.push(frame.pc, kind);
            self.frames.pop_if(|last| self.recording.frames[*last as usize].site == Site::Nowhere).is_none()
        });
        drop(frames);
        without_row.into_iter().for_each(|address| self.note_failure(program, space, address));
        is_whole
    }
}
