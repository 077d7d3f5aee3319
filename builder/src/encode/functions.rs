//! The function and file tables, which all objects share.

use crate::model::names::{Name, Names, Renamer};
use crate::model::{Location, NO_SCOPE, Object};
use foldhash::HashMap;
use std::cmp::Reverse;
use symidx_format::block::{Place, SharedWidths};
use symidx_format::records::TextRef;
use symidx_format::{bits, table};

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct FunctionRecord {
    name: Name,
    home_file: u32,
    base_line: u32,
    has_start_line: bool,
}

#[derive(Default)]
pub struct FunctionTables {
    functions: Vec<FunctionRecord>,
    numbers: HashMap<FunctionRecord, u32>,
    /// A file's number is its path's.
    paths: Names,
}

/// How one object's functions and files appear in the tables.
pub struct Numbering {
    functions: Vec<(u32, FunctionRecord)>,
    /// By the path's name in the object.
    files: Vec<u32>,
    pub widths: SharedWidths,
}

impl Numbering {
    pub fn function(&self, function: u32) -> u32 {
        self.functions[function as usize].0
    }

    pub fn file(&self, path: Name) -> u32 {
        self.files[path.index()]
    }

    /// `location` as a place in `function`, whose scope the block numbers `scope`.
    #[inline]
    pub fn place(&self, scope: u32, function: u32, location: Location) -> Place {
        let record = &self.functions[function as usize].1;
        let file = self.files[location.file.index()];
        let near = location.line.checked_sub(record.base_line).filter(|_| file == record.home_file);
        Place { scope, file, line: location.line, near, column: location.column }
    }
}

/// What an object's rows and calls say of one function.
#[derive(Clone, Copy, Default)]
struct Usage {
    inlined_calls: u32,
    /// The majority's file, by Boyer and Moore's vote.
    home_file: Name,
    lead: u32,
    /// The lowest line seen in that file.
    lowest_line: u32,
}

impl Usage {
    #[inline]
    fn vote(&mut self, location: Location) {
        if self.lead == 0 && self.home_file != location.file {
            self.home_file = location.file;
            self.lowest_line = 0;
        }
        if self.home_file != location.file {
            self.lead -= 1;
            return;
        }
        self.lead += 1;
        if self.lowest_line == 0 || (1..self.lowest_line).contains(&location.line) {
            self.lowest_line = location.line;
        }
    }
}

impl FunctionTables {
    pub fn add(&mut self, Object { code, calls: of_calls, .. }: &Object, names: &mut Names) -> Numbering {
        let mut usage = vec![Usage::default(); code.functions.len()];
        let mut is_file = vec![false; code.names.len()];
        let mut line_bits = 0;
        let calls = code.scopes.iter().filter(|scope| scope.parent != NO_SCOPE);
        calls.clone().for_each(|scope| usage[scope.function as usize].inlined_calls += 1);
        let places = code
            .rows
            .iter()
            .chain(&of_calls.twin_rows)
            .map(|row| (row.scope, row.location))
            .chain(calls.map(|scope| (scope.parent, scope.call)));
        places.for_each(|(scope, location)| {
            usage[code.scopes[scope as usize].function as usize].vote(location);
            is_file[location.file.index()] = true;
            line_bits |= location.line;
        });

        of_calls.marked.iter().for_each(|file| is_file[file.path.index()] = true);

        let mut renamer = Renamer::new(&code.names);
        let mut files = vec![0; code.names.len()];
        for (name, path) in code.names.iter().filter(|(name, _)| is_file[name.index()]) {
            files[name.index()] = self.paths.intern(path).index() as u32;
        }

        // Often-inlined functions get low numbers, which are narrow and share cache lines.
        let mut order: Vec<usize> = (0..code.functions.len()).collect();
        order.sort_by_key(|&function| Reverse(usage[function].inlined_calls));
        let mut functions = vec![Default::default(); code.functions.len()];
        self.numbers.reserve(order.len());
        for index in order {
            let (function, usage) = (code.functions[index], usage[index]);
            let has_start_line = function.start_line != 0;
            let record = FunctionRecord {
                name: renamer.rename(function.name, names),
                home_file: files[usage.home_file.index()],
                base_line: if has_start_line { function.start_line } else { usage.lowest_line },
                has_start_line,
            };
            let number = *self.numbers.entry(record).or_insert_with(|| {
                self.functions.push(record);
                self.functions.len() as u32 - 1
            });
            functions[index] = (number, record);
        }
        let width = |count: usize| bits::width(count.saturating_sub(1) as u64) as u8;
        let line = bits::width(line_bits.into()) as u8;
        let widths =
            SharedWidths { function: width(self.functions.len()), file: width(self.paths.len()), line };
        Numbering { functions, files, widths }
    }

    /// The functions and files sections. Appends the paths to `strings`.
    pub fn finish(&self, text: impl Fn(Name) -> TextRef, strings: &mut Vec<u8>) -> (Vec<u8>, Vec<u8>) {
        let functions = self.functions.iter().map(|record| {
            let TextRef { head, offset, length } = text(record.name);
            [
                head.get(),
                offset.get(),
                length.get(),
                record.home_file,
                record.base_line,
                record.has_start_line.into(),
            ]
        });
        let files = self.paths.iter().map(|(_, path)| {
            strings.extend_from_slice(path);
            [(strings.len() - path.len()) as u32, path.len() as u32]
        });
        (table::write(&functions.collect::<Vec<_>>()), table::write(&files.collect::<Vec<_>>()))
    }
}
