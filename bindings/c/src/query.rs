//! What C asks of a space.

use crate::boundary::{SYMIDX_INVALID_ARGUMENT, SYMIDX_UNSUPPORTED, symidx_status};
use crate::input::{kinds, read_sized_array, symidx_kind, utf8};
use std::ffi::c_char;
use std::mem::offset_of;
use symidx_symbolizer::{Origin, Query};

/// The text is a name, even one such as "add" that is also hexadecimal.
pub const SYMIDX_QUERY_NAME: u32 = 1;
/// The address is an offset into the module's ELF file.
pub const SYMIDX_QUERY_FILE_OFFSET: u32 = 2;
/// The address is an offset from the kernel's _stext.
pub const SYMIDX_QUERY_RELATIVE: u32 = 4;

/// An address or a name to look up. Since release 1.1.
#[repr(C)]
pub struct symidx_query {
    /// `sizeof(symidx_query)`.
    pub size: usize,
    /// What `symidx lookup` takes: a hexadecimal address, NAME, NAME+0xOFF or NAME+0xOFF/0xSIZE, perhaps
    /// with " [MODULE]". NULL to use `address`.
    pub text: *const c_char,
    /// The address, if there is no text.
    pub address: u64,
    /// `SYMIDX_KIND_RETURN` for a return address. Otherwise it is an instruction.
    pub kind: symidx_kind,
    /// `SYMIDX_QUERY_NAME` and the like, or'ed together.
    pub flags: u32,
    /// NULL, or the module to seek a name in, or to count an address from.
    pub module: *const c_char,
    /// NULL, or the section that the address counts from.
    pub section: *const c_char,
}

/// # Safety
/// `queries` is null, or has `count` elements of the first one's size, whose strings outlive the result.
pub(crate) unsafe fn read_queries<'a>(
    queries: *const symidx_query,
    count: usize,
) -> Result<Vec<Query<'a>>, symidx_status> {
    let read = |given: symidx_query| {
        if given.flags & !(SYMIDX_QUERY_NAME | SYMIDX_QUERY_FILE_OFFSET | SYMIDX_QUERY_RELATIVE) != 0 {
            return Err(SYMIDX_UNSUPPORTED);
        }
        // SAFETY: each is null or a C string.
        let (text, module, section) =
            unsafe { (utf8(given.text)?, utf8(given.module)?, utf8(given.section)?) };
        let mut query = if given.text.is_null() {
            Query::from(given.address)
        } else {
            Query::from(text.unwrap_or_default())
        };
        query.kind = kinds(given.kind)?.kind(0);
        query.module = module;
        query.is_name = given.flags & SYMIDX_QUERY_NAME != 0;
        query.origin = match (section, given.flags & !SYMIDX_QUERY_NAME) {
            (None, 0) => Origin::Space,
            (Some(section), 0) => Origin::Section(section),
            (None, SYMIDX_QUERY_FILE_OFFSET) => Origin::File,
            (None, SYMIDX_QUERY_RELATIVE) => Origin::Stext,
            _ => return Err(SYMIDX_INVALID_ARGUMENT),
        };
        Ok(query)
    };
    // SAFETY: as this function requires; the struct holds only integers and pointers.
    unsafe { read_sized_array(queries, count, offset_of!(symidx_query, address)) }?
        .into_iter()
        .map(read)
        .collect()
}
