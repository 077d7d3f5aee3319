//! The file that a caller asks about: its index, and the few facts that only the file itself has.

mod dwarf;
mod sections;
mod symbols;

pub use dwarf::Declaration;
pub use sections::Section;
pub use symbols::{Kind, Symbol};

use object::Object as _;
use object::elf::{FileHeader32, FileHeader64};
use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::Path;
use symbols::SymbolTable;
use symidx_builder::{Cause, Input};
use symidx_reader::{Frame, Object};
use symidx_symbolizer::{Error, Indexed, OpenOptions, Symbolizer};

/// Why the originals too would refuse a file.
#[derive(Debug)]
pub enum Refusal {
    Unreadable(io::Error),
    Directory,
    Empty,
    Archive,
    NotAnObject,
    /// It is an ELF file or an index, and cannot be parsed.
    Damaged(String),
}

/// An object file answers every request. What cannot be indexed or read is a miss.
#[derive(Default)]
pub struct Binary {
    index: Option<Indexed>,
    /// Absent when an index or a build ID was named.
    file: Option<Input>,
    /// The allocated sections. In a relocatable file, they are at the addresses that the index gave them.
    pub sections: Vec<Section>,
    pub is_relocatable: bool,
    pub is_32_bit: bool,
    /// Whether to take HWASan's tags off the addresses of symbols.
    pub untags_symbols: bool,
    symbols: OnceCell<SymbolTable>,
    declarations: OnceCell<BTreeMap<u64, Declaration>>,
    relative_paths: OnceCell<HashMap<String, String>>,
}

impl Binary {
    pub fn open(path: &Path, symbolizer: &Symbolizer, options: &OpenOptions) -> Result<Self, Refusal> {
        if path.is_dir() {
            return Err(Refusal::Directory);
        }
        let input = Input::open(path).map_err(|error| match error.cause {
            Cause::Io(error) => Refusal::Unreadable(error),
            _ => Refusal::NotAnObject,
        })?;
        let index = symbolizer.open_in_part(path, options);
        let file = match (object::File::parse(input.bytes()), &index) {
            (Ok(file), _) => file,
            (Err(_), Ok(index)) => return Ok(Self::of_index(index.clone())),
            // The originals go on as long as they can list the sections.
            (Err(_), Err(_)) if sections::has_table::<FileHeader64<_>>(input.bytes()) => {
                return Ok(Self::default());
            }
            (Err(_), Err(_)) if sections::has_table::<FileHeader32<_>>(input.bytes()) => {
                return Ok(Self { is_32_bit: true, ..Self::default() });
            }
            (Err(_), Err(error)) => return Err(refusal(input.bytes(), error)),
        };
        let mut binary = index.map_or_else(|_| Self::default(), Self::of_index);
        binary.is_32_bit = !file.is_64();
        if binary.index.is_none() {
            binary.is_relocatable = file.kind() == object::ObjectKind::Relocatable;
            binary.sections = sections::of_file(&file);
        }
        binary.file = Some(input);
        Ok(binary)
    }

    pub fn of_index(index: Indexed) -> Self {
        let (sections, is_relocatable) =
            (sections::of_index(index.outline()), index.outline().is_relocatable());
        Self { index: Some(index), sections, is_relocatable, ..Self::default() }
    }

    fn outline(&self) -> Option<Object<'_>> {
        self.index.as_ref().map(Indexed::outline)
    }

    pub fn has_file(&self) -> bool {
        self.file.is_some()
    }

    fn bytes(&self) -> &[u8] {
        self.file.as_ref().map_or(&[], Input::bytes)
    }

    /// Innermost first. Without lines, the only frame is named for the index's symbol.
    pub fn frames(&self, address: u64) -> Vec<Frame<'_>> {
        let frames = self
            .index
            .as_ref()
            .map(|index| index.object_at(address).frames(address).collect::<Result<_, _>>());
        frames.and_then(Result::ok).unwrap_or_default()
    }

    /// Whether there is such a section, allocated or not.
    pub fn has_section(&self, name: &str) -> bool {
        self.sections.iter().any(|section| section.name == name)
            || object::File::parse(self.bytes()).is_ok_and(|file| file.section_by_name(name).is_some())
    }

    /// An address as the file has it. In a relocatable file, that is an offset into its section.
    pub fn file_address(&self, address: u64) -> u64 {
        let section = self.sections.iter().find(|section| self.is_relocatable && section.contains(address));
        address - section.map_or(0, |section| section.address)
    }

    fn symbols(&self) -> &SymbolTable {
        self.symbols.get_or_init(|| SymbolTable::read(self.bytes(), &self.sections, self.untags_symbols))
    }

    /// The names in the file's own table that cover `address`. They have one start, and are in table order.
    ///
    /// The index has chosen among them too, but each original chooses in its own way.
    pub fn file_symbols(&self, address: u64) -> Vec<Symbol<'_>> {
        let mut aliases = self.symbols().nearest(self.bytes(), address);
        aliases.retain(|symbol| address - symbol.start < symbol.extent);
        // A label must not run on over a function that only the index knows.
        if aliases.first().is_some_and(|label| {
            label.size == 0 && self.indexed_symbol(address).is_some_and(|known| known.start > label.start)
        }) {
            aliases.clear();
        }
        aliases
    }

    /// Whether the file's own table has a symbol before `address` in the same code section.
    pub fn follows_code_symbol(&self, address: u64) -> bool {
        let section = self.sections.iter().find(|section| section.executable && section.contains(address));
        let nearest = self.symbols().nearest(self.bytes(), address);
        section.zip(nearest.first()).is_some_and(|(section, symbol)| section.contains(symbol.start))
    }

    /// It may come from a debug file or the store, so a stripped file has one too.
    pub fn indexed_symbol(&self, address: u64) -> Option<Symbol<'_>> {
        self.outline()?.symbol(address).ok()?.map(Symbol::from)
    }

    /// In order of address.
    pub fn symbols_named(&self, name: &str) -> Vec<Symbol<'_>> {
        let mut found: Vec<_> = match self.outline() {
            Some(object) => object.symbols_named(name.as_bytes()).flatten().map(Symbol::from).collect(),
            None => self.all_file_symbols().filter(|symbol| symbol.name == name).collect(),
        };
        found.sort_by_key(|symbol| symbol.start);
        found
    }

    pub fn all_file_symbols(&self) -> impl Iterator<Item = Symbol<'_>> {
        self.symbols().iter(self.bytes())
    }

    /// Where the variable that starts at `address` is declared. The first call reads all the file's DWARF.
    pub fn declaration(&self, address: u64) -> Option<&Declaration> {
        self.declarations
            .get_or_init(|| self.file.as_ref().map(dwarf::declarations).unwrap_or_default())
            .get(&address)
    }

    /// A source file's path without the folder in which it was compiled.
    pub fn relative_path<'a>(&'a self, path: &'a str) -> &'a str {
        let paths = self
            .relative_paths
            .get_or_init(|| self.file.as_ref().map(dwarf::relative_paths).unwrap_or_default());
        paths.get(path).map_or(path, String::as_str)
    }
}

fn refusal(bytes: &[u8], error: &Error) -> Refusal {
    match error {
        _ if bytes.is_empty() => Refusal::Empty,
        _ if bytes.starts_with(b"!<arch>\n") => Refusal::Archive,
        Error::Build(error) if bytes.starts_with(b"\x7fELF") => Refusal::Damaged(error.cause.to_string()),
        Error::UnreadableIndex { cause, .. } => Refusal::Damaged(cause.to_string()),
        _ => Refusal::NotAnObject,
    }
}

/// An error as C's `strerror` words it.
pub fn os_message(error: &io::Error) -> String {
    error.to_string().split(" (os error").next().unwrap_or_default().to_owned()
}
