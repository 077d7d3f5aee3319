//! A whole target's unwind rows or types, for a stack walker that runs elsewhere.

use crate::cache::Resolver;
use crate::open::{Caches, open_if_index, open_space};
use crate::process::{BackingKind, Mapping};
use crate::space::{AddressMap, Space};
use crate::target::{OpenOptions, Target};
use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use symidx_base::{Cause, WarningKind};
use symidx_format::unwind::flat;
use symidx_kernel::Kernel;
use symidx_model::{ElfFile, Error, Indexed, LinkAddress, Module};
use symidx_reader::unwind::UnwindRow;
use symidx_store::{FileOptions, WalkerData};

/// Narrows a target to a part of it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Part {
    /// Only this library or kernel module.
    pub module: Option<String>,
    /// For the rows of a relocatable file without a layout, the section to give offsets into; `.text` by default.
    pub section: Option<String>,
}

/// What [`Symbolizer::unwind_rows`](crate::Symbolizer::unwind_rows) gives.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct UnwindRows {
    /// The name of the program or kernel.
    pub name: String,
    /// Its ELF machine, which gives the registers their meaning.
    pub machine: u16,
    /// By address. There is at least one, and none overlap.
    pub rows: Vec<UnwindRow>,
}

impl UnwindRows {
    /// The table for a BPF array map, which `spec/unwind.md` describes.
    pub fn flat_table(&self) -> Result<Vec<u8>, Error> {
        flat::write(self.rows.iter().map(|row| (row.start..row.end, row.rule)), self.machine).ok_or_else(
            || {
                Error::Unsuitable(format!(
                    "{}: too large: a flat table has at most {} rows",
                    self.name,
                    flat::MAX_ROWS
                ))
            },
        )
    }
}

/// An object that holds what was asked for.
pub struct Extracted {
    pub indexed: Indexed,
    /// Its link-time addresses that count, each with the target's address for the first.
    pub placements: Vec<(Range<u64>, u64)>,
}

/// One request.
pub struct Extraction<'a> {
    pub caches: &'a Arc<Caches>,
    pub resolver: Arc<Resolver>,
    pub target: &'a Target,
    pub options: &'a OpenOptions,
    pub part: &'a Part,
    pub wanted: WalkerData<'a>,
}

impl Extraction<'_> {
    /// An object for each of the target's modules that has what is wanted; at least one. The program or kernel is first.
    pub fn run(&self) -> Result<Vec<Extracted>, Error> {
        let space = match (self.target, &self.options.layout) {
            (Target::Process(pid), None) => return self.of_process(*pid),
            (Target::File(path), layout) if open_if_index(&self.resolver, path)?.is_none() => {
                match (self.of_file(path)?, layout) {
                    (indexed, Some(layout)) => {
                        Space::from(Kernel::new(layout, indexed, self.resolver.indexer()))
                    }
                    (indexed, None) => Space::from(indexed),
                }
            }
            _ => open_space(self.caches, &self.resolver, self.target, self.options)?,
        };
        space.require_symbols()?;
        self.of_map(space.map())
    }

    fn of_file(&self, path: &Path) -> Result<Indexed, Error> {
        // Opening a FIFO would wait for a writer.
        if path.exists() && !path.is_file() {
            return Err(Cause::Refused("not a regular file").at(path).into());
        }
        let elf = ElfFile::File(File::open(path).map_err(|error| Cause::Io(error).at(path))?, None);
        self.resolver.indexer().walker_data(&elf, path, self.wanted, &self.options.for_file())
    }

    fn of_map(&self, map: &dyn AddressMap) -> Result<Vec<Extracted>, Error> {
        let is_wanted =
            |module: &&Arc<Module>| self.part.module.as_ref().is_none_or(|name| module.is_named(name));
        let first = map.modules().iter().find(is_wanted).ok_or_else(|| self.no_such_module())?;
        let mut extracted = Vec::new();
        for module in map.modules().iter().filter(is_wanted) {
            if let Some(indexed) = module.indexed().filter(|indexed| self.wanted.is_held_by(indexed)) {
                extracted.push(Extracted {
                    indexed: indexed.clone(),
                    placements: self.placements(map, module, indexed)?,
                });
            }
        }
        if extracted.is_empty() {
            // Types need no executable, so a build ID is enough to find them by.
            let is_by_id =
                matches!(self.wanted, WalkerData::Types([_, ..])) && !matches!(self.target, Target::File(_));
            let find = |id| self.resolver.indexer().debug_file_of(id, &self.options.for_file());
            let path =
                first.build_id().filter(|_| is_by_id).and_then(find).ok_or_else(|| self.not_held(first))?;
            extracted.push(Extracted { indexed: self.of_file(&path)?, placements: Vec::new() });
        }
        Ok(extracted)
    }

    fn placements(
        &self,
        map: &dyn AddressMap,
        module: &Arc<Module>,
        indexed: &Indexed,
    ) -> Result<Vec<(Range<u64>, u64)>, Error> {
        let is_loaded = map.kernel().is_some();
        if self.part.section.is_some() && (is_loaded || !module.is_relocatable()) {
            let name = module.name();
            return Err(Error::Unsuitable(format!(
                "{name}: --section is for a relocatable file without a layout"
            )));
        }
        if !is_loaded && !module.is_relocatable() {
            return Ok(vec![(0..u64::MAX, 0)]);
        }
        let sections = indexed
            .object()
            .sections()
            .collect::<Result<Vec<_>, _>>()
            .map_err(|cause| module.damaged(cause))?;
        let placed = sections.iter().filter(|section| section.executable).filter_map(|section| {
            let start = if is_loaded {
                map.visible_address_of(module, LinkAddress(section.address))
            } else {
                (section.name == self.part.section.as_deref().unwrap_or(".text")).then_some(0)
            };
            Some((section.address..section.address.saturating_add(section.size), start?))
        });
        Ok(placed.collect())
    }

    fn no_such_module(&self) -> Error {
        Error::Unsuitable(format!(
            "the target has no module named {}",
            self.part.module.as_deref().unwrap_or_default()
        ))
    }

    fn not_held(&self, module: &Module) -> Error {
        let name = module.name();
        let WalkerData::Types(wanted) = self.wanted else {
            return Error::Unsuitable(format!(
                "{name}: its index has no unwind rows; export from its ELF file, or index that with `symidx build --unwind`"
            ));
        };
        let layouts =
            module.indexed().into_iter().flat_map(|indexed| indexed.object().type_layouts().flatten());
        let held: Vec<_> = layouts.map(|layout| layout.name.to_string()).collect();
        let advice = "export from its ELF file with --type, or index that with `symidx build --type`";
        Error::Unsuitable(match wanted.iter().find(|name| !held.iter().any(|held| held == name.trim())) {
            Some(absent) if !held.is_empty() => {
                format!(
                    "{name}: its index has no type '{absent}'; candidates: '{}'; {advice}",
                    held.join("', '")
                )
            }
            _ => format!("{name}: its index has no types; {advice}"),
        })
    }

    /// For rows, a file that has none is left out with a warning. Types are of one file.
    fn of_process(&self, pid: u32) -> Result<Vec<Extracted>, Error> {
        if self.part.section.is_some() {
            return Err(Error::Unsuitable(
                "--section is for a relocatable file, and the target is a process".into(),
            ));
        }
        let process = self.caches.processes.afresh(pid)?;
        let code =
            process.maps.mappings.from(0).filter(|mapping| mapping.is_executable).flat_map(|mapping| {
                let regions = process.regions(mapping);
                regions.iter().chain(
                    (regions.is_empty() && mapping.file.kind != BackingKind::Anonymous).then_some(mapping),
                )
            });
        let mut mappings: Vec<_> = code
            .filter(|it| self.part.module.as_ref().is_none_or(|name| it.file.path.ends_with(name)))
            .collect();
        let program = process.maps.program();
        mappings.sort_by_key(|mapping| mapping.file.path != program);
        if self.wanted != WalkerData::UnwindRows {
            mappings.truncate(1);
        }
        let indexer = self.resolver.indexer();
        let mut extracted = Vec::new();
        for mapping in &mappings {
            let path = &mapping.file.path;
            let elf = process.source(mapping).and_then(|source| source.open(path));
            let FileOptions { debug_dirs, roots, .. } = process.file_options(mapping);
            let mut options = FileOptions { debug_dirs, roots, ..self.options.for_file() };
            // The debug file is the program's or the named module's.
            options.debug_file.take_if(|_| *path != mappings[0].file.path);
            let elf = elf.map_err(|miss| Error::Unsuitable(format!("{}: {miss}", path.display())));
            match elf.and_then(|elf| indexer.walker_data(&elf, path, self.wanted, &options)) {
                Ok(indexed) => {
                    extracted.push(Extracted { placements: mapped_parts(mapping, &indexed), indexed })
                }
                Err(error) if mappings.len() > 1 => {
                    indexer.warn(WarningKind::LeftOut, format_args!("left out {error}"))
                }
                Err(error) => return Err(error),
            }
        }
        match (extracted.is_empty(), &self.part.module) {
            (false, _) => Ok(extracted),
            (true, Some(_)) if mappings.is_empty() => Err(self.no_such_module()),
            (true, _) => Err(Error::Unsuitable(format!("process {pid} has no code that can be read"))),
        }
    }
}

/// The link-time addresses that `mapping` holds, each with the run-time address of the first.
fn mapped_parts(mapping: &Mapping, indexed: &Indexed) -> Vec<(Range<u64>, u64)> {
    let parts = indexed.segments().into_iter().filter_map(|segment| {
        let start = segment.file_offset.wrapping_sub(mapping.elf_offset(0).0);
        let held = mapping.within(&(start..start.saturating_add(segment.file_size)))?.range;
        let address = segment.address.checked_add(held.start - start)?;
        Some((address..address.checked_add(held.end - held.start)?, held.start))
    });
    parts.collect()
}

/// The first of `sources` is the program or kernel.
pub fn place_rows(sources: &[Extracted]) -> Result<UnwindRows, Error> {
    let name = sources[0].indexed.name();
    let machine = sources[0].indexed.object().machine();
    let mut rows = Vec::new();
    for source in sources.iter().filter(|source| source.indexed.object().machine() == machine) {
        add_rows(source, &mut rows)
            .map_err(|cause| Error::DamagedIndex { module: source.indexed.name(), cause })?;
    }
    if rows.is_empty() {
        return Err(Error::Unsuitable(format!(
            "{name}: no unwind row has a known address; check --section, or give a kernel's slide in --layout"
        )));
    }
    rows.sort_by_key(|row| row.start);
    if let Some(pair) = rows.windows(2).find(|pair| pair[0].end > pair[1].start) {
        return Err(Error::Unsuitable(format!("{name}: two modules or sections claim {:#x}", pair[1].start)));
    }
    Ok(UnwindRows { name, machine, rows })
}

fn add_rows(source: &Extracted, placed: &mut Vec<UnwindRow>) -> Result<(), symidx_reader::Error> {
    let rows = source.indexed.object().unwind_rows().collect::<Result<Vec<_>, _>>()?;
    for (range, shown) in source.placements.iter().filter(|(range, _)| !range.is_empty()) {
        let from_start = &rows[rows.partition_point(|row| row.end <= range.start)..];
        for mut row in from_start.iter().copied().take_while(|row| row.start < range.end) {
            [row.start, row.end] = [row.start, row.end]
                .map(|address| shown.saturating_add(address.clamp(range.start, range.end) - range.start));
            placed.push(row);
        }
    }
    Ok(())
}
