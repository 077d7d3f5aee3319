//! How C opens a target, and saves a kernel's layout for that.

use crate::boundary::{
    Failure, SYMIDX_INVALID_ARGUMENT, SYMIDX_UNSUPPORTED, deliver_or_explain, symidx_status,
};
use crate::input::{read_sized, slice, text};
use crate::space::symidx_space;
use crate::symbolizer::symidx_symbolizer;
use ::symidx_symbolizer::kernel::Layout;
use ::symidx_symbolizer::{OpenOptions, Target};
use std::ffi::{CString, c_char};
use std::path::{Path, PathBuf};

/// Answer for the moment `time_ns`, and not for the layout's end.
pub const SYMIDX_OPEN_AT_TIME: u64 = 1;

/// How to open a target. Zero or NULL gives a field's default. Since release 1.1.
///
/// With any of the three kinds of layout, the target is a kernel and its addresses are run-time ones.
/// Where they disagree, the later wins.
#[repr(C)]
pub struct symidx_open_options {
    /// `sizeof(symidx_open_options)`.
    pub size: usize,
    /// `SYMIDX_OPEN_AT_TIME`, or 0.
    pub flags: u64,
    /// Each is the path of a snapshot, a log, kallsyms, a crash dump, a trace.dat or a perf.data, or "SYMBOL=ADDRESS".
    pub layouts: *const *const c_char,
    /// How many of those there are.
    pub layout_count: usize,
    /// The bytes of a snapshot, in either form.
    pub snapshot: *const u8,
    /// How many those are.
    pub snapshot_size: usize,
    /// The text of a log, of kallsyms or of VMCOREINFO.
    pub layout_text: *const c_char,
    /// A moment on the layout's clock.
    pub time_ns: u64,
    /// The separate debug file of a target that is an ELF file.
    pub debug_file: *const c_char,
    /// That file's package of split DWARF, if it is not NAME.dwp beside the file.
    pub dwp: *const c_char,
}

/// # Safety
/// `name` is null or a C string.
pub(crate) unsafe fn read_target(name: *const c_char) -> Result<Target, Failure> {
    // SAFETY: as this function requires.
    let name = unsafe { text(name) }.ok_or(SYMIDX_INVALID_ARGUMENT)?;
    Target::parse(name).map_err(|why| Failure::because(format_args!("{}: {why}", name.display())))
}

/// # Safety
/// `given` is null, or as `symidx_open_options` describes.
pub(crate) unsafe fn read_open_options(given: *const symidx_open_options) -> Result<OpenOptions, Failure> {
    let mut options = OpenOptions::default();
    if given.is_null() {
        return Ok(options);
    }
    // SAFETY: as this function requires; the struct holds only integers and pointers.
    unsafe {
        let given = read_sized(given, size_of::<usize>())?;
        if given.flags & !SYMIDX_OPEN_AT_TIME != 0 {
            return Err(SYMIDX_UNSUPPORTED.into());
        }
        [options.debug_file, options.dwp] =
            [given.debug_file, given.dwp].map(|path| text(path).map(PathBuf::from));
        options.time = (given.flags & SYMIDX_OPEN_AT_TIME != 0).then_some(given.time_ns);
        for &source in slice(given.layouts, given.layout_count)? {
            let source = Path::new(text(source).ok_or(SYMIDX_INVALID_ARGUMENT)?);
            let read = options.layout.get_or_insert_default().read_source(source);
            read.map_err(|miss| Failure::because(format_args!("{}: {miss}", source.display())))?;
        }
        if given.snapshot_size > 0 {
            let snapshot = Layout::from_snapshot(slice(given.snapshot, given.snapshot_size)?);
            options.layout.get_or_insert_default().merge(snapshot.map_err(Failure::because)?);
        }
        if let Some(text) = text(given.layout_text) {
            options
                .layout
                .get_or_insert_default()
                .read_text(&text.to_string_lossy())
                .map_err(Failure::because)?;
        }
    }
    Ok(options)
}

/// Opens what the command takes as a target: the path of an index, a bundle or an ELF file, or "build-id:HEX",
/// "pid:N" or "kernel". Free the space with `symidx_space_free`. Since release 1.1.
///
/// A process that cannot be read and a build that nobody has open all the same, and their answers give the reason.
///
/// # Safety
/// `options` is NULL for the defaults, or has as many bytes as its `size` says. `error` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn symidx_open(
    symbolizer: *const symidx_symbolizer,
    target: *const c_char,
    options: *const symidx_open_options,
    out: *mut *mut symidx_space,
    error: *mut *mut c_char,
) -> symidx_status {
    // SAFETY: the caller vouches for the pointers.
    unsafe {
        deliver_or_explain(out, error, || {
            let (symbolizer, target) =
                (symbolizer.as_ref().ok_or(SYMIDX_INVALID_ARGUMENT)?, read_target(target)?);
            let space =
                symbolizer.inner.open(&target, &read_open_options(options)?).map_err(Failure::because)?;
            Ok(Box::into_raw(Box::new(symidx_space::new(space, symbolizer.names))))
        })
    }
}

/// Records where the running kernel and its modules are loaded, as the JSON of `symidx snapshot`. It reveals
/// the KASLR slide. Free it with `symidx_string_free`. Since release 1.1.
///
/// # Safety
/// The pointers are valid. `error` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn symidx_snapshot(
    symbolizer: *const symidx_symbolizer,
    out: *mut *mut c_char,
    error: *mut *mut c_char,
) -> symidx_status {
    // SAFETY: the caller vouches for the pointers.
    unsafe {
        deliver_or_explain(out, error, || {
            let symbolizer = symbolizer.as_ref().ok_or(SYMIDX_INVALID_ARGUMENT)?;
            let (root, store) = &*symbolizer.sources;
            let mut layout = Layout::running(root).map_err(Failure::because)?;
            layout.drop_indexed_names(store);
            Ok(CString::new(layout.to_json().map_err(Failure::because)?)
                .map_err(Failure::because)?
                .into_raw())
        })
    }
}
