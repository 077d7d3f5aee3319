//! An input with the files that hold its debug info.

use super::search::Search;
use crate::error::Error;
use crate::input::Input;
use crate::input::elf::Elf;
use crate::options::Options;
use std::path::PathBuf;

/// What every reader reads from.
pub struct DebugFiles<'a> {
    /// The input itself.
    pub main: Elf<'a>,
    /// Its separate debug file.
    pub separate: Option<Elf<'a>>,
    pub supplement: Supplement<'a>,
    /// Each file that was found and would not do, with the reason.
    pub ignored: Vec<String>,
    /// Where the separate debug file was sought, and what the user can do.
    pub advice: String,
}

/// The file that dwz moved shared DWARF to.
pub enum Supplement<'a> {
    NotNeeded,
    Found(Elf<'a>),
    /// The path that the DWARF gives for it.
    Missing(PathBuf),
}

impl<'a> Supplement<'a> {
    pub fn file(&self) -> Option<&Elf<'a>> {
        match self {
            Self::Found(file) => Some(file),
            Self::NotNeeded | Self::Missing(_) => None,
        }
    }
}

/// The files that a search has opened for an input.
pub struct DebugInputs {
    separate: Option<Input>,
    supplement: Result<Option<Input>, PathBuf>,
    ignored: Vec<String>,
    advice: String,
}

impl DebugInputs {
    pub fn find(input: &Input, options: &Options<'_>) -> Result<Self, Error> {
        let main = Elf::parse(input)?;
        let mut search = Search::new(options);
        let separate = search.debug_file(&main)?;
        let advice = search.advice();
        let debug = separate.as_ref().map_or(Ok(main), Elf::parse)?;
        let supplement = if debug.has_dwarf() { search.supplement(&debug) } else { Ok(None) };
        Ok(Self { separate, supplement, ignored: search.ignored, advice })
    }

    pub fn files<'a>(&'a self, input: &'a Input) -> Result<DebugFiles<'a>, Error> {
        Ok(DebugFiles {
            main: Elf::parse(input)?,
            separate: self.separate.as_ref().map(Elf::parse).transpose()?,
            supplement: match &self.supplement {
                Ok(None) => Supplement::NotNeeded,
                Ok(Some(input)) => Supplement::Found(Elf::parse(input)?),
                Err(path) => Supplement::Missing(path.clone()),
            },
            ignored: self.ignored.clone(),
            advice: self.advice.clone(),
        })
    }

    pub fn check_unchanged(&self, input: &Input) -> Result<(), Error> {
        let mut inputs = [input].into_iter().chain(&self.separate).chain(self.supplement.iter().flatten());
        inputs.try_for_each(Input::check_unchanged)
    }
}

impl<'a> DebugFiles<'a> {
    /// Finds the debug files of `input`, and keeps them open while `work` runs.
    pub fn with<T>(
        input: &Input,
        options: &Options<'_>,
        work: impl FnOnce(&DebugFiles<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let inputs = DebugInputs::find(input, options)?;
        let done = work(&inputs.files(input)?);
        inputs.check_unchanged(input).and(done)
    }

    /// The file that has the DWARF, if any has.
    pub fn debug(&self) -> &Elf<'a> {
        self.separate.as_ref().unwrap_or(&self.main)
    }

    /// Why there is no debug info, and what to do about it.
    pub fn explain_absence(&self) -> String {
        let ignored: String = self.ignored.iter().map(|ignored| format!("{ignored}; ")).collect();
        ignored + &self.advice
    }
}
