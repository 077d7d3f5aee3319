//! What C passes in.

use crate::boundary::{SYMIDX_INVALID_ARGUMENT, SYMIDX_UNSUPPORTED, symidx_status};
use std::ffi::{CStr, OsStr, c_char};
use std::mem::{MaybeUninit, offset_of};
use std::os::unix::ffi::OsStrExt;
use symidx_symbolizer::{AddressKind, Addresses, FileOffset, LinkAddress, Normalized, Reason};

/// What addresses point at.
pub type symidx_kind = u32;

/// An instruction pointer, then return addresses: a stack, leaf first.
pub const SYMIDX_KIND_STACK: symidx_kind = 0;
/// The instruction itself: a sampled instruction pointer, or a function pointer.
pub const SYMIDX_KIND_INSTRUCTION: symidx_kind = 1;
/// The instruction after a call. The call is looked up.
pub const SYMIDX_KIND_RETURN: symidx_kind = 2;

/// An address as any machine can symbolize it.
#[repr(C)]
pub struct symidx_file_offset {
    /// `sizeof(symidx_file_offset)`.
    pub size: usize,
    /// In hexadecimal. If it is NULL or invalid, the answer's reason is "no_build_id".
    pub build_id: *const c_char,
    /// The position in that build's file.
    pub offset: u64,
    /// `SYMIDX_KIND_STACK` means an instruction in the first element, and a return address in
    /// the others. In the first element, it also says that the batch is one stack, whose callers pick twins and show tail calls.
    pub kind: symidx_kind,
    /// Must be 0.
    pub reserved: u32,
    /// 0, or the `link_address` from `symidx_normalize`. With it, an index that was made of a debug file alone
    /// will do. Since release 1.1.
    pub link_address: u64,
    /// NULL, or the `origin` from `symidx_normalize_kernel`. Since release 2.0.
    pub origin: *const c_char,
}

pub(crate) fn kinds(kind: symidx_kind) -> Result<Addresses, symidx_status> {
    match kind {
        SYMIDX_KIND_STACK => Ok(Addresses::Stack),
        SYMIDX_KIND_INSTRUCTION => Ok(Addresses::All(AddressKind::Instruction)),
        SYMIDX_KIND_RETURN => Ok(Addresses::All(AddressKind::Return)),
        _ => Err(SYMIDX_INVALID_ARGUMENT),
    }
}

/// # Safety
/// `start` is null, or has `count` elements that outlive the slice.
pub(crate) unsafe fn slice<'a, T>(start: *const T, count: usize) -> Result<&'a [T], symidx_status> {
    if count == 0 {
        return Ok(&[]);
    }
    if start.is_null() || !start.is_aligned() || count > isize::MAX as usize / size_of::<T>() {
        return Err(SYMIDX_INVALID_ARGUMENT);
    }
    // SAFETY: as this function requires, and as just checked.
    Ok(unsafe { std::slice::from_raw_parts(start, count) })
}

/// # Safety
/// `text` is null, or a C string that outlives the result.
pub(crate) unsafe fn text<'a>(text: *const c_char) -> Option<&'a OsStr> {
    // SAFETY: as this function requires.
    let bytes = (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_bytes());
    bytes.filter(|bytes| !bytes.is_empty()).map(OsStr::from_bytes)
}

/// # Safety
/// As for [`text`].
pub(crate) unsafe fn utf8<'a>(given: *const c_char) -> Result<Option<&'a str>, symidx_status> {
    // SAFETY: as this function requires.
    unsafe { text(given) }.map(|text| text.to_str().ok_or(SYMIDX_INVALID_ARGUMENT)).transpose()
}

/// Reads a struct of an earlier or later release. Fields that it lacks are zero.
///
/// # Safety
/// `T` starts with its size, and is valid with any bytes. `start` has as many bytes as that size says.
pub(crate) unsafe fn read_sized<T>(start: *const T, min_size: usize) -> Result<T, symidx_status> {
    // A size beyond this was never set.
    const MAX_SIZE: usize = 4096;
    // SAFETY: the struct starts with its size.
    let size = unsafe { start.cast::<usize>().read_unaligned() };
    if !(min_size..=MAX_SIZE).contains(&size) || !size.is_multiple_of(size_of::<usize>()) {
        return Err(SYMIDX_INVALID_ARGUMENT);
    }
    let (known, mut value) = (size.min(size_of::<T>()), MaybeUninit::<T>::zeroed());
    // SAFETY: `start` has `size` bytes, `value` has at least `known`, and any bytes are a valid `T`.
    unsafe {
        if slice(start.cast::<u8>().add(known), size - known)?.iter().any(|&byte| byte != 0) {
            return Err(SYMIDX_UNSUPPORTED);
        }
        start.cast::<u8>().copy_to_nonoverlapping(value.as_mut_ptr().cast(), known);
        Ok(value.assume_init())
    }
}

/// # Safety
/// `start` is null, or has `count` elements of the first one's size, each as [`read_sized`] requires.
pub(crate) unsafe fn read_sized_array<T>(
    start: *const T,
    count: usize,
    min_size: usize,
) -> Result<Vec<T>, symidx_status> {
    if count == 0 {
        return Ok(Vec::new());
    } else if start.is_null() {
        return Err(SYMIDX_INVALID_ARGUMENT);
    }
    // SAFETY: each element starts with its size, and none is sought until the one before has been read.
    let read = |position: usize| unsafe {
        let stride = start.cast::<usize>().read_unaligned();
        let element = start.wrapping_byte_add(position * stride);
        if element.cast::<usize>().read_unaligned() != stride {
            return Err(SYMIDX_INVALID_ARGUMENT);
        }
        read_sized(element, min_size)
    };
    (0..count).map(read).collect()
}

/// Each address, and its offset, which is answered with even if it has no build ID.
type Offsets = Vec<(Result<Normalized, Reason>, u64)>;

/// # Safety
/// `offsets` is null, or has `count` elements of the first one's size.
pub(crate) unsafe fn read_offsets(
    offsets: *const symidx_file_offset,
    count: usize,
) -> Result<Offsets, symidx_status> {
    let read = |(position, element): (usize, symidx_file_offset)| {
        if element.reserved != 0 {
            return Err(SYMIDX_UNSUPPORTED);
        }
        // SAFETY: it is null or a C string.
        let id = unsafe { text(element.build_id) }.and_then(|hex| hex.to_str()?.parse().ok());
        let (offset, kind) = (FileOffset(element.offset), kinds(element.kind)?.kind(position));
        let link = (element.link_address != 0).then_some(LinkAddress(element.link_address));
        // SAFETY: likewise.
        let origin = unsafe { text(element.origin) }.unwrap_or_default().to_string_lossy();
        Ok((
            id.map(|id| Normalized::new(id, offset, link, kind).with_origin(&origin))
                .ok_or(Reason::NoBuildId),
            element.offset,
        ))
    };
    // SAFETY: as this function requires; the struct holds only integers and pointers.
    let elements = unsafe { read_sized_array(offsets, count, offset_of!(symidx_file_offset, kind)) }?;
    elements.into_iter().enumerate().map(read).collect()
}

/// `None` for the zero that stands for a default.
pub(crate) fn given<T: Default + PartialEq>(number: T) -> Option<T> {
    (number != T::default()).then_some(number)
}
