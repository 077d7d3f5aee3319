//! Type layouts, as `spec/types.md` describes them.
//!
//! The type objects section has a [`Span`] of types for each object.

use crate::records::{Span, TextRef};
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

/// The size of a field whose type the debug info does not define.
pub const UNKNOWN_SIZE: u64 = u64::MAX;

/// What a type is, once its typedefs are followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TypeKind {
    /// A number, enumeration, pointer or array. Only an array of structs has fields.
    Other = 0,
    /// A struct or class.
    Struct = 1,
    /// A union.
    Union = 2,
}

/// One type.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Type {
    /// The name that it was asked for by.
    pub name: TextRef,
    /// A [`TypeKind`].
    pub kind: U32,
    /// Its size in bytes.
    pub size: U64,
    /// Its fields, in declaration order.
    pub fields: Span,
}

impl Type {
    /// What it is. A kind from a later version reads as [`TypeKind::Other`].
    pub fn kind(&self) -> TypeKind {
        match self.kind.get() {
            1 => TypeKind::Struct,
            2 => TypeKind::Union,
            _ => TypeKind::Other,
        }
    }
}

/// A member of a type, or of a member.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Field {
    /// Its path, as `offsetof` takes it.
    pub name: TextRef,
    /// Its type, for people to read.
    pub type_name: TextRef,
    /// Where it starts, in bits from the start of the outermost type.
    pub bit_offset: U64,
    /// How many bytes it lies in, or [`UNKNOWN_SIZE`].
    pub size: U64,
    /// Its width if it is a bit field; otherwise 0.
    pub bit_size: U32,
}
