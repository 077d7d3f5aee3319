//! Indexes one ELF file.

use super::object;
use super::threads;
use crate::encode::Encoder;
use crate::error::{At, Cause, Error};
use crate::input::Input;
use crate::locate::DebugFiles;
use crate::model::{Object, WalkerData};
use crate::options::{Options, Progress};
use crate::read::elf::{header, kernel};
use crate::read::{types, unwind};
use crate::warning::Built;
use crate::warning::{WarningKind, Warnings};
use std::path::Path;

/// Indexes an ELF file with whatever debug info can be found.
pub fn build(input: &Input, options: &Options<'_>) -> Result<Built, Error> {
    build_with(input, options, |files, warnings| match object::read(files, options, warnings) {
        // A stripped static program keeps its `.eh_frame`.
        Err(Error { cause: cause @ Cause::NoSymbols(_), .. })
            if options.unwind || !options.types.is_empty() =>
        {
            warnings.add(WarningKind::NoDebugInfo, cause);
            Ok(header::read(&files.main, &files.main))
        }
        object => object,
    })
}

/// As [`build`], with only the unwind rows and types that `options` asks for: no symbols or lines.
pub fn build_walker_data(input: &Input, options: &Options<'_>) -> Result<Built, Error> {
    build_with(input, options, |files, _| Ok(header::read(&files.main, &files.main)))
}

/// As [`build`], with only the symbols: no line is read.
pub fn build_symbols(input: &Input, options: &Options<'_>) -> Result<Built, Error> {
    build(input, &Options { symbols_only: true, ..options.clone() })
}

/// As [`build`], but that only a Go program's own table gives lines.
pub fn build_without_dwarf(input: &Input, options: &Options<'_>) -> Result<Built, Error> {
    build(input, &Options { skips_dwarf: true, ..options.clone() })
}

fn build_with(
    input: &Input,
    options: &Options<'_>,
    read_object: impl FnOnce(&DebugFiles<'_>, &mut Warnings<'_>) -> Result<Object, Error> + Send,
) -> Result<Built, Error> {
    threads::run(options.threads, || read_and_encode(input, options, read_object))
}

fn read_and_encode(
    input: &Input,
    options: &Options<'_>,
    read_object: impl FnOnce(&DebugFiles<'_>, &mut Warnings<'_>) -> Result<Object, Error>,
) -> Result<Built, Error> {
    let mut warnings = Warnings::new(input.path(), options);
    let (walker_data, mut object) = DebugFiles::with(input, options, |files| {
        // Types come first, so that a misspelt one costs no build.
        Ok((read_walker_data(files, options, &mut warnings)?, read_object(files, &mut warnings)?))
    })?;
    if options.no_name && object.kernel_release.is_empty() {
        object.name.clear();
    }
    options.report(Progress::Stage { name: "encoding", steps: 0 });
    let encoder = Encoder::new(options).assuming(assumed_release(&object, input.path(), options)?);
    let bytes = encoder.finish_with(object, &walker_data).at(input.path())?;
    Ok(Built { bytes, warnings: warnings.into_list() })
}

/// The release to record for a kernel or a module that does not state its own.
pub(super) fn assumed_release<'a>(
    object: &Object,
    path: &'a Path,
    options: &'a Options<'_>,
) -> Result<Option<&'a str>, Error> {
    let given = options.release.as_deref();
    let stated = [&object.kernel_release, &object.module_release].into_iter().find(|it| !it.is_empty());
    match stated.zip(given).filter(|(stated, given)| *stated != given.as_bytes()) {
        Some((stated, given)) => {
            let stated = String::from_utf8_lossy(stated);
            Err(Cause::Mismatch(format!("it is of kernel {stated}, not {given}")).at(path))
        }
        None => Ok(given.or_else(|| kernel::release_in_path(path))),
    }
}

/// Reads unwind rows and type layouts, as far as `options` asks for them.
fn read_walker_data(
    files: &DebugFiles<'_>,
    options: &Options<'_>,
    warnings: &mut Warnings<'_>,
) -> Result<WalkerData, Error> {
    let mut data = WalkerData::default();
    if options.unwind {
        options.report(Progress::Stage { name: "reading unwind info", steps: 0 });
        data.unwind = unwind::read(&files.main, files.debug(), warnings)?;
    }
    if !options.types.is_empty() {
        data.types = types::read(files, options, warnings)?;
    }
    Ok(data)
}
