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

impl<'a> DebugFiles<'a> {
    /// Finds the debug files of `input`, and keeps them open while `work` runs.
    pub fn with<T>(
        input: &Input,
        options: &Options<'_>,
        work: impl FnOnce(&DebugFiles<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let main = Elf::parse(input)?;
        let mut search = Search::new(options);
        let separate_input = search.debug_file(&main)?;
        let separate = separate_input.as_ref().map(Elf::parse).transpose()?;
        let advice = search.advice();

        let debug = separate.as_ref().unwrap_or(&main);
        let supplement_input = if debug.has_dwarf() { search.supplement(debug) } else { Ok(None) };
        let supplement = match &supplement_input {
            Ok(None) => Supplement::NotNeeded,
            Ok(Some(input)) => Supplement::Found(Elf::parse(input)?),
            Err(path) => Supplement::Missing(path.clone()),
        };
        let done = work(&DebugFiles { main, separate, supplement, ignored: search.ignored, advice });
        let mut inputs = [input].into_iter().chain(&separate_input).chain(supplement_input.iter().flatten());
        inputs.try_for_each(Input::check_unchanged).and(done)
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
