//! Seeks a site in a program's file, or in a process.

use super::description::Outcome;
use super::question::Question;
use crate::chain_form::shows_run_time;
use crate::decode::scan::{Role, Site};
use crate::file_names::{file_name, is_file_of};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use symidx_model::Segment;
use symidx_symbolizer::{FileOffset, Module, Place, Reason, Space, WarningKind};

/// A file or a process.
pub struct Program {
    pub space: Arc<Space>,
    /// The file, as the user named it.
    path: Option<PathBuf>,
    /// Whether perf's call chains have run-time addresses, and not offsets, once the text has shown it.
    has_run_time_chains: Option<bool>,
}

impl Program {
    pub fn new(space: Arc<Space>) -> Self {
        Self { space, path: None, has_run_time_chains: None }
    }

    pub fn set_path(&mut self, path: &Path) {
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
        module.is_named(file_name(path)) || is_file_of(module.name(), self.path.as_deref(), path)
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
    // A text whose frames all fit both ways would hardly have missed the start of the code, if they were offsets.
    let is_run_time = || {
        program
            .has_run_time_chains
            .unwrap_or_else(|| site.address.is_some_and(|it| Program::readings(first, it)[1]))
    };
    let is_file_offset = file.is_some() && site.role == Role::Sample && !is_run_time();
    let locate = |address| match first.address_of_file_offset(FileOffset(address)) {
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
