//! Reads what a stack walker needs: unwind rows and type layouts.

use crate::elf::Elf;
use crate::error::{Cause, Error};
use crate::input::Input;
use crate::locate::Search;
use crate::model::{Object, WalkerData};
use crate::options::{Options, Progress};
use crate::{load, types, unwind};

/// Reads whichever of the two `options` asks for, and returns it with its warnings.
pub fn read(input: &Input, options: &Options<'_>) -> Result<(WalkerData, Vec<String>), Error> {
    let (mut data, mut warnings) = (WalkerData::default(), Vec::new());
    if !options.unwind && options.types.is_empty() {
        return Ok((data, warnings));
    }
    let main = Elf::parse(input)?;
    let mut search = Search::new(options);
    let debug_input = search.debug_file(&main)?;
    let separate = debug_input.as_ref().map(Elf::parse).transpose()?;
    let debug = separate.as_ref().unwrap_or(&main);

    if options.unwind {
        options.report(Progress::Stage { name: "reading unwind info", steps: 0 });
        data.unwind = unwind::read(&main, debug, &mut warnings)?;
    }
    if !options.types.is_empty() {
        let absent = |why| Cause::Absent(why).at(main.path);
        if !debug.has_dwarf() {
            let rejected: String = search.warnings.iter().map(|warning| format!("{warning}; ")).collect();
            return Err(absent(format!("no debug info to read types from; {rejected}{}", search.advice())));
        }
        let supplement = search.supplement(debug).map_err(|path| {
            absent(format!(
                "its types are in the dwz file {}, which is missing; pass its folder as --debug-dir",
                path.display()
            ))
        })?;
        let supplement = supplement.as_ref().map(Elf::parse).transpose()?;
        data.types = types::read(&main, debug, supplement.as_ref(), options, &mut warnings)?;
    }
    Ok((data, warnings.iter().map(|warning| format!("{}: {warning}", main.path.display())).collect()))
}

/// For a file that has unwind info and nothing else to index.
pub fn bare_object(input: &Input) -> Result<Object, Error> {
    let file = Elf::parse(input)?;
    Ok(load::outline(&file, &file))
}
