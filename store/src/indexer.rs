//! The ways to ask an [`Indexer`] for an index.

use crate::build;
use crate::disk::{ByRelease, Check, fitted, is_outdated, open_embedded};
use crate::settings::{FileOptions, Indexer, Mode, WalkerData};
use std::fs::File;
use std::path::{Path, PathBuf};
use symidx_base::{Cause, WarningKind};
use symidx_model::{BuildId, ElfFile, ElfImage, Error, Indexed, Miss, Reason};

/// The build ID of `elf`, or with the builder, the content ID of a file that has none.
pub fn id_of(elf: &ElfFile) -> Option<BuildId> {
    elf.image()?.build_id().or_else(|| build::content_id(elf))
}

impl Indexer {
    /// The index of a build whose file is not at hand.
    pub fn by_build_id(&self, id: &BuildId) -> Result<Indexed, Miss> {
        self.by_name(id, Path::new(""))
    }

    /// The same, for a file that was at `path`, which tells apart programs that share the ID.
    pub fn by_name(&self, id: &BuildId, path: &Path) -> Result<Indexed, Miss> {
        let candidates = self.store.candidates(id, Check::AndSeal);
        let stored = candidates.for_name(path)?;
        let old = stored.map(|stored| stored.indexed.clone());
        let may_improve =
            stored.is_none_or(|it| !it.is_rival() && (!it.indexed.is_complete() || is_outdated(&it.indexed)));
        let indexed = match may_improve && self.mode != Mode::StoreOnly {
            true => build::improve_by_build_id(self, id, old, &candidates),
            false => old.ok_or_else(|| self.store.absent(id)),
        };
        indexed.map_err(|miss| candidates.explain(miss))
    }

    /// The index of an ELF image, which a process knows as `path`. It is built into the store unless the image
    /// carries it, or it is there.
    pub fn by_image(&self, elf: &ElfFile, path: &Path, options: &FileOptions) -> Result<Indexed, Miss> {
        // A mapped data file is not to be decompressed in search of an ELF.
        let image = elf.image().ok_or_else(|| {
            Reason::MissingComponent.because(format_args!("{}: not an ELF file", path.display()))
        })?;
        self.unless_embedded(&image, path, options, || self.apart_from_image(elf, &image, path, options))
    }

    /// The index that `image` carries, unless that lacks something and `find` gives more.
    fn unless_embedded<E>(
        &self,
        image: &ElfImage<'_>,
        path: &Path,
        options: &FileOptions,
        find: impl FnOnce() -> Result<Indexed, E>,
    ) -> Result<Indexed, E> {
        match self.store.embedded_in(image, path).filter(|_| options.debug_file.is_none()) {
            None => find(),
            Some(Ok(own)) if own.has_all_lines() => Ok(own),
            Some(Ok(own)) => Ok(find().ok().filter(Indexed::has_all_lines).unwrap_or(own)),
            Some(Err(why)) => {
                let path = path.display();
                self.warn(WarningKind::DamagedIndex, format_args!("cannot use the index in {path}: {why}"));
                find()
            }
        }
    }

    fn apart_from_image(
        &self,
        elf: &ElfFile,
        image: &ElfImage<'_>,
        path: &Path,
        options: &FileOptions,
    ) -> Result<Indexed, Miss> {
        let miss = |reason: Reason, why: &str| reason.because(format_args!("{}: {why}", path.display()));
        if let Some(built) = build::index_image(self, elf, path, options) {
            return built;
        }
        let id = image
            .build_id()
            .ok_or_else(|| miss(Reason::NoBuildId, "it has no build ID to find an index by"))?;
        let stored = self.store.find_for_image(&id, image, path);
        if let Some(stored) = stored.as_ref().filter(|stored| stored.is_complete()) {
            return Ok(stored.clone());
        }
        let why = "the index with its build ID is of another program; run `symidx store add` on this one";
        let fit = |indexed| fitted(&indexed, image).ok_or_else(|| miss(Reason::BuildIdMismatch, why));
        self.by_name(&id, path).and_then(fit).or_else(|miss| stored.ok_or(miss))
    }

    /// The same for a file that a user named, which may be compressed, or a list of symbols.
    pub fn by_path(&self, path: &Path, options: &FileOptions) -> Result<Indexed, Error> {
        let elf = ElfFile::open(path);
        let image = elf.as_ref().and_then(ElfFile::image);
        let find = || {
            build::index_path(self, path, options).unwrap_or_else(|| {
                File::open(path).map_err(|error| Cause::Io(error).at(path))?;
                let why = "not a symidx index, or an ELF file with a build ID";
                let found = elf.as_ref().filter(|elf| id_of(elf).is_some()).zip(image.as_ref());
                let (elf, image) =
                    found.ok_or_else(|| Error::Unsuitable(format!("{}: {why}", path.display())))?;
                Ok(self.apart_from_image(elf, image, path, options)?)
            })
        };
        match &image {
            Some(image) => self.unless_embedded(image, path, options, find),
            None => find(),
        }
    }

    /// An index of `elf` that holds what is `wanted`: the store's, or else one that is made for it and holds no more.
    pub fn walker_data(
        &self,
        elf: &ElfFile,
        path: &Path,
        wanted: WalkerData<'_>,
        options: &FileOptions,
    ) -> Result<Indexed, Error> {
        let stored = || {
            let image = elf.image()?;
            let own = open_embedded(&image, self.store.folders().first().map(PathBuf::as_path));
            let is_enough = |it: &Indexed| wanted.is_held_by(it);
            let own = own.and_then(Result::ok).filter(is_enough).map(|own| own.of_file(path));
            own.or_else(|| self.store.find_for_image(&id_of(elf)?, &image, path).filter(is_enough))
        };
        if let Some(stored) = options.debug_file.is_none().then(stored).flatten() {
            return Ok(stored);
        }
        let why = match wanted {
            WalkerData::Types([]) => "name the types to export with --type",
            _ => match build::walker_data(self, elf, path, wanted, options) {
                Some(built) => return built,
                None => {
                    "the file cannot be read here, and the store has no index of it with unwind rows or those types"
                }
            },
        };
        Err(Error::Unsuitable(format!("{}: {why}", path.display())))
    }

    /// The debug file of a build, among those that `options` and the indexer name.
    pub fn debug_file_of(&self, id: &BuildId, options: &FileOptions) -> Option<PathBuf> {
        build::debug_file_of(self, id, options)
    }

    /// Asks the servers for a kernel or a module by its release, and keeps the first that `fits`.
    pub fn fetch_by_release(
        &self,
        wanted: ByRelease<'_>,
        fits: &dyn Fn(&Indexed) -> bool,
    ) -> Result<Option<Indexed>, Miss> {
        if self.has_index_servers() { build::fetch_by_release(self, wanted, fits) } else { Ok(None) }
    }

    /// The builds of a module among [`module_files`](Self::module_files), and why the other files of that name will not do.
    ///
    /// `known` stands for any file of its own build.
    pub fn module_in_files(
        &self,
        name: &str,
        release: Option<&str>,
        id: Option<&BuildId>,
        known: Option<&Indexed>,
    ) -> Vec<Result<Indexed, String>> {
        build::module_in_files(self, name, release, id, known)
    }
}
