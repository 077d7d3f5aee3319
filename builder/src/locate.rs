//! Finds the files that hold an ELF's debug info.

use crate::elf::Elf;
use crate::error::{Cause, Error};
use crate::input::Input;
use crate::options::Options;
use std::ffi::OsStr;
use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const SYSTEM_DEBUG_DIR: &str = "/usr/lib/debug";

/// A search for debug info, and what it has to report.
pub struct Search<'a> {
    options: &'a Options<'a>,
    /// Every path that was tried.
    pub looked: Vec<PathBuf>,
    pub warnings: Vec<String>,
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().fold(String::new(), |mut text, byte| {
        let _ = write!(text, "{byte:02x}");
        text
    })
}

pub fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// The folder of the file that `path` leads to.
pub fn real_folder(path: &Path) -> PathBuf {
    let real = path.canonicalize().or_else(|_| std::path::absolute(path)).unwrap_or_else(|_| path.to_owned());
    real.parent().map(Path::to_owned).unwrap_or_default()
}

fn below(root: &Path, absolute: &Path) -> PathBuf {
    root.join(absolute.strip_prefix("/").unwrap_or(absolute))
}

fn split_at_nul(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let end = bytes.iter().position(|&byte| byte == 0)?;
    Some((&bytes[..end], &bytes[end + 1..]))
}

/// The file name and CRC in `.gnu_debuglink`.
fn debug_link<'a>(file: &Elf<'a>) -> Option<(&'a Path, u32)> {
    let data = file.section(".gnu_debuglink")?.data;
    let (name, _) = split_at_nul(data)?;
    let crc = data.get((name.len() + 1).next_multiple_of(4)..)?.get(..4)?;
    Some((path_of(name), file.integer(crc) as u32))
}

/// The path and the identifying bytes of the file that dwz moved shared DWARF to.
fn supplement_link<'a>(file: &Elf<'a>) -> Option<(&'a Path, &'a [u8])> {
    if let Some(link) = file.section(".gnu_debugaltlink") {
        return split_at_nul(link.data).map(|(path, id)| (path_of(path), id));
    }
    debug_sup(file).filter(|(path, _)| !path.as_os_str().is_empty())
}

/// The path and checksum in DWARF 5's `.debug_sup`.
fn debug_sup<'a>(file: &Elf<'a>) -> Option<(&'a Path, &'a [u8])> {
    let (path, rest) = split_at_nul(file.section(".debug_sup")?.data.get(3..)?)?;
    let (&length, checksum) = rest.split_first()?;
    Some((path_of(path), checksum.get(..length.into())?))
}

/// Why `candidate` is not the debug file of `main`, if it is not.
fn mismatch(main: &Elf<'_>, candidate: &Elf<'_>) -> Option<String> {
    if !main.build_id.is_empty() && !candidate.build_id.is_empty() {
        let (wanted, found) = (main.build_id, candidate.build_id);
        return (wanted != found).then(|| format!("its build ID is {}, not {}", hex(found), hex(wanted)));
    }
    if let Some((_, wanted)) = debug_link(main) {
        let found = crc32fast::hash(candidate.bytes);
        return (wanted != found).then(|| format!("its CRC is {found:08x}, not {wanted:08x}"));
    }
    if !candidate.is_debug_only() {
        return (main.id() != candidate.id()).then(|| "its code differs".to_owned());
    }
    let layout = |file: &Elf| -> Vec<_> {
        file.sections.iter().filter(|section| section.is_allocated()).map(|section| section.range()).collect()
    };
    (layout(main) != layout(candidate)).then(|| "its sections differ".to_owned())
}

impl Options<'_> {
    fn all_debug_dirs(&self) -> impl Iterator<Item = &Path> {
        self.debug_dirs.iter().map(PathBuf::as_path).chain([Path::new(SYSTEM_DEBUG_DIR)])
    }

    /// Where the debug folders would keep the debug file of this build ID.
    ///
    /// Not covered by the compatibility promise.
    #[doc(hidden)]
    pub fn build_id_paths(&self, id: &[u8]) -> Vec<PathBuf> {
        let Some((first, rest)) = id.split_first() else { return Vec::new() };
        self.all_debug_dirs()
            .map(|dir| dir.join(format!(".build-id/{first:02x}/{}.debug", hex(rest))))
            .collect()
    }
}

impl<'a> Search<'a> {
    pub fn new(options: &'a Options<'a>) -> Self {
        Self { options, looked: Vec::new(), warnings: Vec::new() }
    }

    /// The separate debug file of `main`, unless it holds its own DWARF.
    pub fn debug_file(&mut self, main: &Elf<'_>) -> Result<Option<Input>, Error> {
        if let Some(path) = &self.options.debug_file {
            let input = Input::open(path)?;
            return match mismatch(main, &Elf::parse(&input)?) {
                Some(why) => {
                    Err(Cause::Mismatch(format!("not the debug file of {}: {why}", main.path.display()))
                        .at(path))
                }
                None => Ok(Some(input)),
            };
        }
        if main.has_dwarf() {
            return Ok(None);
        }
        let folder = real_folder(main.path);
        let mut candidates = self.options.build_id_paths(main.build_id);
        if let Some((name, _)) = debug_link(main) {
            candidates.extend([folder.join(name), folder.join(".debug").join(name)]);
            candidates.extend(
                self.options
                    .all_debug_dirs()
                    .flat_map(|dir| [below(dir, &folder).join(name), dir.join(name)]),
            );
        } else if let Some(name) =
            main.path.file_name().filter(|_| main.is_relocatable && !main.build_id.is_empty())
        {
            // Kernel packages mirror the modules' tree, uncompressed, and add no link.
            let name = name.to_string_lossy();
            let stem = name.find(".ko").map_or(&*name, |at| &name[..at + 3]);
            let folder = folder.strip_prefix("/usr").unwrap_or(&folder);
            for mirror in self
                .options
                .all_debug_dirs()
                .flat_map(|dir| [below(dir, folder), below(&dir.join("usr"), folder)])
            {
                candidates.extend([mirror.join(stem), mirror.join(format!("{stem}.debug"))]);
            }
        }
        Ok(self.first_match(candidates, main.build_id, |candidate| {
            let adds_nothing = !candidate.has_dwarf() && (main.has_symtab() || !candidate.has_symtab());
            mismatch(main, candidate).or(adds_nothing.then(|| "it has no debug info".to_owned()))
        }))
    }

    /// The dwz file that `debug` refers to: `Err` with its path if it cannot be found.
    pub fn supplement(&mut self, debug: &Elf<'_>) -> Result<Option<Input>, PathBuf> {
        let Some((path, id)) = supplement_link(debug) else { return Ok(None) };
        let folder = real_folder(debug.path);
        let mut candidates = vec![folder.join(path)];
        candidates.extend(self.options.build_id_paths(id));
        // A debug package may be unpacked anywhere: try its path below each likely root.
        let inside =
            path.strip_prefix(SYSTEM_DEBUG_DIR).ok().or(path.file_name().map(Path::new)).unwrap_or(path);
        candidates
            .extend(self.options.all_debug_dirs().chain(folder.ancestors()).map(|root| below(root, inside)));
        let found = self.first_match(candidates, id, |candidate| {
            let is_match =
                candidate.build_id == id || debug_sup(candidate).is_some_and(|(_, checksum)| checksum == id);
            (!is_match).then(|| format!("it is not the dwz file {}", hex(id)))
        });
        found.map(Some).ok_or_else(|| path.to_owned())
    }

    fn first_match(
        &mut self,
        paths: Vec<PathBuf>,
        id: &[u8],
        reject: impl Fn(&Elf<'_>) -> Option<String>,
    ) -> Option<Input> {
        let find = self.options.find_debug_file.filter(|_| !id.is_empty());
        for path in paths.into_iter().chain(find.into_iter().filter_map(|find| find(id))) {
            if self.looked.contains(&path) {
                continue;
            }
            self.looked.push(path.clone());
            if !path.exists() {
                continue;
            }
            let opened = Input::open(&path).and_then(|input| Ok((reject(&Elf::parse(&input)?), input)));
            let why = match opened {
                Ok((None, input)) => return Some(input),
                Ok((Some(why), _)) => why,
                Err(error) => error.cause.to_string(),
            };
            self.warnings.push(format!("ignored {}: {why}", path.display()));
        }
        None
    }

    /// Where the search went, and what the user can do.
    pub fn advice(&self) -> String {
        let places: Vec<_> = self.looked.iter().map(|path| path.display().to_string()).collect();
        if places.is_empty() {
            return "it has no build ID or debug link to search by; build it with -g, or pass --debug-file"
                .into();
        }
        format!(
            "looked in {}; install its debug package (-dbgsym, -dbg or -debuginfo), pass --debug-file or \
             --debug-dir, or set DEBUGINFOD_URLS and run `symidx store fetch`",
            places.join(", ")
        )
    }
}
