//! What llvm-symbolizer would find in one file.

use super::flags::{Functions, Settings, Style};
use super::output::{Location, Reply, Variable};
use super::source::context;
use super::spelling::{demangle, unqualified};
use crate::drop_in::binary::{Binary, Declaration, Section, Symbol};
use crate::drop_in::parse::llvm::{Command, Request, Subject};
use crate::drop_in::text::basename;
use symidx_reader::{Frame, Text};

/// How many bytes `--skip-line-zero` looks back.
const MAX_LINELESS_RUN: u64 = 1 << 16;

pub struct Lookup<'a> {
    pub settings: &'a Settings,
    pub binary: &'a Binary,
}

impl Lookup<'_> {
    pub fn reply(&self, request: &Request) -> Reply {
        let adjusted = |address: &u64| address.wrapping_sub(self.settings.flags.adjust_vma);
        match (request.command, &request.subject) {
            (Command::Code, Subject::Address(address)) => {
                let address = self.place(adjusted(address), |section| !section.executable);
                Reply::Code(address.map_or_else(|| vec![Location::default()], |address| self.code(address)))
            }
            (Command::Code, Subject::Symbol(name, offset)) => Reply::Symbols(self.symbols(name, *offset)),
            (Command::Data, Subject::Address(address)) => {
                let address =
                    self.place(adjusted(address), |section| (!section.writable, section.executable));
                Reply::Data(address.and_then(|address| self.variable(address)).unwrap_or_default())
            }
            (Command::Data, Subject::Symbol(..)) => Reply::Data(Variable::default()),
            (Command::Frame, _) => Reply::Frame,
        }
    }

    /// A relocatable file's addresses are offsets, into the best-ranked section that has something there.
    fn place<R: Ord>(&self, address: u64, rank: impl Fn(&Section) -> R) -> Option<u64> {
        if !self.binary.is_relocatable {
            return Some(address);
        }
        let mut sections: Vec<_> =
            self.binary.sections.iter().filter(|section| address < section.size).collect();
        sections.sort_by_key(|section| rank(section));
        let mut addresses = sections.iter().map(|section| section.address.wrapping_add(address));
        addresses
            .find(|&address| !self.binary.frames(address).is_empty() || self.file_symbol(address).is_some())
    }

    fn code(&self, address: u64) -> Vec<Location> {
        if self.settings.has_inlines {
            self.frames(address, usize::MAX)
        } else if self.settings.style == Style::Gnu {
            // As GNU does, this style names the inlined function. The others name the symbol around it.
            self.frames(address, usize::MAX).into_iter().take(1).collect()
        } else {
            self.frames(address, 1)
        }
    }

    fn symbols(&self, name: &str, offset: u64) -> Vec<Location> {
        let addresses = self.binary.symbols_named(name).into_iter();
        let addresses =
            addresses.map(|symbol| symbol.start.wrapping_add(if offset < symbol.size { offset } else { 0 }));
        addresses
            .flat_map(|address| self.locations(address, 1, false))
            .filter(|place| !place.file_name.is_empty())
            .collect()
    }

    pub fn variable(&self, address: u64) -> Option<Variable> {
        let symbol = self.file_symbol(address).or_else(|| self.binary.indexed_symbol(address))?;
        let by_table = || Declaration { file: source_file(&symbol), line: 0 };
        // JSON leaves the declaration out, which spares reading the DWARF.
        let declared = (self.settings.style != Style::Json).then(|| self.binary.declaration(symbol.start));
        Some(Variable {
            name: self.spelled(&symbol.name),
            start: self.binary.file_address(symbol.start),
            size: symbol.size,
            declaration: declared.flatten().cloned().unwrap_or_else(by_table),
        })
    }

    /// From 1 to `limit` frames, innermost first. As in the original, the last is named from the symbol table.
    pub fn frames(&self, address: u64, limit: usize) -> Vec<Location> {
        self.locations(address, limit, self.settings.flags.skip_line_zero)
    }

    fn locations(&self, address: u64, limit: usize, skips_line_zero: bool) -> Vec<Location> {
        let frames = self.binary.frames(address);
        let has_debug_info = frames.iter().any(|frame| frame.file.is_some() || frame.start_line.is_some());
        let mut locations: Vec<_> =
            frames.iter().filter(|_| has_debug_info).map(|frame| self.location(frame)).collect();
        if let Some((outermost, symbol)) = locations.last_mut().zip(self.binary.indexed_symbol(address)) {
            self.describe_start(outermost, &symbol);
        }
        locations.resize_with(locations.len().clamp(1, limit), Location::default);
        if skips_line_zero && has_debug_info && locations[0].line == 0 {
            self.approximate(&mut locations[0], address);
        }

        if self.settings.functions == Functions::Linkage
            && let Some(last) = locations.last_mut()
        {
            // A debug file's symbols do not rename what its DWARF has named.
            let is_named = has_debug_info && self.binary.has_file();
            let symbol = self
                .file_symbol(address)
                .or_else(|| self.binary.indexed_symbol(address).filter(|_| !is_named));
            if let Some(symbol) = symbol {
                last.function_name = self.spelled(&symbol.name);
                last.start_address = format!("{:#x}", self.binary.file_address(symbol.start));
                if last.file_name.is_empty() {
                    last.file_name = source_file(&symbol);
                }
            }
        }
        for location in &mut locations {
            location.source =
                context(&location.file_name, location.line, self.settings.flags.print_source_context_lines);
        }
        locations
    }

    /// An index keeps a function's first line, but not its address or the file of that line.
    fn describe_start(&self, outermost: &mut Location, symbol: &Symbol<'_>) {
        let is_printed = self.settings.style == Style::Json || self.settings.flags.verbose;
        if is_printed && outermost.start_line != 0 {
            outermost.start_address = format!("{:#x}", self.binary.file_address(symbol.start));
            if let Some(file) = self.binary.frames(symbol.start).last().and_then(|frame| frame.file) {
                outermost.start_file_name = self.path(file);
            }
        }
    }

    fn approximate(&self, innermost: &mut Location, address: u64) {
        let before = (address.saturating_sub(MAX_LINELESS_RUN)..address).rev();
        let mut rows = before.map_while(|address| {
            self.binary.frames(address).first().copied().filter(|row| row.file.is_some())
        });
        if let Some(row) = rows.find(|row| row.line.is_some()) {
            let Location { file_name, line, column, .. } = self.location(&row);
            innermost.file_name = file_name;
            innermost.line = line;
            innermost.column = column;
            innermost.approximate = true;
        }
    }

    /// Of several names for one place, the original takes the last.
    fn file_symbol(&self, address: u64) -> Option<Symbol<'_>> {
        self.binary.file_symbols(address).pop()
    }

    fn location(&self, frame: &Frame<'_>) -> Location {
        let function = frame.function.map(|name| name.to_string()).unwrap_or_default();
        let file_name = frame.file.map(|file| self.path(file)).unwrap_or_default();
        Location {
            function_name: match self.settings.functions {
                Functions::None => String::new(),
                Functions::Short => unqualified(&symidx_symbolizer::demangle(&function)).to_owned(),
                Functions::Linkage => self.spelled(&function),
            },
            line: frame.line.unwrap_or(0),
            column: frame.column.unwrap_or(0),
            start_line: frame.start_line.unwrap_or(0),
            // Code without a line is often put down to its caller's file.
            start_file_name: frame.start_line.and(frame.line).map(|_| file_name.clone()).unwrap_or_default(),
            file_name,
            ..Location::default()
        }
    }

    fn spelled(&self, name: &str) -> String {
        if self.settings.is_demangled { demangle(name) } else { name.into() }
    }

    fn path(&self, path: Text<'_>) -> String {
        let path = path.to_string();
        if self.settings.flags.basenames {
            basename(&path).into()
        } else if self.settings.flags.relativenames {
            self.binary.relative_path(&path).into()
        } else {
            path
        }
    }
}

fn source_file(symbol: &Symbol<'_>) -> String {
    symbol.file.as_deref().filter(|_| symbol.is_local).unwrap_or_default().to_owned()
}
