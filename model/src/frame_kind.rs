//! The one rule for whether an address of a stack is an instruction or a return address.
//!
//! The first is an instruction, and so is each that an interrupt, an exception or a signal stopped at. So is the
//! trampoline that a signal handler returns to, since no call stands before it. The rest follow calls.

use crate::miss::Reason;
use crate::names::{NameSource, Symbol};
use std::ops::Range;

/// What an address points at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum AddressKind {
    /// The instruction itself: a sampled or faulting instruction pointer, or a function pointer.
    Instruction,
    /// The instruction after a call. The call is looked up, one byte earlier.
    Return,
}

impl AddressKind {
    /// The address to look up.
    #[inline]
    pub fn adjust(self, address: u64) -> u64 {
        address.saturating_sub((self == Self::Return).into())
    }

    /// The address as it was given, from the one that was looked up.
    #[inline]
    pub fn restore(self, adjusted: u64) -> u64 {
        adjusted.wrapping_add((self == Self::Return).into())
    }
}

/// What the addresses of a batch are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Addresses {
    /// A stack, leaf first: an instruction pointer, then return addresses, but for those that an interrupt or a
    /// signal stopped at. It may hold perf's `PERF_CONTEXT_*` markers.
    Stack,
    /// All of one kind.
    All(AddressKind),
}

impl Addresses {
    /// The kind of the address at `position`, unless the frame before it is where an exception entered.
    #[inline]
    pub fn kind(self, position: usize) -> AddressKind {
        match self {
            Self::Stack if position == 0 => AddressKind::Instruction,
            Self::Stack => AddressKind::Return,
            Self::All(kind) => kind,
        }
    }
}

/// One of perf's `PERF_CONTEXT_*` values, which says whose addresses follow in a call chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Marker {
    /// The kernel's.
    Kernel,
    /// The process's.
    User,
    /// A cookie follows, and the process's addresses come in a later record.
    Deferred,
    /// A guest's or a hypervisor's.
    Foreign,
}

impl Marker {
    /// `None` for an address.
    #[inline]
    pub fn of(value: u64) -> Option<Self> {
        match value as i64 {
            ..-4095 | 0.. => None,
            -128 => Some(Self::Kernel),
            -512 => Some(Self::User),
            -640 => Some(Self::Deferred),
            _ => Some(Self::Foreign),
        }
    }
}

/// What a function is to the frame after it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Callee {
    /// That frame called it.
    #[default]
    Called,
    /// An interrupt or an exception entered the kernel there.
    ExceptionEntry,
    /// A signal handler returns to it.
    Trampoline,
}

impl Callee {
    /// By its name.
    pub fn named(name: &[u8]) -> Self {
        if is_exception_entry(name) {
            Self::ExceptionEntry
        } else if matches!(name, [b'_', b'_', b'r' | b'k' | b'v' | b'd', ..] | [b'r', b'u', ..])
            && is_listed(TRAMPOLINES, name)
        {
            Self::Trampoline
        } else {
            Self::Called
        }
    }
}

/// Gives each address of a batch its kind, in order.
#[derive(Clone, Copy, Debug)]
pub struct KindReader {
    kinds: Addresses,
    next: AddressKind,
    marker: Option<Marker>,
}

impl KindReader {
    /// At the first address.
    pub fn new(kinds: Addresses) -> Self {
        Self { kinds, next: kinds.kind(0), marker: None }
    }

    /// The kind of the next value, or why it is no address to look up.
    #[inline]
    pub fn read(&mut self, value: u64) -> Result<AddressKind, Reason> {
        if self.kinds != Addresses::Stack {
            return Ok(self.next);
        }
        if let Some(marker) = Marker::of(value) {
            self.marker = Some(marker);
            self.next = AddressKind::Instruction;
            return Err(Reason::ContextMarker);
        }
        match self.marker {
            Some(Marker::Deferred) => Err(Reason::ContextMarker),
            Some(Marker::Foreign) => Err(Reason::Unmapped),
            _ => Ok(std::mem::replace(&mut self.next, AddressKind::Return)),
        }
    }

    /// Says what the address that was read last is in.
    #[inline]
    pub fn follow(&mut self, callee: Callee) {
        // The kernel walks by frame pointers, which pass over the instruction that a signal stopped at.
        let is_interrupted =
            callee == Callee::ExceptionEntry || callee == Callee::Trampoline && self.marker.is_none();
        if is_interrupted && self.kinds == Addresses::Stack {
            self.next = AddressKind::Instruction;
        }
    }
}

/// Where signal handlers return to. The builder gives the first of these names to one that has none.
#[rustfmt::skip]
const TRAMPOLINES: &[&str] = &[
    // glibc, musl and bionic.
    "__restore_rt", "__restore", "__default_rt_sa_restorer", "__default_sa_restorer",
    // The vDSO.
    "__kernel_rt_sigreturn", "__kernel_sigreturn", "__kernel_sigtramp_rt64", "__vdso_rt_sigreturn",
    "runtime.sigreturn*",
];

/// Where interrupts and exceptions enter. The next frame is the instruction that they stopped at.
#[rustfmt::skip]
const ENTRIES: &[&str] = &[
    // x86: arch/x86/entry/entry_64.S and entry_32.S, and with FRED, entry_64_fred.S.
    "asm_sysvec_*", "asm_exc_*", "asm_common_interrupt", "asm_spurious_interrupt", "end_repeat_nmi",
    "asm_fred_entrypoint_*",
    // arm64: arch/arm64/kernel/entry.S. Before Linux 5.14, the short names.
    "el1h_64_sync", "el1h_64_irq", "el1h_64_fiq", "el1h_64_error", "el1_sync", "el1_error",
    // arm: arch/arm/kernel/entry-armv.S.
    "__irq_svc", "__dabt_svc", "__pabt_svc", "__und_svc", "__fiq_svc",
    // riscv: `walk_stackframe` in arch/riscv/kernel/stacktrace.c. i386 and MIPS use these names alike.
    "handle_exception", "_new_vmalloc_restore_context*", "ret_from_exception",
    // s390: `unwind_next_frame` in arch/s390/kernel/unwind_bc.c.
    "pgm_check_handler", "io_int_handler", "ext_int_handler", "mcck_int_handler",
    // MIPS: `unwind_stack_by_address` in arch/mips/kernel/process.c. LoongArch: arch/loongarch/kernel/genex.S.
    "except_vec_vi_end", "ret_from_irq", "handle_vint", "handle_ade", "handle_ale", "handle_bp", "handle_ri",
];

/// Whether `list` has `name`. In it, `*` ends a prefix.
pub fn is_listed(list: &[&str], name: &[u8]) -> bool {
    list.iter().any(|listed| match listed.strip_suffix('*') {
        Some(prefix) => name.starts_with(prefix.as_bytes()),
        None => name == listed.as_bytes(),
    })
}

/// Rules out nearly all other names by their first four bytes, since this is asked of every frame and most lines.
#[inline]
fn starts_as_entry(name: &[u8]) -> bool {
    const fn slot(start: &[u8; 4]) -> usize {
        (u32::from_le_bytes(*start).wrapping_mul(0x9e37_79b9) >> 22) as usize
    }
    static STARTS: [bool; 1 << 10] = {
        let mut starts = [false; 1 << 10];
        let mut rest = ENTRIES;
        while let [entry, more @ ..] = rest {
            let start = entry.as_bytes().first_chunk().expect("an entry has four letters");
            assert!(start[3] != b'*');
            starts[slot(start)] = true;
            rest = more;
        }
        starts
    };
    name.first_chunk().map_or(!name.is_empty(), |start| STARTS[slot(start)])
}

/// Whether the frame after this function's is the instruction that was interrupted.
pub fn is_exception_entry(name: &[u8]) -> bool {
    starts_as_entry(name) && is_listed(ENTRIES, name)
}

/// Whether a name that was cut short to `start` may have been an entry's.
pub fn may_be_exception_entry(start: &[u8]) -> bool {
    starts_as_entry(start)
        && (is_listed(ENTRIES, start) || ENTRIES.iter().any(|entry| entry.as_bytes().starts_with(start)))
}

/// Where those functions are in one module, by address. A kernel's image has entries, and few files have a trampoline.
#[derive(Debug)]
pub(crate) struct Entries(Vec<(Range<u64>, Callee)>);

impl Entries {
    pub fn of(source: &NameSource) -> Self {
        let symbols: Vec<Symbol<'_>> = match source {
            NameSource::Index(indexed) if !indexed.outline().is_relocatable() => {
                let object = indexed.outline();
                let names = if object.is_kernel() { ENTRIES } else { TRAMPOLINES };
                let starts = names.iter().map(|name| name.trim_end_matches('*').as_bytes());
                starts
                    .flat_map(|start| object.symbols_starting_with(start))
                    .flatten()
                    .map(Symbol::from)
                    .collect()
            }
            // kallsyms gives no sizes, and a JIT does.
            NameSource::Names(table) if !table.is_sized => table
                .ranges
                .iter()
                .filter(|it| starts_as_entry(it.name.as_bytes()))
                .map(|it| table.symbol(it))
                .collect(),
            _ => Vec::new(),
        };
        let entry = |symbol: &Symbol<'_>| {
            let callee = Callee::named(symbol.name.to_string().as_bytes());
            (symbol.start.0..symbol.start.0.saturating_add(symbol.extent), callee)
        };
        let mut entries: Vec<_> = symbols.iter().map(entry).filter(|(_, it)| *it != Callee::Called).collect();
        entries.sort_by_key(|(range, _)| (range.start, range.end));
        Self(entries)
    }

    #[inline]
    pub fn callee_at(&self, address: u64) -> Callee {
        match self.0[..self.0.partition_point(|(range, _)| range.start <= address)].last() {
            Some((range, callee)) if address < range.end => *callee,
            _ => Callee::Called,
        }
    }

    #[inline]
    pub fn starts_trampoline(&self, address: u64) -> bool {
        let mut trampolines = self.0.iter().take_while(|(_, callee)| *callee == Callee::Trampoline);
        trampolines.any(|(range, _)| range.start == address)
    }
}
