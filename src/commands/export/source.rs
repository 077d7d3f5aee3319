//! Gets a target's unwind rows or types: from an index that holds them, or else from its ELF files.

use super::mappings::code_mappings;
use super::{Export, Format};
use crate::messages;
use crate::target::{self, Target, TargetName};
use anyhow::{Result, anyhow, bail};
use std::fs;
use std::ops::Range;
use std::path::Path;
use symidx_builder::internal::Identity;
use symidx_builder::{Input, Options};
use symidx_reader::MappedIndex;
use symidx_symbolizer::internal::{Space, open_build};
use symidx_symbolizer::kernel::Kernel;
use symidx_symbolizer::{BuildId, Config, Indexed, LinkAddress, Symbolizer};

/// An object that holds what is to be exported.
pub struct Source {
    pub indexed: Indexed,
    /// Its link-time addresses to export, each with the address that the first is shown as.
    pub placements: Vec<(Range<u64>, u64)>,
}

impl Export {
    /// One source for each of the target's modules that has what is wanted. The program or kernel is first.
    pub(super) fn sources(&self) -> Result<Vec<Source>> {
        let layout = self.layout.read()?;
        let target = match (&self.target, layout) {
            (TargetName::Process(pid), None) => return self.of_process(*pid),
            (TargetName::File(path), layout) if !is_index(path) => {
                let input = Input::open(path)?;
                match layout {
                    // Placing a kernel takes its symbols.
                    Some(layout) => {
                        let indexed = open_built(symidx_builder::build(&input, &self.options()))?;
                        Target::Kernel(Kernel::new(&layout, indexed, &target::indexer(&self.search)))
                    }
                    None => {
                        let module = symidx_symbolizer::Module::from(self.build(&input, &self.options())?);
                        Target::File(std::sync::Arc::new(module).into())
                    }
                }
            }
            (name, layout) => Target::open(name, &self.search, layout)?,
        };
        let is_placed = !matches!(target, Target::File(_));
        target.with_symbols(|space| self.of_space(space, is_placed))
    }

    fn options(&self) -> Options<'static> {
        let mut options = self.search.options();
        (options.unwind, options.types) = (self.format == Format::Unwind, self.types.clone());
        options
    }

    fn is_held_by(&self, indexed: &Indexed) -> bool {
        let object = indexed.object();
        match self.format {
            Format::Unwind => object.has_unwind_rows(),
            _ => {
                object.has_types()
                    && self.types.iter().all(|name| !matches!(object.type_layout(name.trim()), Ok(None)))
            }
        }
    }

    fn stored(&self, id: &BuildId) -> Option<Indexed> {
        let stored = target::indexer(&self.search).store.find(id)?;
        Some(stored.indexed).filter(|indexed| self.is_held_by(indexed))
    }

    /// Reads only what is wanted, which is too quick to be worth a place in the store.
    fn build(&self, input: &Input, options: &Options<'_>) -> Result<Indexed> {
        if self.format == Format::Types && self.types.is_empty() {
            let stored = BuildId::new(&Identity::of(input)?.id).and_then(|id| self.stored(&id));
            return stored
                .ok_or_else(|| anyhow!("{}: name the types to export with --type", input.path().display()));
        }
        open_built(symidx_builder::internal::build_walker_data(input, options))
    }

    fn of_space(&self, space: &dyn Space, is_placed: bool) -> Result<Vec<Source>> {
        let named: Vec<_> = space
            .modules()
            .iter()
            .filter(|module| self.module.as_ref().is_none_or(|name| module.is_named(name)))
            .collect();
        let Some(first) = named.first() else { return Err(self.no_such_module()) };
        let mut sources = Vec::new();
        for &module in &named {
            let Some(indexed) = module.indexed().filter(|indexed| self.is_held_by(indexed)) else { continue };
            let object = indexed.object();
            let mut placements = Vec::new();
            if !object.is_relocatable() && !is_placed {
                placements.push((0..u64::MAX, 0));
            } else {
                for section in object
                    .sections()
                    .filter(|section| section.is_err() || section.is_ok_and(|s| s.executable))
                {
                    let section = section?;
                    let shown = match is_placed {
                        // Freed init code may lie under another module now.
                        true => space.address_of(module, LinkAddress(section.address)).filter(|&address| {
                            space.locate(address).module.is_some_and(|found| found.name() == module.name())
                        }),
                        false => (section.name == self.section.as_deref().unwrap_or(".text")).then_some(0),
                    };
                    placements.extend(
                        shown.map(|shown| {
                            (section.address..section.address.saturating_add(section.size), shown)
                        }),
                    );
                }
            }
            if self.section.is_some() && (is_placed || !object.is_relocatable()) {
                bail!("{}: --section is for a relocatable file without a layout", module.name());
            }
            sources.push(Source { indexed: indexed.clone(), placements });
        }
        if sources.is_empty() {
            let indexed = self.types_from_debug_file(first.build_id())?;
            let indexed = indexed.ok_or_else(|| self.not_held(first.name(), first.indexed()))?;
            sources.push(Source { indexed, placements: Vec::new() });
        }
        Ok(sources)
    }

    /// Types need no executable, so a build ID is enough to find them by.
    fn types_from_debug_file(&self, id: Option<&BuildId>) -> Result<Option<Indexed>> {
        let is_wanted = !self.types.is_empty() && !matches!(self.target, TargetName::File(_));
        let Some(id) = id.filter(|_| is_wanted) else { return Ok(None) };
        let mut paths =
            self.search.debug_file.clone().into_iter().chain(self.options().build_id_paths(id.as_bytes()));
        let found = paths.find_map(|path| open_build(&path, id));
        found.map(|input| self.build(&input, &self.options())).transpose()
    }

    fn no_such_module(&self) -> anyhow::Error {
        anyhow!("the target has no module named {}", self.module.as_deref().unwrap_or_default())
    }

    fn not_held(&self, name: &str, indexed: Option<&Indexed>) -> anyhow::Error {
        if self.format == Format::Unwind {
            return anyhow!(
                "{name}: its index has no unwind rows; export from its ELF file, or index that with `symidx build --unwind`"
            );
        }
        let layouts = indexed.into_iter().flat_map(|indexed| indexed.object().type_layouts().flatten());
        let held: Vec<_> = layouts.map(|layout| layout.name.to_string()).collect();
        let advice = "export from its ELF file with --type, or index that with `symidx build --type`";
        match self
            .types
            .iter()
            .find(|name| !held.iter().any(|held| held == name.trim()))
            .filter(|_| !held.is_empty())
        {
            Some(absent) => anyhow!(
                "{name}: its index has no type '{absent}'; candidates: '{}'; {advice}",
                held.join("', '")
            ),
            None => anyhow!("{name}: its index has no types; {advice}"),
        }
    }

    /// For rows, a file that has none is left out with a warning. Types are of one file.
    fn of_process(&self, pid: u32) -> Result<Vec<Source>> {
        if self.section.is_some() {
            bail!("--section is for a relocatable file, and the target is a process");
        }
        let symbolizer = Symbolizer::new(Config::new(target::indexer(&self.search)));
        let process = symbolizer.process(pid)?;
        let mut mappings = code_mappings(&process);
        let program = fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default();
        mappings.sort_by_key(|mapping| *mapping.file.path != *program);
        if let Some(name) = &self.module {
            mappings.retain(|mapping| mapping.file.path.ends_with(name));
        }
        if self.format == Format::Types {
            mappings.truncate(1);
        }
        let mut sources = Vec::new();
        for mapping in &mappings {
            // `--debug-file` is the program's or the named module's.
            let mut options = self.options();
            options.debug_file.take_if(|_| mapping.file.build_id != mappings[0].file.build_id);
            let stored = self
                .stored(&mapping.file.build_id)
                .filter(|stored| stored.object().segments().next().is_some());
            match stored.map_or_else(|| self.build(&mapping.open(&process)?, &options), Ok) {
                Ok(indexed) => sources.push(Source { placements: mapping.placements(&indexed), indexed }),
                Err(error) if mappings.len() > 1 => messages::warning(format_args!("left out {error:#}")),
                Err(error) => return Err(error),
            }
        }
        match (sources.is_empty(), &self.module) {
            (false, _) => Ok(sources),
            (true, Some(_)) if mappings.is_empty() => Err(self.no_such_module()),
            (true, _) => bail!("process {pid} has no code that can be read"),
        }
    }
}

fn is_index(path: &Path) -> bool {
    !matches!(
        MappedIndex::open(path),
        Err(symidx_reader::OpenError::Io(_)
            | symidx_reader::OpenError::Format(symidx_reader::Error::NotAnIndex))
    )
}

fn open_built(built: Result<symidx_builder::Built, symidx_builder::Error>) -> Result<Indexed> {
    messages::clear_progress();
    let built = built?;
    built.warnings.iter().for_each(messages::warning);
    Ok(Indexed::from_bytes(&built.bytes)?)
}
