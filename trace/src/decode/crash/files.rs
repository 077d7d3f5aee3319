//! The builds that a frame's file may be.

use crate::file_names::{are_named_alike, is_file_of};
use foldhash::HashMap;
use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use symidx_base::{FileKey, rooted};
use symidx_model::{BuildId, ElfFile, Miss, NameSource};
use symidx_store::FileOptions;
use symidx_symbolizer::process::options_under;
use symidx_symbolizer::{Indexed, Indexer, Module, Space};

/// Past this many, the files that were opened are forgotten.
const MAX_KNOWN: usize = 1024;
/// Where a file may be of which only the name is known.
#[rustfmt::skip]
const USUAL_FOLDERS: [&str; 14] = [
    "/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu", "/lib/x86_64-linux-gnu", "/lib/aarch64-linux-gnu",
    "/usr/lib64", "/lib64", "/usr/lib", "/lib", "/usr/local/lib", "/usr/bin", "/usr/sbin", "/usr/libexec",
    "/usr/local/bin", "/usr/local/sbin",
];

pub struct Build {
    pub module: Arc<Module>,
    /// Its file, for the code.
    pub elf: Option<ElfFile>,
}

/// A TARGET, to whose files decoding is limited.
pub enum Only {
    File(Indexed, Option<PathBuf>),
    Process(Arc<Space>),
}

pub struct Files {
    indexer: Indexer,
    root: Option<PathBuf>,
    pub only: Option<Only>,
    by_id: HashMap<(BuildId, String), Arc<Module>>,
    by_file: HashMap<FileKey, Arc<Module>>,
    /// The name and build ID of each index that was added to the store.
    added: OnceCell<Vec<(String, BuildId)>>,
}

fn module_of(name: &str, found: Result<Indexed, Miss>) -> Arc<Module> {
    let id = found.as_ref().ok().and_then(Indexed::build_id);
    Module::new(name, id, found.map_or_else(NameSource::Missing, NameSource::Index)).into()
}

impl Files {
    pub fn new(indexer: Indexer, root: Option<PathBuf>) -> Self {
        let (only, by_id, by_file, added) = Default::default();
        Self { indexer, root, only, by_id, by_file, added }
    }

    /// The ELF file at `path`, which is under the root if there is one.
    pub fn open(&self, path: &str) -> Option<(ElfFile, PathBuf)> {
        let here = self
            .root
            .as_ref()
            .map_or(Some(path.into()), |root| rooted::resolve(root, &Path::new("/").join(path)))?;
        Some((ElfFile::open(&here).filter(|elf| elf.image().is_some())?, here))
    }

    /// Where the text says that the file is, or else where such files usually are.
    pub fn places(file: &str) -> Vec<String> {
        let usual =
            USUAL_FOLDERS.iter().filter(|_| !file.contains('/')).map(|folder| format!("{folder}/{file}"));
        [file.into()].into_iter().chain(usual).collect()
    }

    pub fn at_path(&mut self, path: &str) -> Option<Build> {
        let (elf, here) = self.open(path)?;
        let key = FileKey::from(&here.metadata().ok()?);
        if self.by_file.len() > MAX_KNOWN {
            self.by_file.clear();
        }
        let options = || {
            self.root
                .as_ref()
                .map_or_else(FileOptions::default, |root| options_under([root.clone()], Path::new(path)))
        };
        let module = self
            .by_file
            .entry(key)
            .or_insert_with(|| module_of(path, self.indexer.by_image(&elf, &here, &options())));
        Some(Build { module: module.clone(), elf: Some(elf) })
    }

    pub fn with_id(&mut self, id: &BuildId, file: &str) -> Build {
        let key = (id.clone(), file.to_owned());
        if !self.by_id.contains_key(&key) {
            let has_id = |path: &String| {
                self.open(path).and_then(|(elf, _)| elf.image()?.build_id()).as_ref() == Some(id)
            };
            let here = Self::places(file).into_iter().find(has_id).and_then(|path| self.at_path(&path));
            let module = here
                .map_or_else(|| module_of(file, self.indexer.by_name(id, Path::new(file))), |it| it.module);
            if self.by_id.len() > MAX_KNOWN {
                self.by_id.clear();
            }
            self.by_id.insert(key.clone(), module);
        }
        Build { module: self.by_id[&key].clone(), elf: None }
    }

    /// The indexes that lookups made are left out, since they are of whatever once ran here.
    pub fn in_store(&mut self, file: &str) -> Vec<Build> {
        let added = self.added.get_or_init(|| self.indexer.store.added_programs());
        let ids = Vec::from_iter(
            added.iter().filter(|(name, _)| are_named_alike(name, file)).map(|(_, id)| id.clone()),
        );
        ids.iter().map(|id| self.with_id(id, file)).collect()
    }
}

impl Only {
    /// Its build of the file that has this name or build ID. A frame that names none may be in a program's own.
    pub fn build_of(&self, file: &str, id: Option<&BuildId>) -> Option<Build> {
        match self {
            Self::File(indexed, path) => {
                let has_id = id.is_some() && indexed.build_id().as_ref() == id;
                (file.is_empty() || has_id || is_file_of(&indexed.name(), path.as_deref(), file)).then(|| {
                    Build {
                        module: Arc::new(indexed.clone().into()),
                        elf: path.as_deref().and_then(ElfFile::open),
                    }
                })
            }
            Self::Process(space) => {
                let code =
                    || space.mappings().into_iter().flat_map(|it| it.from(0)).filter(|it| it.is_executable);
                // A process may have two files of one name.
                let mapping = code().find(|it| *it.file.path == *Path::new(file));
                let mapping = mapping
                    .or_else(|| code().find(|it| are_named_alike(&it.file.path.to_string_lossy(), file)));
                let module = space.locate(mapping.filter(|_| !file.is_empty())?.range.start).module?;
                Some(Build { module: module.clone(), elf: None })
            }
        }
    }
}
