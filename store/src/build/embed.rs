//! Gives a program or a library its own index, and takes that out again where the debug info is gone.

use crate::disk::{Store, as_added, merged, open_embedded};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use symidx_base::output::{Format, Output, Readers, is_same_file, starts_with};
use symidx_base::{Warning, WarningKind};
use symidx_builder::{Available, Built, Cause, DebugInfo, Error, Host, Identity, Input, Options};
use symidx_format::unwind::Architecture;
use symidx_model::{BuildId, ElfBytes, ElfFile, ElfImage, Indexed};
use symidx_reader::Text;

/// A gap of less is no more than a linker leaves.
const NOTABLE_GAP: u64 = 64 << 10;

/// Puts the index of the ELF file at `path` into that file, or into a copy at `output`. Returns the warnings.
///
/// If it `strips`, the debug info and the symbol table are dropped. For a file that has lost its debug info, it keeps the
/// index that the file has, or takes the one in `store`.
pub fn embed(
    path: &Path,
    output: Option<PathBuf>,
    strips: bool,
    store: &Store,
    options: &Options<'_>,
) -> Result<Vec<Warning>, Error> {
    let input = Input::open(path)?;
    let host = Host::new(&input, strips)?;
    if !starts_with(path, b"\x7fELF") {
        return Err(Cause::Refused("it is compressed; expand it first").at(path));
    }
    let file = fs::metadata(path).map_err(|error| Cause::Io(error).at(path))?;
    // Another hard link to it is another place, which keeps the old contents.
    let is_input = |output: &PathBuf| output.canonicalize().ok() == path.canonicalize().ok();
    let copy = output.filter(|output| !is_input(output));
    let (output, readers) = match &copy {
        Some(copy) => {
            let is_link = fs::metadata(copy).is_ok_and(|it| is_same_file(&it, &file));
            let format = Format::Program(if is_link { |_| true } else { carries_index });
            (Output::new(copy, format, options.debug_file.as_deref())?, Readers::OfProgram(file.mode()))
        }
        None => (Output::new(path, Format::Program(|_| true), None::<&Path>)?, Readers::Unchanged),
    };

    let mut options = options.clone();
    options.no_name = true;
    options.unwind |= host.has_debug_frame() && Architecture::of_elf_header(input.bytes()).is_some();
    let Built { bytes, mut warnings } = match surviving_index(&input, Some(store), &options)? {
        Some(built) => built,
        None => symidx_builder::build(&input, &options)?,
    };
    let is_lost = |it: &Warning| it.kind == WarningKind::Incomplete;
    if let Some(gap) = warnings.iter().find(|it| is_lost(it) && strips && copy.is_none()) {
        let why =
            format!("not stripped, since its index would be incomplete; pass -o to strip a copy ({gap})");
        return Err(Cause::Absent(why).at(path));
    }
    if copy.is_none() && host.is_finished(&bytes) {
        return Ok(warnings);
    }
    let embedded = host.with_index(&bytes)?;
    output.write_binary(readers, |file| match host.is_finished(&bytes) {
        true => std::io::Write::write_all(file, input.bytes()),
        false => embedded.write_to(file),
    })?;
    if strips && embedded.blanked_size > NOTABLE_GAP {
        let (path, size) = (path.display(), embedded.blanked_size);
        let text = format_args!(
            "{path}: a segment follows the debug info, so {size} bytes remain as zeros; embed before patchelf runs"
        );
        warnings.push(Warning::new(WarningKind::Other, text));
    }
    Ok(warnings)
}

fn carries_index(path: &Path) -> bool {
    ElfFile::open(path).is_some_and(|file| file.image().is_some_and(|it| it.embedded_index().is_some()))
}

/// The index that `input` carries, or else that of `store`, if that holds more than could be built now.
pub(super) fn surviving_index(
    input: &Input,
    store: Option<&Store>,
    options: &Options<'_>,
) -> Result<Option<Built>, Error> {
    let Some(image) = ElfImage::parse(ElfBytes::Slice(input.bytes())) else { return Ok(None) };
    let own = open_embedded(&image, None);
    if own.is_none() && store.is_none() {
        return Ok(None);
    }
    // Its own index stands for a debug file that happens to be installed, so that a second run changes nothing.
    let identity = Identity::of(input)?;
    let available = Available::for_input(input, options)?;
    let is_settled = matches!(&own, Some(Ok(own)) if own.has_all_lines()) && options.debug_file.is_none();
    let has_source = || {
        available.dwarf_file.is_some() || DebugInfo::of(input, options).is_ok_and(|it| it.go_table_size > 0)
    };
    if identity.has_dwarf || !is_settled && has_source() {
        return Ok(None);
    }
    let stored = || store?.find_for_image(&BuildId::new(&identity.id)?, &image, input.path());
    let stored = || {
        stored().filter(|it| {
            it.has_all_lines() && it.file().index().objects().len() == 1 && it.object().has_all_symbols()
        })
    };
    let found = match own {
        Some(Ok(own)) if own.has_all_lines() => own,
        Some(Ok(own)) => match stored() {
            None if available.has_symtab => return Ok(None),
            stored => stored.map_or(own, as_added),
        },
        Some(Err(why)) if stored().is_none() && !available.has_symtab => {
            return Err(Cause::Malformed(format!("cannot use the index in it: {why}; pass --debug-file"))
                .at(input.path()));
        }
        _ => match stored() {
            Some(stored) => as_added(stored),
            None => return Ok(None),
        },
    };
    with_flags(found, input, options).map(Some)
}

/// `index` with the unwind rows that are asked for, and a warning of what else it cannot be given.
fn with_flags(mut index: Indexed, input: &Input, options: &Options<'_>) -> Result<Built, Error> {
    let is_due = |path: &Vec<u8>| options.path_maps.iter().any(|map| map.is_due_for(path));
    if let Some(path) = index.file().index().source_files().map(|it| it.bytes().collect()).find(is_due) {
        let why = format!(
            "its debug info is gone, so source paths such as {} cannot be changed; pass --debug-file",
            Text::from(&path[..])
        );
        return Err(Cause::Absent(why).at(input.path()));
    }
    let mut warnings = Vec::new();
    if options.unwind && !index.object().has_unwind_rows() {
        let rows = symidx_builder::build_walker_data(input, options)?;
        index = Indexed::from_bytes(&rows.bytes).ok().and_then(|rows| merged(&index, rows)).unwrap_or(index);
        warnings = rows.warnings;
    }
    if !options.no_name {
        index = as_added(index.of_file(input.path()));
    }
    let object = index.object();
    let is_too_full = options.slim && !object.is_slim() || options.no_columns && object.has_columns();
    let unmet =
        [(is_too_full, "stays as full as it is"), (options.calls && !object.has_calls(), "gets no calls")];
    for (_, outcome) in unmet.into_iter().filter(|it| it.0) {
        let text = format_args!("{}: its debug info is gone, so its index {outcome}", input.path().display());
        warnings.push(Warning::new(WarningKind::Other, text));
    }
    Ok(Built { bytes: index.file().bytes().into(), warnings })
}
