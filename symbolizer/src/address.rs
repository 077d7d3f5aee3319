//! The kinds of address that are easy to confuse.

/// An address as the ELF file has it, before loading moved it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkAddress(pub u64);

/// A position in an ELF file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileOffset(pub u64);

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
}

/// What the addresses of a batch are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Addresses {
    /// An instruction pointer, then return addresses: a stack, leaf first.
    Stack,
    /// All of one kind.
    All(AddressKind),
}

impl Addresses {
    /// The kind of the address at `position`.
    #[inline]
    pub fn kind(self, position: usize) -> AddressKind {
        match self {
            Self::Stack if position == 0 => AddressKind::Instruction,
            Self::Stack => AddressKind::Return,
            Self::All(kind) => kind,
        }
    }
}
