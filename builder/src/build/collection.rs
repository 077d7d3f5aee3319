//! The files of some folders and packages, treated alike.

use super::member::Member;
use super::probe::Identity;
use super::single::assumed_release;
use super::threads;
use super::unpack::{Passed, unpack};
use crate::encode::Encoder;
use crate::error::{At, Cause, Error};
use crate::input::{Input, Listing, files_under, is_package};
use crate::options::Options;
use crate::unpacked::Unpacked;
use crate::warning::Built;
use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

/// A file of a package is known by the package's path, followed by its own.
#[derive(Default)]
pub struct Collection {
    files: Vec<PathBuf>,
    roots: Vec<PathBuf>,
    /// Below those roots that have one.
    debug_dirs: Vec<PathBuf>,
    unpacked: Unpacked,
    passed: HashMap<PathBuf, Passed>,
    /// Learning one may take decompressing the file.
    identities: HashMap<PathBuf, OnceLock<Option<Identity>>>,
    /// The unpacked files with DWARF, by build ID. They stand in for a package's `.build-id` links.
    debug_files: OnceLock<HashMap<Vec<u8>, PathBuf>>,
}

impl Collection {
    /// Adds the files of a folder or a package. Returns what could not be read below a folder, which costs only itself.
    ///
    /// A folder that has packages and no ELF file stands for its packages.
    pub fn add(&mut self, root: &Path, options: &Options<'_>) -> Result<Vec<Error>, Error> {
        if is_package(root) {
            return Self::of_package(root, options).map(|package| self.append(package)).map(|()| Vec::new());
        }
        let (packages, mut faults) = self.add_folder(root)?;
        faults.extend(
            packages.iter().filter_map(|it| Self::of_package(it, options).map(|it| self.append(it)).err()),
        );
        Ok(faults)
    }

    /// The same for a folder. If that stands for its packages, they are returned and not added.
    pub fn add_folder(&mut self, root: &Path) -> Result<(Vec<PathBuf>, Vec<Error>), Error> {
        let Listing { files, faults } = files_under(root)?;
        let is_of_use = |path: &PathBuf| Input::open(path).is_ok_and(|input| input.is_elf_or_index());
        // A package that was cut short enough shows only by its name.
        let is_meant_as_package = |path: &&PathBuf| {
            is_package(path)
                || path.extension().is_some_and(|it| ["deb", "ddeb", "rpm"].iter().any(|end| it == *end))
        };
        let packages = match files.iter().any(is_of_use) {
            true => Vec::new(),
            false => files.iter().filter(is_meant_as_package).cloned().collect(),
        };
        if packages.is_empty() {
            self.list(root, files);
        }
        Ok((packages, faults))
    }

    /// The files of a package.
    pub fn of_package(path: &Path, options: &Options<'_>) -> Result<Self, Error> {
        let mut own = Self::default();
        let package = Input::as_stored(&File::open(path).at(path)?, path.into())?;
        let files = threads::run(options.threads, || unpack(&package, &mut own.unpacked, options));
        let files = package.check_unchanged().and(files)?;
        own.list(path, files.iter().map(|(path, _)| path.clone()).collect());
        own.passed.extend(files.into_iter().filter_map(|(path, passed)| Some((path, passed?))));
        Ok(own)
    }

    /// Adds the files of `other`.
    pub fn append(&mut self, other: Self) {
        self.files.extend(other.files.into_iter().filter(|path| !self.identities.contains_key(path)));
        self.roots.extend(other.roots);
        self.debug_dirs.extend(other.debug_dirs);
        self.unpacked.append(other.unpacked);
        self.passed.extend(other.passed);
        self.identities.extend(other.identities);
        self.debug_files.take();
    }

    /// The room that its temporary files take.
    pub fn unpacked_size(&self) -> u64 {
        self.unpacked.size()
    }

    fn list(&mut self, root: &Path, files: Vec<PathBuf>) {
        self.roots.push(root.into());
        let folder = root.join("usr/lib/debug");
        self.debug_dirs.extend(
            (folder.is_dir() || files.iter().any(|path| path.starts_with(&folder))).then_some(folder),
        );
        let is_new = |path: &PathBuf| self.identities.insert(path.clone(), OnceLock::new()).is_none();
        self.files.extend(files.into_iter().filter(is_new));
    }

    /// A folder's regular files and a package's ELF files and indexes.
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// Opens any file but one that [has passed](Self::build_passed).
    pub fn open(&self, path: &Path) -> Result<Input, Error> {
        Input::open_among(path, Some(&self.unpacked))
    }

    /// What to call the files in an error.
    pub fn name(&self) -> PathBuf {
        self.roots.iter().map(|root| root.as_os_str()).collect::<Vec<_>>().join(", ".as_ref()).into()
    }

    pub(super) fn has_packages(&self) -> bool {
        self.roots.iter().any(|root| root.is_file())
    }

    /// How many bytes are yet to be read to index the file.
    pub fn size_to_read(&self, path: &Path) -> u64 {
        let on_disk = || path.metadata().map_or(0, |file| file.len());
        self.unpacked.get(path).map_or_else(on_disk, |(_, part)| part.end - part.start)
    }

    /// Whether the file came out of a package, so that only [`open`](Self::open) finds it.
    pub fn is_unpacked(&self, path: &Path) -> bool {
        self.unpacked.get(path).is_some()
    }

    /// Which build one of [`files`](Self::files) is, if it is an ELF file that can be read.
    pub fn known(&self, path: &Path) -> Option<&Identity> {
        let learn = || Identity::of(&self.open(path).ok()?).ok();
        let passed = self.passed.get(path).map(|passed| &passed.identity);
        passed.or_else(|| self.identities.get(path)?.get_or_init(learn).as_ref())
    }

    /// The same for any file, with the reason if it is not.
    pub fn identity(&self, path: &Path) -> Result<Identity, Error> {
        self.known(path).cloned().map_or_else(|| Identity::of(&self.open(path)?), Ok)
    }

    /// Runs `work` with options under which a build finds debug info among these files.
    pub fn with_options<T>(&self, options: &Options<'_>, work: impl FnOnce(&Options<'_>) -> T) -> T {
        let find = |id: &[u8]| self.debug_file(id).or_else(|| options.find_debug_file?(id));
        let mut options = Options { unpacked: Some(&self.unpacked), ..options.clone() };
        options.debug_dirs.extend(self.debug_dirs.iter().cloned());
        options.find_debug_file = Some(&find);
        work(&options)
    }

    fn debug_file(&self, id: &[u8]) -> Option<PathBuf> {
        let list = || {
            let kept = self.files.iter().filter(|path| self.is_unpacked(path));
            let identified = kept.filter_map(|path| Some((self.known(path)?, path)));
            identified
                .filter(|(it, _)| it.has_dwarf)
                .map(|(it, path)| (it.id.clone(), path.clone()))
                .collect()
        };
        self.debug_files.get_or_init(list).get(id).cloned()
    }

    pub(super) fn passed_member(&self, path: &Path) -> Option<Arc<Member>> {
        self.passed.get(path).map(|passed| passed.member.clone())
    }

    /// The index of a kernel's file that was read as its package passed, and not kept. `None` for any other.
    pub fn build_passed(&self, path: &Path, options: &Options<'_>) -> Option<Result<Built, Error>> {
        let Member { object, warnings } = &*self.passed.get(path)?.member;
        Some(threads::run(options.threads, || {
            let mut encoder = Encoder::new(options).assuming(assumed_release(object, path, options)?);
            let bytes: Result<_, Cause> = encoder.add(object).and_then(|()| encoder.finish());
            Ok(Built { bytes: bytes.at(path)?, warnings: warnings.clone() })
        }))
    }
}
