//! Tries the places where a debug file may be. Every debug file is opened here.

use super::links::{debug_link, debug_sup, mismatch, supplement_link};
use super::paths::{below, folders_of, names_of};
use crate::error::{At, Cause, Error};
use crate::input::Input;
use crate::input::elf::Elf;
use crate::options::{Options, SYSTEM_DEBUG_DIR};
use std::path::{Path, PathBuf};

/// Opens a separate debug file, a dwz file or split DWARF.
pub fn open(path: &Path, options: &Options<'_>) -> Result<Input, Error> {
    match options.find_in_roots(path) {
        Some(found) => Input::open_through(&found.at(path)?.route(), path),
        None => Input::open_among(path, options.unpacked),
    }
}

/// `None` if nothing is there.
pub fn open_if_present(path: &Path, options: &Options<'_>) -> Option<Result<Input, Error>> {
    let is_unpacked = || options.unpacked.is_some_and(|unpacked| unpacked.get(path).is_some());
    let is_present =
        options.find_in_roots(path).map_or_else(|| path.exists() || is_unpacked(), |it| it.is_ok());
    is_present.then(|| open(path, options))
}

/// Opens the file that the caller gave as the debug file of `main`.
fn open_named(path: &Path, main: &Elf<'_>, options: &Options<'_>) -> Result<Input, Error> {
    let input = open(path, options)?;
    match mismatch(main, &Elf::parse(&input)?) {
        Some(why) => {
            Err(Cause::Mismatch(format!("not the debug file of {}: {why}", main.path.display())).at(path))
        }
        None => Ok(input),
    }
}

/// A search for debug info, and what it has to report.
pub struct Search<'a> {
    options: &'a Options<'a>,
    /// Every path that was tried.
    looked: Vec<PathBuf>,
    /// Each file that was there and would not do, with the reason.
    pub ignored: Vec<String>,
}

impl<'a> Search<'a> {
    pub fn new(options: &'a Options<'a>) -> Self {
        Self { options, looked: Vec::new(), ignored: Vec::new() }
    }

    /// The separate debug file of `main`, unless it holds its own DWARF.
    pub fn debug_file(&mut self, main: &Elf<'_>) -> Result<Option<Input>, Error> {
        if let Some(path) = &self.options.debug_file {
            match open_named(path, main, self.options) {
                Err(error @ Error { cause: Cause::Truncated(_) | Cause::Malformed(_), .. })
                    if self.options.tolerates_damage() =>
                {
                    self.looked.push(path.clone());
                    self.ignored.push(format!("ignored {error}"));
                }
                opened => return opened.map(Some),
            }
        }
        if main.has_dwarf() {
            return Ok(None);
        }
        let mut candidates = self.options.build_id_paths(main.build_id);
        candidates.extend(
            folders_of(main.path, self.options).iter().flat_map(|folder| self.paths_by_name(main, folder)),
        );
        // A debug link may give the input's own name, for a file in another folder.
        let own_names = names_of(main.path, self.options);
        candidates.retain(|path| !own_names.contains(path));
        Ok(self.first_match(candidates, main.build_id, |candidate| {
            let adds_nothing = !candidate.has_dwarf() && (main.has_symtab() || !candidate.has_symtab());
            mismatch(main, candidate).or(adds_nothing.then(|| "it has no debug info".to_owned()))
        }))
    }

    /// Where the debug file of `main` would be, if `main` were in `folder`.
    fn paths_by_name(&self, main: &Elf<'_>, folder: &Path) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        if let Some((name, _)) = debug_link(main) {
            paths.extend([folder.join(name), folder.join(".debug").join(name)]);
            for dir in self.options.all_debug_dirs() {
                paths.extend([below(dir, folder).join(name), dir.join(name)]);
            }
        } else if let Some(name) =
            main.path.file_name().filter(|_| main.is_relocatable && !main.build_id.is_empty())
        {
            // Kernel packages mirror the modules' tree, uncompressed, and add no link.
            let name = name.to_string_lossy();
            let stem = name.find(".ko").map_or(&*name, |at| &name[..at + 3]);
            let folder = folder.strip_prefix("/usr").unwrap_or(folder);
            for dir in self.options.all_debug_dirs() {
                for mirror in [below(dir, folder), below(&dir.join("usr"), folder)] {
                    paths.extend([mirror.join(stem), mirror.join(format!("{stem}.debug"))]);
                }
            }
        }
        paths
    }

    /// The dwz file that `debug` refers to: `Err` with its path if it cannot be found.
    pub fn supplement(&mut self, debug: &Elf<'_>) -> Result<Option<Input>, PathBuf> {
        let Some((path, id)) = supplement_link(debug) else { return Ok(None) };
        let folders = folders_of(debug.path, self.options);
        let in_roots =
            self.options.roots.iter().filter(|_| path.is_absolute()).map(|it| below(it.path(), path));
        let mut candidates: Vec<_> = in_roots.chain(folders.iter().map(|folder| folder.join(path))).collect();
        candidates.extend(self.options.build_id_paths(id));
        let ancestors = folders.iter().flat_map(|folder| folder.ancestors());
        // A package that is being made has it below its staging folder.
        candidates.extend(ancestors.clone().filter(|_| path.is_absolute()).map(|root| below(root, path)));
        // A debug package may be unpacked anywhere: try its path below each likely root.
        let inside =
            path.strip_prefix(SYSTEM_DEBUG_DIR).ok().or(path.file_name().map(Path::new)).unwrap_or(path);
        candidates.extend(self.options.all_debug_dirs().chain(ancestors).map(|root| below(root, inside)));
        let found = self.first_match(candidates, id, |candidate| {
            let is_match =
                candidate.build_id == id || debug_sup(candidate).is_some_and(|(_, checksum)| checksum == id);
            (!is_match).then(|| format!("it is not the dwz file {}", hex::encode(id)))
        });
        found.map(Some).ok_or_else(|| path.to_owned())
    }

    /// A file that `symidx export` wrote has no types and perhaps no lines, so it is the last resort.
    fn first_match(
        &mut self,
        paths: Vec<PathBuf>,
        id: &[u8],
        reject: impl Fn(&Elf<'_>) -> Option<String>,
    ) -> Option<Input> {
        let find = self.options.find_debug_file.filter(|_| !id.is_empty());
        let mut exported: Option<(bool, Input)> = None;
        for path in paths.into_iter().chain(find.into_iter().filter_map(|find| find(id))) {
            if self.looked.contains(&path) {
                continue;
            }
            self.looked.push(path.clone());
            let Some(opened) = open_if_present(&path, self.options) else { continue };
            let opened = opened.and_then(|input| {
                let file = Elf::parse(&input)?;
                Ok((reject(&file), file.export.is_some(), file.has_dwarf(), input))
            });
            let why = match opened {
                Ok((None, is_export, has_dwarf, input)) => {
                    let is_poorer = exported.as_ref().is_some_and(|(has_lines, _)| *has_lines && !has_dwarf);
                    if !is_export && !is_poorer {
                        return Some(input);
                    }
                    if exported.as_ref().is_none_or(|(has_lines, _)| has_dwarf && !has_lines) {
                        exported = Some((has_dwarf, input));
                    }
                    continue;
                }
                Ok((Some(why), ..)) => why,
                Err(error) => error.cause.to_string(),
            };
            self.ignored.push(format!("ignored {}: {why}", path.display()));
        }
        exported.map(|(_, input)| input)
    }

    /// Where the search went, and what the user can do.
    pub fn advice(&self) -> String {
        const MAX_LISTED: usize = 4;
        let places: Vec<_> = self.looked.iter().map(|path| path.display().to_string()).collect();
        if places.is_empty() {
            return "it has no build ID or debug link to search by; build it with -g, or give `symidx store add` its --debug-file"
                .into();
        }
        let (mut by_id, by_link): (Vec<_>, Vec<_>) =
            places.iter().map(String::as_str).partition(|it| it.contains("/.build-id/"));
        // Each debug package that is added at once has a folder. The system's is the last.
        if by_id.len() > MAX_LISTED + 1 {
            by_id.splice(MAX_LISTED - 1..by_id.len() - 1, ["other debug folders"]);
        }
        let link = by_link
            .first()
            .filter(|_| by_id.is_empty())
            .copied()
            .or((!by_link.is_empty()).then_some("where its debug link leads"));
        format!(
            "looked in {}; install its debug package (-dbgsym, -dbg or -debuginfo), or set DEBUGINFOD_URLS",
            by_id.into_iter().chain(link).collect::<Vec<_>>().join(", ")
        )
    }
}
