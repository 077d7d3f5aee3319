//! Seeks a site in a program's file, or in a process.

use super::description::Outcome;
use super::question::Question;
use crate::decode::scan::{Reading, Role, Site};
use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use symidx_model::ElfFile;
use symidx_symbolizer::{FileOffset, LinkAddress, Module, Place, Reason, Space, WarningKind};

pub fn seek_in_program<'a>(question: &Question<'_>, space: &'a Space) -> Outcome<'a> {
    let site = question.site;
    let file = question.part(&site.file).filter(|file| !file.starts_with("[k") && *file != "[unknown]");
    let wanted = question.part(&site.module).or(file);
    let named = |is_named: fn(&Module, &str) -> bool| -> Vec<_> {
        space.modules().iter().filter(|module| wanted.is_none_or(|name| is_named(module, name))).collect()
    };
    // A process may have two files of one name.
    let modules = Some(named(|module, path| module.name() == path))
        .filter(|it| !it.is_empty())
        .unwrap_or_else(|| named(is_file));
    let first = *modules.first().ok_or(Reason::MissingSymbols)?;
    // In a call chain, perf prints a user frame's offset in its file.
    let is_file_offset = file.is_some() && site.role == Role::Sample;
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

/// Whether `path` may be the module's file. One of the two may have a suffix, as `app.debug` and `libz.so.1.3` have.
fn is_file(module: &Module, path: &str) -> bool {
    let [own, other] = [module.name(), path].map(|path| path.rsplit('/').next().unwrap_or(path));
    let extends = |long: &str, short| {
        long.strip_prefix(short).is_some_and(|it| it.starts_with('.') && !it.contains(".so"))
    };
    module.is_named(other) || extends(own, other) || extends(other, own)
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
            let read = || {
                Some(
                    ElfFile::File(path.is_file().then(|| File::open(path).ok())??, None)
                        .image()?
                        .trampolines(path),
                )
            };
            self.0.insert(name.into(), read().unwrap_or_default());
        }
        // The file here may be of another build, so it can show that there is one, and not that there is none.
        let is_found = self.0.get(name).is_some_and(|starts| starts.contains(&address));
        Some(if is_found { Reading::Instruction } else { Reading::Unknown })
    }
}
