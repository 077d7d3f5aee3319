//! What a file is and what debug info it has, learnt without indexing it.

use super::threads;
use crate::error::Error;
use crate::input::Input;
use crate::input::elf::{Elf, SectionStream, decompressed, identity};
use crate::locate::{DebugFiles, Supplement, supplement_link};
use crate::options::Options;
use crate::read::elf::{descriptors, kernel};
use crate::read::{dwarf, go};
use std::borrow::Cow;
use std::ops::Range;
use std::path::PathBuf;
use symidx_format::export_note::ExportNote;
use symidx_format::records::CodeSample;

/// Which build an ELF file is.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Identity {
    /// Its build ID or content ID. Empty for a debug file without a build ID.
    pub id: Vec<u8>,
    /// Whether `id` is a hash of its contents.
    pub is_content_id: bool,
    /// Whether it is a debug file, with the code cut out.
    pub is_debug_only: bool,
    /// Whether it holds DWARF itself.
    pub has_dwarf: bool,
    /// The ID of the dwz file that its DWARF refers to; empty if there is none.
    pub supplement_id: Vec<u8>,
    /// If `symidx export` wrote it, what it holds. The note's texts are left out.
    pub export: Option<ExportNote<'static>>,
    /// Whether it has yet to be linked, as a kernel module has.
    pub is_relocatable: bool,
    /// Whether it is a kernel's image.
    pub is_kernel_image: bool,
    /// For a kernel module, the release that it records having been built for.
    pub module_release: Option<String>,
    /// ELF `e_machine`.
    pub machine: u16,
    /// The link-time addresses of its code sections.
    pub code: Vec<Range<u64>>,
}

/// What an index of an ELF file would be built from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Available {
    /// The file that holds its DWARF, if any does.
    pub dwarf_file: Option<PathBuf>,
    /// The dwz file that the DWARF refers to.
    pub supplement: Option<PathBuf>,
    /// Whether there is a full symbol table.
    pub has_symtab: bool,
    /// Whether `symidx export` wrote the debug file.
    pub is_export: bool,
    /// What the index would record as its debug digest.
    pub digest: u64,
    /// Where debug info was sought, and what to install or set.
    pub advice: String,
}

/// What reading the lines of an ELF file would take. It is quicker to learn than [`Available`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DebugInfo {
    /// Whether DWARF was found.
    pub has_dwarf: bool,
    /// Whether that refers to a dwz file that was not found.
    pub lacks_supplement: bool,
    /// The bytes of DWARF, decompressed, and of a Go line table. Split DWARF does not count.
    pub size: u64,
    /// How many of those are the Go line table's.
    pub go_table_size: u64,
    /// Whether its entries are compressed, so that no unit can be read alone.
    pub is_compressed: bool,
    /// About the most memory that indexing the file takes.
    pub memory: u64,
    /// The same for indexing all but its DWARF.
    pub symbols_memory: u64,
}

/// What a build takes for each byte of symbols or of Go's table, and for each of line programs, which show how much
/// code the rest describes. No program that was tried took more.
const MEMORY_PER_SYMBOL_BYTE: u64 = 6;
const MEMORY_PER_LINE_BYTE: u64 = 12;

impl DebugInfo {
    /// Searches for debug info as a build would.
    pub fn of(input: &Input, options: &Options<'_>) -> Result<Self, Error> {
        DebugFiles::with(input, options, |files| {
            let sizes = [files.debug()].into_iter().chain(files.supplement.file()).map(dwarf::expanded_size);
            let go_table_size = go::table_size(&files.main);
            let size = sizes.fold(go_table_size, u64::saturating_add);
            let symbols = [&files.main, files.debug()].map(|file| {
                let tables = [".symtab", ".strtab", ".dynsym", ".dynstr"]
                    .into_iter()
                    .filter_map(|name| file.section(name));
                tables.map(|table| table.data.len() as u64).sum::<u64>()
            });
            let symbols_memory = (symbols[0].max(symbols[1]) + go_table_size) * MEMORY_PER_SYMBOL_BYTE;
            let stream = |name| SectionStream::open(files.debug(), files.debug().debug_section(name)?).ok();
            let lines =
                stream(".debug_line").map_or(0, |it| it.left as u64).saturating_mul(MEMORY_PER_LINE_BYTE);
            Ok(Self {
                is_compressed: stream(".debug_info").is_some_and(|it| it.is_compressed),
                memory: size.saturating_add(lines).saturating_add(symbols_memory),
                symbols_memory,
                go_table_size,
                has_dwarf: files.debug().has_dwarf(),
                lacks_supplement: matches!(files.supplement, Supplement::Missing(_)),
                size,
            })
        })
    }
}

impl Identity {
    /// Reads the headers, and the code only if there is no build ID.
    pub fn of(input: &Input) -> Result<Self, Error> {
        let file = Elf::parse(input)?;
        Ok(Self {
            id: identity::id(&file),
            is_content_id: identity::needs_content_id(&file),
            is_debug_only: file.is_debug_only(),
            has_dwarf: file.has_dwarf(),
            supplement_id: supplement_link(&file).map(|(_, id)| id.to_vec()).unwrap_or_default(),
            export: file.export.map(|note| {
                let ExportNote { debug_digest, has_all_symbols, has_columns, is_incomplete, is_slim, .. } =
                    note;
                ExportNote {
                    debug_digest,
                    has_all_symbols,
                    has_columns,
                    is_incomplete,
                    is_slim,
                    kernel_release: b"",
                    kernel_version: b"",
                }
            }),
            is_relocatable: file.is_relocatable,
            is_kernel_image: kernel::is_image(&file),
            module_release: kernel::module_release(&file).map(|it| String::from_utf8_lossy(it).into()),
            machine: file.machine.0,
            code: file
                .sections
                .iter()
                .filter(|section| section.is_code())
                .map(|section| section.range())
                .collect(),
        })
    }
}

/// The code samples that an index of `input` would record.
pub fn code_samples(input: &Input) -> Result<Vec<CodeSample>, Error> {
    Ok(crate::read::elf::code_samples::read(&Elf::parse(input)?))
}

/// The contents of a section such as `.debug_info`, expanded within the limit. `None` if that fails.
pub fn debug_section<'a>(input: &'a Input, name: &str) -> Option<Cow<'a, [u8]>> {
    let file = Elf::parse(input).ok()?;
    decompressed(&file, file.debug_section(name)?).ok()
}

impl Available {
    /// Searches for debug info as a build would.
    pub fn for_input(input: &Input, options: &Options<'_>) -> Result<Self, Error> {
        DebugFiles::with(input, options, |files| {
            let (main, debug) = (&files.main, files.debug());
            Ok(Self {
                advice: files.advice.clone(),
                dwarf_file: debug.has_dwarf().then(|| debug.path.to_owned()),
                supplement: files.supplement.file().map(|file| file.path.to_owned()),
                has_symtab: (main.has_all_symbols() || debug.has_all_symbols())
                    && !descriptors::are_cut_out(main),
                is_export: debug.export.is_some(),
                digest: identity::debug_digest(debug, identity::needs_content_id(main)),
            })
        })
    }

    /// Whether there is DWARF, and every dwz and split DWARF file that it refers to is at hand.
    pub fn is_whole(input: &Input, options: &Options<'_>) -> Result<bool, Error> {
        let is_whole = |files: &DebugFiles<'_>| {
            Ok(files.debug().has_dwarf()
                && files.debug().export.is_none_or(|export| !export.is_incomplete)
                && !matches!(files.supplement, Supplement::Missing(_))
                && dwarf::has_split_units(files, options)?)
        };
        threads::run(Some(1), || DebugFiles::with(input, options, is_whole))
    }
}
