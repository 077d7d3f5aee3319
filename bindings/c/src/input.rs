//! What C passes in.

use crate::{SYMIDX_INVALID_ARGUMENT, SYMIDX_UNSUPPORTED, symidx_status};
use std::ffi::{CStr, OsStr, c_char};
use std::mem::{MaybeUninit, offset_of};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use symidx_symbolizer::{AddressKind, Addresses, BuildId, Config, Store};

/// What addresses point at.
pub type symidx_kind = u32;

/// An instruction pointer, then return addresses: a stack, leaf first.
pub const SYMIDX_KIND_STACK: symidx_kind = 0;
/// The instruction itself: a sampled instruction pointer, or a function pointer.
pub const SYMIDX_KIND_INSTRUCTION: symidx_kind = 1;
/// The instruction after a call. The call is looked up.
pub const SYMIDX_KIND_RETURN: symidx_kind = 2;

/// Never build or fetch on the calling thread. Until an index is ready, its addresses get what
/// the store has, or the reason "pending".
pub const SYMIDX_BACKGROUND: u64 = 1;
/// Keep names mangled.
pub const SYMIDX_NO_DEMANGLE: u64 = 2;

/// How a symbolizer works. Zero or NULL gives a field's default. The strings are copied.
#[repr(C)]
pub struct symidx_options {
    /// `sizeof(symidx_options)`.
    pub size: usize,
    /// Store folders, colon-separated; the first is written. By default, as `SYMIDX_STORE` says.
    pub store: *const c_char,
    /// Folders to search for debug info before /usr/lib/debug, colon-separated.
    pub debug_dirs: *const c_char,
    /// Where the kernel's proc and sys are; "/" by default.
    pub kernel_root: *const c_char,
    /// How many indexes stay mapped; 256 by default.
    pub max_open_indexes: usize,
    /// How many processes' mappings are remembered; 256 by default.
    pub max_processes: usize,
    /// `SYMIDX_BACKGROUND` and `SYMIDX_NO_DEMANGLE`, or'ed together.
    pub flags: u64,
}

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
    /// the others.
    pub kind: symidx_kind,
    /// Must be 0.
    pub reserved: u32,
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
unsafe fn text<'a>(text: *const c_char) -> Option<&'a OsStr> {
    // SAFETY: as this function requires.
    let bytes = (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_bytes());
    bytes.filter(|bytes| !bytes.is_empty()).map(OsStr::from_bytes)
}

/// Reads a struct of an earlier or later release. Fields that it lacks are zero.
///
/// # Safety
/// `T` starts with its size, and is valid with any bytes. `start` has as many bytes as that size says.
unsafe fn read_sized<T>(start: *const T, min_size: usize) -> Result<T, symidx_status> {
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

/// The configuration, and whether to demangle.
///
/// # Safety
/// `options` is null, or as `symidx_options` describes.
pub(crate) unsafe fn read_options(options: *const symidx_options) -> Result<(Config, bool), symidx_status> {
    let mut config = Config::default();
    if options.is_null() {
        return Ok((config, true));
    }
    // SAFETY: as this function requires; the struct holds only integers and pointers.
    let options = unsafe { read_sized(options, size_of::<usize>()) }?;
    if options.flags & !(SYMIDX_BACKGROUND | SYMIDX_NO_DEMANGLE) != 0 {
        return Err(SYMIDX_UNSUPPORTED);
    }
    // SAFETY: each is null or a C string.
    let [store, debug_dirs, kernel_root] =
        unsafe { [text(options.store), text(options.debug_dirs), text(options.kernel_root)] };
    let folders = |list: &OsStr| -> Vec<PathBuf> {
        std::env::split_paths(list).filter(|folder| !folder.as_os_str().is_empty()).collect()
    };
    if let Some(store) = store {
        config.indexer.store = Store::new(folders(store));
    }
    config.indexer.debug_dirs = debug_dirs.map(folders).unwrap_or_default();
    if let Some(root) = kernel_root {
        config.kernel_root = root.into();
    }
    if options.max_open_indexes != 0 {
        config.max_open_indexes = options.max_open_indexes;
    }
    if options.max_processes != 0 {
        config.max_processes = options.max_processes;
    }
    config.background = options.flags & SYMIDX_BACKGROUND != 0;
    Ok((config, options.flags & SYMIDX_NO_DEMANGLE == 0))
}

/// # Safety
/// `offsets` is null, or has `count` elements of the first one's size.
pub(crate) unsafe fn read_offsets(
    mut offsets: *const symidx_file_offset,
    count: usize,
) -> Result<Vec<(Option<BuildId>, u64, AddressKind)>, symidx_status> {
    if offsets.is_null() && count > 0 {
        return Err(SYMIDX_INVALID_ARGUMENT);
    }
    let mut stride = None;
    let read = |position| {
        // SAFETY: `offsets` is at an element, which holds only integers and pointers.
        let element = unsafe { read_sized(offsets, offset_of!(symidx_file_offset, kind)) }?;
        if *stride.get_or_insert(element.size) != element.size {
            return Err(SYMIDX_INVALID_ARGUMENT);
        }
        if element.reserved != 0 {
            return Err(SYMIDX_UNSUPPORTED);
        }
        offsets = offsets.wrapping_byte_add(element.size);
        // SAFETY: it is null or a C string.
        let id = unsafe { text(element.build_id) }.and_then(|hex| hex.to_str()?.parse().ok());
        Ok((id, element.offset, kinds(element.kind)?.kind(position)))
    };
    (0..count).map(read).collect()
}
