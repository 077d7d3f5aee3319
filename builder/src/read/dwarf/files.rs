//! A unit's file indexes, as paths.

use super::sections::Reader;
use crate::model::Location;
use crate::model::names::{Name, Names};
use crate::options::Options;
use foldhash::HashMap;
use gimli::{LineProgramHeader, UnitRef};

/// A place in the source, with its file as an index into a line program's list.
#[derive(Clone, Copy, Default)]
pub struct Position {
    file: u32,
    pub line: u32,
    column: u16,
}

impl Position {
    #[inline]
    pub fn new(file: u64, line: u64, column: u64, options: &Options<'_>) -> Self {
        let (file, line) = (file.try_into().unwrap_or(u32::MAX), line.try_into().unwrap_or(0));
        Self { file, line, column: options.column(column) }
    }

    pub fn without_file(self) -> Location {
        Location { file: Name::EMPTY, line: self.line, column: self.column }
    }
}

pub struct SourceFiles<'u, 'a> {
    unit: UnitRef<'u, Reader<'a>>,
    /// Other units may share it, each with a compilation directory of its own.
    header: Option<&'u LineProgramHeader<Reader<'a>>>,
    options: &'u Options<'u>,
    /// Most of the files hold none of the unit's code, so paths are joined at first use.
    paths: HashMap<u32, Name>,
    latest: Option<(u32, Name)>,
    scratch: Vec<u8>,
    /// An index that the table does not have.
    pub bad_index: Option<u32>,
}

impl<'u, 'a> SourceFiles<'u, 'a> {
    pub fn new(
        unit: UnitRef<'u, Reader<'a>>,
        header: Option<&'u LineProgramHeader<Reader<'a>>>,
        options: &'u Options<'u>,
    ) -> Self {
        Self {
            unit,
            header,
            options,
            paths: HashMap::default(),
            latest: None,
            scratch: Vec::new(),
            bad_index: None,
        }
    }

    #[inline]
    pub fn location(&mut self, position: Position, names: &mut Names) -> Location {
        let file = match self.latest {
            Some((index, path)) if index == position.file => path,
            _ => {
                self.paths.get(&position.file).copied().unwrap_or_else(|| self.resolve(position.file, names))
            }
        };
        self.latest = Some((position.file, file));
        Location { file, line: position.line, column: position.column }
    }

    #[cold]
    fn resolve(&mut self, index: u32, names: &mut Names) -> Name {
        // Before DWARF 5, files count from 1 and 0 means none.
        let Some(header) = self.header.filter(|header| index != 0 || header.version() >= 5) else {
            return Name::EMPTY;
        };
        if self.join_path(header, index.into()).is_none() {
            self.bad_index = Some(index);
            return Name::EMPTY;
        }
        self.options.map_path(&mut self.scratch);
        let name = names.intern(&self.scratch);
        self.paths.insert(index, name);
        name
    }

    /// Joins the parts as llvm-symbolizer does. `..` stays: a folder may be a link.
    fn join_path(&mut self, header: &LineProgramHeader<Reader<'a>>, index: u64) -> Option<()> {
        let file = header.file(index)?;
        let path = &mut self.scratch;
        path.clear();
        // From DWARF 5, directory 0 is the compilation directory itself.
        if file.directory_index() != 0 || header.version() < 5 {
            append(path, self.unit.comp_dir.map_or(&[], |dir| dir.slice()));
        }
        if let Some(directory) = file.directory(header) {
            append(path, self.unit.attr_string(directory).ok()?.slice());
        }
        append(path, self.unit.attr_string(file.path_name()).ok()?.slice());
        Some(())
    }
}

fn append(path: &mut Vec<u8>, part: &[u8]) {
    if matches!(part, [b'/', ..] | [b'A'..=b'Z' | b'a'..=b'z', b':', b'\\' | b'/', ..]) {
        path.clear();
    }
    if !part.is_empty() && path.last().is_some_and(|&last| last != b'/') {
        path.push(b'/');
    }
    path.extend_from_slice(part);
}
