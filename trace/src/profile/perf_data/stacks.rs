//! From a sample to its frames: by its call chain, by the processor's stack of calls, or by unwinding.

use super::machine::{Machine, Process};
use crate::profile::files::Files;
use crate::profile::recording::{RawFrame, Site};
use std::collections::BTreeMap;
use symidx_perf_data::{Event, Fields, Sample};
use symidx_reader::unwind::{Registers, StackCopy, Stop};
use symidx_symbolizer::process::Mapping;
use symidx_symbolizer::{AddressKind, Addresses, Miss};

/// The marks in a call chain, which say whose addresses follow.
const FIRST_MARK: u64 = -4095i64 as u64;
const KERNEL_MARK: u64 = -128i64 as u64;
const USER_MARK: u64 = -512i64 as u64;
/// The process's part comes in a later record.
const DEFERRED_MARK: u64 = -640i64 as u64;
/// `kernel.perf_event_max_stack`, unless it was changed.
const USUAL_MAX_DEPTH: usize = 127;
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
            (Some("aarch64" | "arm64"), _) | (None, 0x1_ffff_ffff | 0x4001_ffff_ffff) => Self::Aarch64,
            _ => Self::Other,
        }
    }

    fn registers(self, mask: u64, values: Fields<'_>) -> Option<Registers> {
        let mut by_number = [None; 64];
        (0..64)
            .filter(|bit| mask >> bit & 1 != 0)
            .zip(values.each_word())
            .for_each(|(bit, it)| by_number[bit] = Some(it));
        let get = |number: u32| by_number[number as usize];
        let with = |all: Registers, (dwarf, number)| get(number).map_or(all, |value| all.with(dwarf, value));
        match self {
            Self::X86_64 => {
                Some((0..).zip(X86_64_NUMBERS).fold(Registers::x86_64(get(8)?, get(7)?, get(6)?), with))
            }
            Self::Aarch64 => {
                Some((0..).zip(0..29).fold(Registers::aarch64(get(32)?, get(31)?, get(29)?, get(30)?), with))
            }
            Self::Other => None,
        }
    }
}

/// Finds the frames of one sample.
pub struct Walk<'a> {
    pub machine: &'a Machine,
    pub files: &'a Files,
    pub architecture: Architecture,
    pub event: &'a Event,
    /// They are appended here, leaf first.
    pub frames: &'a mut Vec<RawFrame>,
    pub failures: &'a mut BTreeMap<u64, Option<Miss>>,
}

/// Places a process's addresses. Most frames are in the mapping of the one before.
struct UserFrames<'a> {
    process: Option<&'a Process>,
    last: Option<&'a Mapping>,
}

impl UserFrames<'_> {
    #[inline]
    fn at(&mut self, address: u64, kind: AddressKind) -> RawFrame {
        // For a return address, it is the call that must be mapped.
        let wanted = kind.adjust(address);
        let mapping = self.last.filter(|last| last.range.contains(&wanted)).or_else(|| {
            let process = self.process?;
            self.last = process.program.mappings.at(wanted);
            self.last.or_else(|| Some(process.find(wanted)?.1))
        });
        let site = mapping.map(|it| Site::File { file: it.file.id(), offset: it.offset_of(address) });
        RawFrame::at(site.unwrap_or(Site::Nowhere), kind)
    }
}

impl Walk<'_> {
    pub fn run(&mut self, sample: &Sample<'_>) {
        let process = sample.pid.and_then(|pid| self.machine.processes.get(&pid));
        let mut user = UserFrames { process, last: None };
        let has_own_user_part =
            sample.calls.is_some() || sample.registers.is_some() && sample.stack.is_some();
        let own_mark = sample
            .is_in_kernel
            .map_or(FIRST_MARK, |is_in_kernel| if is_in_kernel { KERNEL_MARK } else { USER_MARK });
        let mut chain = sample.chain.into_iter().flat_map(Fields::each_word).peekable();
        let lone = sample.ip.filter(|_| chain.peek().is_none());
        let mut mark = own_mark;
        let mut depth = 0;
        let mut total = 0;
        let mut user_ip = None;
        for address in chain.chain(lone) {
            if address >= FIRST_MARK {
                mark = address;
                depth = 0;
                continue;
            }
            match mark {
                KERNEL_MARK => {
                    self.frames.push(self.machine.kernel_frame(address, Addresses::Stack.kind(depth)))
                }
                USER_MARK if has_own_user_part => _ = user_ip.get_or_insert(address),
                // A walk by frame pointers often ends with this.
                USER_MARK if address == 0 && depth > 0 => {}
                USER_MARK => self.frames.push(user.at(address, Addresses::Stack.kind(depth))),
                DEFERRED_MARK => return self.frames.push(RawFrame::LOST),
                _ => self.frames.push(RawFrame::at(Site::Nowhere, AddressKind::Instruction)),
            }
            depth += 1;
            total += 1;
        }

        let is_whole = match (sample.calls, sample.registers.zip(sample.stack)) {
            (Some(calls), _) => {
                // A call's source is the call itself. The latest call's target is in the function that is running.
                let sources = calls.each_word().step_by(3);
                let addresses = user_ip.or_else(|| calls.each_word().nth(1)).into_iter().chain(sources);
                self.frames.extend(addresses.map(|address| user.at(address, AddressKind::Instruction)));
                // The smallest of these stacks has 16 entries, and the largest 32.
                !matches!(calls.each_word().count() / 3, 16 | 32)
            }
            (_, Some(((is_64, values), stack))) => {
                match self.architecture.registers(self.event.register_mask, values) {
                    Some(registers) if is_64 => self.unwind(sample.pid, process, registers, stack),
                    _ => {
                        self.frames.extend(user_ip.map(|address| user.at(address, AddressKind::Instruction)));
                        false
                    }
                }
            }
            // A raised limit is not recorded, so a longer chain is whole.
            _ => total != if self.event.max_depth == 0 { USUAL_MAX_DEPTH } else { self.event.max_depth },
        };
        self.frames.extend((!is_whole).then_some(RawFrame::LOST));
    }

    /// Returns whether it reached the outermost frame.
    fn unwind(
        &mut self,
        pid: Option<u32>,
        process: Option<&Process>,
        registers: Registers,
        bytes: &[u8],
    ) -> bool {
        let Some((program, _)) = process.and_then(|process| process.find(registers.program_counter())) else {
            self.frames.push(RawFrame::at(Site::Nowhere, AddressKind::Instruction));
            return false;
        };
        let space = program.space.get_or_init(|| self.files.open(pid, program.mappings.clone()));
        let stack = StackCopy { address: registers.stack_pointer(), bytes };
        let mut user = UserFrames { process, last: None };
        let mut last = 0;
        for (depth, frame) in space.unwind(registers, |address| stack.word(address)).enumerate() {
            match frame {
                Ok(frame) if depth < stack.max_frames() + 2 => {
                    let kind =
                        if frame.is_return_address { AddressKind::Return } else { AddressKind::Instruction };
                    self.frames.push(user.at(frame.pc, kind));
                    last = frame.lookup_address();
                }
                stop => {
                    if let Some(mapping) = program.mappings.at(last).filter(|_| stop == Err(Stop::NoRule)) {
                        self.failures
                            .entry(mapping.file.id())
                            .or_insert_with(|| space.why_no_unwind_rows(last));
                    }
                    return false;
                }
            }
        }
        true
    }
}
