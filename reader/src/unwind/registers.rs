use super::Architecture;

/// What is known of a thread's general registers, by DWARF number.
#[derive(Clone, Copy, Debug)]
pub struct Registers {
    pub(super) architecture: Architecture,
    pub(super) pc: u64,
    pub(super) address_mask: u64,
    values: [u64; 32],
    known: u32,
}

impl Registers {
    /// The registers that nearly every x86-64 rule needs.
    pub fn x86_64(rip: u64, rsp: u64, rbp: u64) -> Self {
        Self::new(Architecture::X86_64, rip, rsp, rbp)
    }

    /// The registers that nearly every aarch64 rule needs.
    pub fn aarch64(pc: u64, sp: u64, x29: u64, x30: u64) -> Self {
        Self::new(Architecture::Aarch64, pc, sp, x29).with(30, x30)
    }

    /// Only the program counter and the stack pointer.
    pub fn at(architecture: Architecture, pc: u64, sp: u64) -> Self {
        Self { architecture, pc, address_mask: 0, values: [0; 32], known: 0 }
            .with_address_bits(48)
            .with(architecture.stack_pointer(), sp)
    }

    fn new(architecture: Architecture, pc: u64, sp: u64, fp: u64) -> Self {
        Self::at(architecture, pc, sp).with(architecture.frame_pointer(), fp)
    }

    /// Adds another general register, for code such as `vfork` or `longjmp`. Numbers past 31 are ignored.
    #[must_use]
    pub fn with(mut self, register: u8, value: u64) -> Self {
        self.set(register, Some(value));
        self
    }

    /// Sets how many bits of a signed aarch64 return address are the address. The default is 48.
    #[must_use]
    pub fn with_address_bits(mut self, bits: u32) -> Self {
        self.address_mask = !u64::MAX.checked_shl(bits).unwrap_or(0);
        self
    }

    /// The machine that they are of.
    pub fn architecture(&self) -> Architecture {
        self.architecture
    }

    /// The program counter.
    pub fn program_counter(&self) -> u64 {
        self.pc
    }

    /// The stack pointer, where a copy of the stack usually starts.
    pub fn stack_pointer(&self) -> u64 {
        self.get(self.architecture.stack_pointer()).unwrap_or(0)
    }

    pub(super) fn get(&self, register: u8) -> Option<u64> {
        self.values.get(usize::from(register)).copied().filter(|_| self.known >> register & 1 != 0)
    }

    pub(super) fn set(&mut self, register: u8, value: Option<u64>) {
        if let (Some(slot), Some(value)) = (self.values.get_mut(usize::from(register)), value) {
            *slot = value;
            self.known |= 1 << register;
        }
    }

    /// The same thread at `pc`, with no register known.
    pub(super) fn moved_to(&self, pc: u64) -> Self {
        Self { pc, known: 0, ..*self }
    }
}
