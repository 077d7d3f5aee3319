//! Which function each call leads to, and where inlined calls and statements start.

use super::code::{Function, Location, Row};
use super::folded::function_of;
use super::names::{Name, Names};
use super::symbols::{Symbols, source_name};
use foldhash::HashMap;
use symidx_format::calls::Mark;

/// What an index holds of calls. Its names are those of the object's code.
#[derive(Debug, Default)]
pub struct Calls {
    /// Whether it has tail calls, entries and statements. Otherwise it has only the calls to folded functions.
    pub is_whole: bool,
    /// By address, which is in the call's instruction.
    pub sites: Vec<(u64, Target)>,
    /// The functions that a target names or that make tail calls, by address.
    pub nodes: Vec<Node>,
    /// Where each further part of those starts, and its function's number. By address.
    pub parts: Vec<(u64, u32)>,
    /// By their functions.
    pub twins: Vec<Twin>,
    /// The code of the twins, one after another from address 0.
    pub twin_rows: Vec<Row>,
    /// Each file that has marks.
    pub marked: Vec<MarkedFile>,
}

#[derive(Debug)]
pub struct MarkedFile {
    pub path: Name,
    /// Those of the code's functions that it declares, and that were inlined.
    pub functions: Vec<u32>,
    /// In order.
    pub marks: Vec<(u64, Mark)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// A function of another file.
    Import(Name),
    Node(u32),
    Twin(u32),
}

#[derive(Debug)]
pub struct Node {
    pub address: u64,
    /// `None` unless all are known.
    pub tail_calls: Option<Vec<(u64, Target)>>,
}

/// One of several functions that have the same code.
#[derive(Debug)]
pub struct Twin {
    pub node: u32,
    pub name: Name,
    /// Where its rows start among the twins'. `None` if the object's own rows are of this one.
    pub start: Option<u64>,
}

/// What the units that share a line program say.
#[derive(Default)]
pub struct UnitCalls {
    pub definitions: Vec<Definition>,
    pub callees: Vec<Callee>,
    pub sites: Vec<Site>,
    pub bodies: Vec<Body>,
    /// Where inlined calls are entered, each with the file that declares its function.
    pub entries: Vec<(Name, Function, u64)>,
    /// Where each copy of a file's line starts.
    pub statements: Vec<(Name, u32, u64)>,
}

pub struct Definition {
    pub name: Box<[u8]>,
    /// Where its parts start. The first is its entry.
    pub parts: Vec<u64>,
    pub has_all_tail_calls: bool,
    /// Older releases of clang say that they list all, and leave out those through memory or a retpoline.
    pub may_omit_tail_calls: bool,
}

pub struct Callee {
    pub name: Box<[u8]>,
    pub address: Option<u64>,
}

pub struct Site {
    pub address: u64,
    pub caller: u32,
    /// `None` for an indirect call.
    pub callee: Option<u32>,
    pub is_tail: bool,
}

/// A function that may have been folded, as its own unit describes it.
pub struct Body {
    /// Where functions of its name were folded.
    pub addresses: Vec<u64>,
    /// Itself, and then the calls that are inlined in it. The linker may have wiped their addresses.
    pub scopes: Vec<BodyScope>,
    /// Its own lines. Each lasts until the next.
    pub rows: Vec<(u64, Location)>,
}

#[derive(Clone, Copy)]
pub struct BodyScope {
    pub name: Name,
    /// Where its function is declared.
    pub file: Name,
    pub start_line: u32,
    pub parent: u32,
    pub call: Location,
}

impl UnitCalls {
    /// Gives its names their numbers in other [`Names`].
    pub fn rename(&mut self, mut rename: impl FnMut(Name) -> Name) {
        let scopes = self.bodies.iter_mut().flat_map(|body| {
            let own = body.scopes.iter_mut().flat_map(|it| [&mut it.name, &mut it.file, &mut it.call.file]);
            own.chain(body.rows.iter_mut().map(|row| &mut row.1.file))
        });
        let marks = self
            .entries
            .iter_mut()
            .flat_map(|it| [&mut it.0, &mut it.1.name])
            .chain(self.statements.iter_mut().map(|it| &mut it.0));
        scopes.chain(marks).for_each(|name| *name = rename(*name));
    }
}

/// The calls of all units, with the names that they use.
#[derive(Default)]
pub struct CallLog {
    pub names: Names,
    /// Their order depends on the threads' timing.
    pub units: Vec<UnitCalls>,
}

/// The functions that share their code with one of another name.
#[derive(Default)]
pub struct TwinCandidates<'a> {
    by_name: HashMap<&'a [u8], Vec<u64>>,
    addresses: foldhash::HashSet<u64>,
}

impl<'a> TwinCandidates<'a> {
    pub fn among(symbols: &'a Symbols) -> Self {
        let mut candidates = Self::default();
        for group in symbols.list.chunk_by(|a, b| a.address == b.address).filter(|group| group.len() > 1) {
            let names = group
                .iter()
                .filter(|it| it.is_code && it.is_sized)
                .map(|it| source_name(symbols.names.get(it.name)));
            let mut functions = names.clone().filter_map(function_of);
            if functions.next().is_some_and(|first| functions.any(|other| other != first)) {
                names.for_each(|name| candidates.by_name.entry(name).or_default().push(group[0].address));
                candidates.addresses.insert(group[0].address);
            }
        }
        candidates
    }

    pub fn is_empty(&self) -> bool {
        self.addresses.is_empty()
    }

    pub fn has(&self, name: &[u8]) -> bool {
        !self.addresses_of(name).is_empty()
    }

    pub fn addresses_of(&self, name: &[u8]) -> &[u64] {
        self.by_name.get(name).map_or(&[], |addresses| addresses)
    }

    pub fn are_at(&self, address: u64) -> bool {
        self.addresses.contains(&address)
    }
}
