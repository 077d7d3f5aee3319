//! Seeks a site in a program's file, or in a process.

use super::description::Outcome;
use super::question::{PAGE_SIZE, Question};
use crate::chain_form::shows_run_time;
use crate::decode::scan::{Reading, Role, Site};
use std::cell::Cell;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use symidx_base::output::is_same_file;
use symidx_base::text::parse_hex;
use symidx_model::{ElfFile, Segment};
use symidx_symbolizer::{AddressKind, FileOffset, LinkAddress, Module, Place, Reason, Space, WarningKind};

/// A file or a process.
pub struct Program {
    pub space: Space,
    /// The file, as the user named it.
    path: Option<PathBuf>,
    elf: Option<ElfFile>,
    /// Whether a frame has not fitted. One that cannot be checked then gets no line either.
    is_doubted: Cell<bool>,
    /// Whether perf's call chains have run-time addresses, and not offsets, once the text has shown it.
    has_run_time_chains: Option<bool>,
}

impl Program {
    pub fn new(space: Space) -> Self {
        Self { space, path: None, elf: None, is_doubted: Cell::new(false), has_run_time_chains: None }
    }

    pub fn set_path(&mut self, path: &Path) {
        self.elf = ElfFile::open(path);
        self.path = Some(path.into());
    }

    /// The file that a frame of perf's names, and its address.
    fn chain_frame<'t>(site: &Site, text: &'t [u8]) -> Option<(&'t str, u64)> {
        str::from_utf8(&text[site.file.clone()?]).ok().zip(site.address).filter(|_| site.role == Role::Sample)
    }

    /// Whether `address` is in the code of `module` as an offset, and whether it is as a fixed address.
    fn readings(module: &Module, address: u64) -> [bool; 2] {
        let Some(indexed) = module.indexed() else { return [false; 2] };
        let is_fixed = indexed.outline().elf_kind().is_some_and(|kind| !kind.is_position_independent);
        let code = || indexed.segments().into_iter().filter(Segment::is_code);
        [
            code().any(|it| it.address_of(address).is_some()),
            is_fixed && code().any(|it| it.offset_of(address).is_some()),
        ]
    }

    fn own_readings(&self, path: &str, address: u64) -> [bool; 2] {
        let module = self.space.modules().iter().find(|module| self.is_file(module, path));
        module.map_or([false; 2], |module| Self::readings(module, address))
    }

    /// Takes in what a line shows of the form of perf's call chains. Returns whether a frame of it needs to know more.
    pub fn learn_chain_form(&mut self, sites: &[Site], text: &[u8]) -> bool {
        let mut is_needed = false;
        for (path, address) in sites.iter().filter_map(|site| Self::chain_frame(site, text)) {
            if self.has_run_time_chains.is_none() {
                let [as_offset, as_address] = self.own_readings(path, address);
                is_needed |= as_offset && as_address;
                self.has_run_time_chains =
                    shows_run_time(path, address).or((as_offset != as_address).then_some(as_address));
            }
        }
        is_needed && self.has_run_time_chains.is_none()
    }

    pub fn knows_chain_form(&self) -> bool {
        self.has_run_time_chains.is_some()
    }

    /// Whether `path` may be the module's file. An index has the name of the copy that it was made from.
    fn is_file(&self, module: &Module, path: &str) -> bool {
        let is_target = |own: &PathBuf| {
            let leads_there = || Some(is_same_file(&own.metadata().ok()?, &Path::new(path).metadata().ok()?));
            are_named_alike(&own.to_string_lossy(), path) || leads_there() == Some(true)
        };
        module.is_named(file_name(path))
            || are_named_alike(module.name(), path)
            || self.path.iter().any(is_target)
    }

    /// Whether a frame of glibc's `backtrace` at `link` shows that the text is of another build.
    fn is_contradicted(&self, question: &Question<'_>, module: &Arc<Module>, link: u64) -> bool {
        let Question { site, text, .. } = *question;
        let loaded = text[site.span.end..].strip_prefix(b")").and_then(|rest| {
            parse_hex(str::from_utf8(rest).ok()?.trim_start().strip_prefix('[')?.split_once(']')?.0)
        });
        let place = Place::within(module, Ok(LinkAddress(link.wrapping_sub(1))));
        let is_return =
            question.is_surely_return && place.as_frame(AddressKind::Return).0 == AddressKind::Return;
        let follows_call = || self.elf.as_ref()?.image().filter(|it| !it.is_debug_only())?.follows_call(link);
        loaded.is_some_and(|loaded| loaded.wrapping_sub(link) % PAGE_SIZE != 0)
            || is_return && follows_call() == Some(false)
            || !is_return && site.name.is_none() && self.is_doubted.get()
    }
}

pub fn seek_in_program<'a>(question: &Question<'_>, program: &'a Program) -> Outcome<'a> {
    let space = &program.space;
    let site = question.site;
    let file = question.part(&site.file).filter(|file| !file.starts_with("[k") && *file != "[unknown]");
    let wanted = question.part(&site.module).or(file);
    let named = |is_named: &dyn Fn(&Module, &str) -> bool| -> Vec<_> {
        space.modules().iter().filter(|module| wanted.is_none_or(|name| is_named(module, name))).collect()
    };
    // A process may have two files of one name.
    let modules = Some(named(&|module, path| module.name() == path))
        .filter(|it| !it.is_empty())
        .unwrap_or_else(|| named(&|module, path| program.is_file(module, path)));
    let first = *modules.first().ok_or(Reason::MissingSymbols)?;
    if site.is_from_glibc() || question.text[site.span.clone()].starts_with(b"[0x") && program.path.is_some()
    {
        let symbols =
            question.part(&site.name).and_then(|name| first.symbols_named(name).ok()).unwrap_or_default();
        let by_name = symbols.iter().filter_map(|symbol| symbol.start.0.checked_add(site.offset?));
        let links = Vec::from_iter(by_name.chain(site.address.filter(|_| site.name.is_none())));
        if !links.is_empty() && links.iter().all(|&link| program.is_contradicted(question, first, link)) {
            program.is_doubted.set(true);
            let why = "a frame does not fit its code, and gets no line; give the build that ran";
            question.warnings.say(WarningKind::Mismatch, format_args!("{}: {why}", first.name()));
            return Err(Reason::BuildIdMismatch);
        }
    }
    // A text whose frames all fit both ways would hardly have missed the start of the code, if they were offsets.
    let is_run_time = || {
        program
            .has_run_time_chains
            .unwrap_or_else(|| site.address.is_some_and(|it| Program::readings(first, it)[1]))
    };
    let is_file_offset = file.is_some() && site.role == Role::Sample && !is_run_time();
    let locate = |address| match first.address_of_file_offset(FileOffset(address)) {
        _ if site.is_from_glibc() => Place::within(first, Ok(LinkAddress(address))),
        Ok(linked) if is_file_offset => Place::within(first, Ok(linked)),
        Err(Reason::MissingComponent) if is_file_offset => {
            Place::within(first, Err(Reason::MissingComponent))
        }
        _ => space.locate(address),
    };
    match (question.part(&site.name), site.address) {
        (Some(name), address) if site.offset.is_some() || address.is_none() => {
            question.by_name(name, &modules)
        }
        (_, Some(address)) => {
            if let Some(miss) = locate(address).module.and_then(|module| module.miss()) {
                question.warnings.say(WarningKind::MissingIndex, miss);
            }
            question.by_address(address, locate)
        }
        _ => Err(Reason::InvalidQuery),
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// One of the two may have a suffix, as `app.debug` and `libz.so.1.3` have.
fn are_named_alike(one: &str, other: &str) -> bool {
    let [one, other] = [one, other].map(file_name);
    let extends = |long: &str, short| {
        long.strip_prefix(short).is_some_and(|it| it.starts_with('.') && !it.contains(".so"))
    };
    one == other || extends(one, other) || extends(other, one)
}

/// The signal trampolines of the C libraries that a text names, and that are not being decoded.
#[derive(Default)]
pub struct CLibraries(HashMap<Vec<u8>, Vec<u64>>);

impl CLibraries {
    /// How the frame after `site` reads, if `site` may be such a trampoline.
    #[inline]
    pub fn reading_after(&mut self, site: &Site, text: &[u8]) -> Option<Reading> {
        const MAX_FILES: usize = 64;
        /// glibc's, of the trampoline.
        const ALIGNMENT: u64 = 16;
        let address = site.address.filter(|address| site.is_from_glibc() && address % ALIGNMENT == 0)?;
        let name = &text[site.file.clone()?];
        let path = Path::new(OsStr::from_bytes(name));
        let file_name = path.file_name()?.as_bytes();
        [&b"libc."[..], b"libc-", b"libpthread"].iter().find(|start| file_name.starts_with(start))?;
        if !self.0.contains_key(name) && self.0.len() < MAX_FILES {
            let read = || Some(ElfFile::open(path)?.image()?.trampolines(path));
            self.0.insert(name.into(), read().unwrap_or_default());
        }
        // The file here may be of another build, so it can show that there is one, and not that there is none.
        let is_found = self.0.get(name).is_some_and(|starts| starts.contains(&address));
        Some(if is_found { Reading::Instruction } else { Reading::Unknown })
    }
}
