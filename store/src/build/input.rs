//! Files that are read to be indexed or stored, each opened only if it is what it should be.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use symidx_builder::{Cause, Error, Identity, Input, Options, open_debug_file};
use symidx_model::{BuildId, ElfFile};

/// An input that can also be handed to a child process.
#[derive(Clone, derive_more::Deref)]
pub(crate) struct InputFile {
    #[deref(forward)]
    input: Arc<Input>,
    /// `None` if it is only in memory. Its path may by now lead elsewhere.
    file: Option<Arc<File>>,
}

impl InputFile {
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let input = Input::open(&path)?;
        Ok(Self {
            file: Some(File::open(&path).map_err(|error| Cause::Io(error).at(input.path()))?.into()),
            input: input.into(),
        })
    }

    /// `None` for an image in a process's memory, which has lost its sections.
    pub fn of(elf: &ElfFile, path: &Path) -> Option<Result<Self, Error>> {
        let failed = |error| Cause::Io(error).at(path);
        let copied = |bytes| Input::from_bytes(bytes, path).map(Self::from);
        Some(match elf {
            ElfFile::Memory(..) => return None,
            ElfFile::Bytes(bytes) => copied(bytes.clone()),
            ElfFile::File(file, Some(member)) => {
                let mut bytes = vec![0; (member.end - member.start) as usize];
                file.read_exact_at(&mut bytes, member.start).map_err(failed).and_then(|()| copied(bytes))
            }
            ElfFile::File(file, None) => {
                let own = file.try_clone().map_err(failed);
                own.and_then(|own| {
                    Ok(Self { input: Input::from_file(file, path)?.into(), file: Some(own.into()) })
                })
            }
        })
    }

    pub fn file(&self) -> Option<&File> {
        self.file.as_deref()
    }

    pub fn shared(&self) -> Arc<Input> {
        self.input.clone()
    }
}

impl From<Input> for InputFile {
    fn from(input: Input) -> Self {
        Self { input: input.into(), file: None }
    }
}

/// The ELF file at `path`, if it is the build `id`.
pub fn open_build(path: &Path, id: &BuildId, options: &Options<'_>) -> Option<Input> {
    open_debug_file(path, options)
        .ok()
        .filter(|input| Identity::of(input).is_ok_and(|it| it.id == id.as_bytes()))
}
