//! What a few requests need of a linked file's own DWARF, and an index leaves out.

use gimli::{AttributeValue, DwarfSections, EndianSlice, FileEntry, Operation, RunTimeEndian, UnitRef};
use object::{Object, ObjectKind};
use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::path::PathBuf;
use symidx_builder::Input;
use symidx_builder::debug_section;

type Reader<'a> = EndianSlice<'a, RunTimeEndian>;
type Entry<'a> = gimli::DebuggingInformationEntry<Reader<'a>>;

#[derive(Clone, Debug, Default)]
pub struct Declaration {
    pub file: String,
    pub line: u64,
}

/// Where each variable with a fixed address is declared.
pub fn declarations(input: &Input) -> BTreeMap<u64, Declaration> {
    let mut found = BTreeMap::new();
    for_each_unit(input, |unit| {
        let mut entries = unit.entries();
        while let Ok(Some(entry)) = entries.next_dfs() {
            if entry.tag() == gimli::DW_TAG_variable {
                found.extend(fixed_address(unit, entry).and_then(|at| Some((at, declaration(unit, entry)?))));
            }
        }
    });
    found
}

/// Each source file's path as a frame has it, and as the compiler was given it.
pub fn relative_paths(input: &Input) -> HashMap<String, String> {
    let mut paths = HashMap::new();
    for_each_unit(input, |unit| {
        let files = unit.line_program.iter().flat_map(|program| program.header().file_names());
        paths.extend(files.filter_map(|file| source_paths(unit, file)));
    });
    paths
}

/// Skips whatever cannot be read.
fn for_each_unit(input: &Input, mut visit: impl FnMut(UnitRef<'_, Reader<'_>>)) {
    let Ok(file) = object::File::parse(input.bytes()) else { return };
    if file.kind() == ObjectKind::Relocatable {
        return;
    }
    let Ok(sections) = DwarfSections::load(|id| {
        Ok::<Cow<'_, [u8]>, Infallible>(debug_section(input, id.name()).unwrap_or_default())
    });
    let endian = if file.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
    let dwarf = sections.borrow(|contents| EndianSlice::new(contents, endian));
    let mut headers = dwarf.units();
    while let Ok(Some(header)) = headers.next() {
        if let Ok(unit) = dwarf.unit(header) {
            visit(unit.unit_ref(&dwarf));
        }
    }
}

fn fixed_address<'a>(unit: UnitRef<'_, Reader<'a>>, variable: &Entry<'a>) -> Option<u64> {
    let expression = variable.attr_value(gimli::DW_AT_location)?.exprloc_value()?;
    let mut operations = expression.operations(unit.encoding());
    let base = match operations.next().ok()?? {
        Operation::Address { address } => address,
        Operation::AddressIndex { index } => unit.address(index).ok()?,
        _ => return None,
    };
    match operations.next().ok()? {
        None => Some(base),
        Some(Operation::PlusConstant { value }) => base.checked_add(value),
        // The address is the variable's value, or holds only a piece of it.
        Some(_) => None,
    }
}

fn declaration<'a>(unit: UnitRef<'_, Reader<'a>>, variable: &Entry<'a>) -> Option<Declaration> {
    // A definition leaves out what an earlier declaration has said.
    let origin =
        variable.attr_value(gimli::DW_AT_specification).or(variable.attr_value(gimli::DW_AT_abstract_origin));
    let origin = match origin {
        Some(AttributeValue::UnitRef(offset)) => unit.entry(offset).ok(),
        _ => None,
    };
    let number =
        |name| variable.attr(name).or(origin.as_ref().and_then(|origin| origin.attr(name)))?.udata_value();
    let file = unit.line_program.as_ref()?.header().file(number(gimli::DW_AT_decl_file)?)?;
    Some(Declaration { file: source_paths(unit, file)?.0, line: number(gimli::DW_AT_decl_line)? })
}

/// A file's whole path, and its path from the compilation folder.
fn source_paths<'a>(unit: UnitRef<'_, Reader<'a>>, file: &FileEntry<Reader<'a>>) -> Option<(String, String)> {
    let text = |value| Some(PathBuf::from(&*unit.attr_string(value).ok()?.to_string_lossy()));
    let folder = file.directory(unit.line_program.as_ref()?.header()).and_then(text).unwrap_or_default();
    let name = text(file.path_name())?;
    // Folder 0 is the compilation folder itself.
    let (base, relative) = match file.directory_index() {
        0 => (folder, name),
        _ => (
            PathBuf::from(&*unit.comp_dir.map(|dir| dir.to_string_lossy()).unwrap_or_default()),
            folder.join(name),
        ),
    };
    Some((base.join(&relative).display().to_string(), relative.display().to_string()))
}
