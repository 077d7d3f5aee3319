//! An input that can also be handed to a child process.

use std::fs::File;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use symidx_builder::{Cause, Error, Input};

pub(crate) struct OpenElf {
    input: Input,
    /// `None` if it is only in memory. Its path may by now lead elsewhere.
    file: Option<File>,
}

impl OpenElf {
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let input = Input::open(&path)?;
        Ok(Self { file: Some(File::open(&path).map_err(|error| Cause::Io(error).at(input.path()))?), input })
    }

    pub fn from_file(file: &File, path: PathBuf) -> Result<Self, Error> {
        let own = file.try_clone().map_err(|error| Cause::Io(error).at(&path))?;
        Ok(Self { input: Input::from_file(file, path)?, file: Some(own) })
    }

    pub fn from_bytes(bytes: Vec<u8>, path: impl Into<PathBuf>) -> Result<Self, Error> {
        Ok(Self { input: Input::from_bytes(bytes, path)?, file: None })
    }

    pub fn file(&self) -> Option<&File> {
        self.file.as_ref()
    }
}

impl From<Input> for OpenElf {
    fn from(input: Input) -> Self {
        Self { input, file: None }
    }
}

impl Deref for OpenElf {
    type Target = Input;

    fn deref(&self) -> &Input {
        &self.input
    }
}
