//! Reads what a stack walker needs: unwind rows and type layouts.

use crate::elf::Elf;
use crate::error::{Cause, Error};
use crate::input::Input;
use crate::locate::Search;
use crate::model::{Object, Section, WalkerData};
use crate::options::{Options, Progress};
use crate::{kernel, types, unwind};
use std::os::unix::ffi::OsStrExt;
use symidx_format::records::object_flags;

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

/// An object that says which file it is of and where that loads, and has no symbols or lines.
pub fn bare_object(input: &Input) -> Result<Object, Error> {
    let file = Elf::parse(input)?;
    let flag = |flag, is_set| if is_set { flag } else { 0 };
    let sections = file.sections.iter().filter(|section| section.is_allocated()).map(|section| Section {
        name: section.name.to_vec(),
        address: section.address,
        size: section.size,
        alignment: section.alignment,
        flags: section.flags,
    });
    let file_name = file.path.file_name().unwrap_or_default().as_bytes();
    Ok(Object {
        name: if kernel::is_module(&file) {
            kernel::module_name(&file, file_name)
        } else {
            file_name.to_vec()
        },
        build_id: file.id(),
        machine: file.machine.0,
        flags: flag(object_flags::RELOCATABLE, file.is_relocatable)
            | flag(object_flags::CONTENT_ID, file.needs_content_id()),
        segments: if file.is_debug_only() { Vec::new() } else { file.segments.clone() },
        sections: sections.collect(),
        ..Object::default()
    })
}
