//! Puts rows, which each have a whole chain of frames, back together as a tree of inlined calls.

use foldhash::HashMap;
use std::ops::Range;
use symidx_reader::{Frame, Text};

/// Numbers texts in the order that they come.
#[derive(Default)]
pub struct Texts<'a> {
    pub list: Vec<Text<'a>>,
    numbers: HashMap<Vec<u8>, usize>,
    scratch: Vec<u8>,
}

impl<'a> Texts<'a> {
    fn number(&mut self, text: Text<'a>) -> usize {
        self.scratch.clear();
        text.append_to(&mut self.scratch);
        self.numbers.get(&self.scratch).copied().unwrap_or_else(|| {
            self.numbers.insert(self.scratch.clone(), self.list.len());
            self.list.push(text);
            self.list.len() - 1
        })
    }
}

/// A place in the source. An unknown line or column is 0.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Place {
    pub file: Option<usize>,
    pub line: u32,
    pub column: u32,
}

pub struct Function {
    pub name: Option<usize>,
    pub start_line: u32,
    /// Its place that comes soonest after `start_line`, whose file is taken to be the one that declares it.
    pub opening: Place,
}

/// A contiguous piece of a function, or a call inlined in one.
pub struct Scope {
    pub function: usize,
    /// The scope that it is inlined in, which comes before it, and where.
    pub call: Option<(usize, Place)>,
    pub ranges: Vec<Range<u64>>,
}

/// The code of one unit.
#[derive(Default)]
pub struct Stretch<'a> {
    pub section: usize,
    pub names: Texts<'a>,
    pub files: Texts<'a>,
    pub functions: Vec<Function>,
    pub scopes: Vec<Scope>,
    pub rows: Vec<(Range<u64>, Place)>,
    function_numbers: HashMap<(Option<usize>, u32), usize>,
    calls: HashMap<(usize, Place, usize), usize>,
    /// The last row's frames, outermost first, each with its scope and place.
    chain: Vec<(Frame<'a>, usize, Place)>,
}

fn is_same_function(a: &Frame<'_>, b: &Frame<'_>) -> bool {
    a.start_line == b.start_line && a.function == b.function
}

impl<'a> Stretch<'a> {
    /// Whether code at `address` with this outermost frame follows on from the last row.
    pub fn continues(&self, address: u64, outer: &Frame<'_>) -> bool {
        self.rows.last().is_some_and(|(range, _)| range.end == address)
            && self.chain.first().is_some_and(|(last, ..)| is_same_function(last, outer))
    }

    /// Appends a row. Its `frames` are outermost first.
    pub fn add(&mut self, range: Range<u64>, frames: &[Frame<'a>], is_new_function: bool) {
        if is_new_function {
            self.chain.clear();
            self.calls.clear();
        }
        let previous = self.chain.last().map(|&(_, scope, place)| (scope, place));
        let mut call = None;
        for (depth, frame) in frames.iter().enumerate() {
            // What is left of the last row's chain has the same callers as this frame.
            let known = self.chain.get(depth).filter(|(last, ..)| is_same_function(last, frame)).copied();
            let scope = known.map_or_else(|| self.scope(frame, call), |(_, scope, _)| scope);
            let same_file = known.filter(|(last, ..)| last.file == frame.file);
            let file = match same_file {
                Some((.., place)) => place.file,
                None => frame.file.map(|path| self.files.number(path)),
            };
            let place = Place { file, line: frame.line.unwrap_or(0), column: frame.column.unwrap_or(0) };
            if known.is_none_or(|(.., last)| last != place) {
                self.chain.truncate(depth);
                self.chain.push((*frame, scope, place));
                self.note_place(self.scopes[scope].function, place);
            }
            match self.scopes[scope].ranges.last_mut() {
                Some(last) if last.end == range.start => last.end = range.end,
                _ => self.scopes[scope].ranges.push(range.clone()),
            }
            call = Some((scope, place));
        }
        let Some((_, place)) = call else { return };
        self.chain.truncate(frames.len());
        match self.rows.last_mut() {
            // The index cuts rows at every window. Other cuts stay: elfutils takes the calls at a row's start.
            Some((last, _)) if call == previous => last.end = range.end,
            _ => self.rows.push((range, place)),
        }
    }

    fn scope(&mut self, frame: &Frame<'a>, call: Option<(usize, Place)>) -> usize {
        let (name, start_line) =
            (frame.function.map(|name| self.names.number(name)), frame.start_line.unwrap_or(0));
        let function = *self.function_numbers.entry((name, start_line)).or_insert_with(|| {
            self.functions.push(Function { name, start_line, opening: Place::default() });
            self.functions.len() - 1
        });
        let mut add = || {
            self.scopes.push(Scope { function, call, ranges: Vec::new() });
            self.scopes.len() - 1
        };
        match call {
            Some((caller, place)) => *self.calls.entry((caller, place, function)).or_insert_with(add),
            None => add(),
        }
    }

    fn note_place(&mut self, function: usize, place: Place) {
        let Function { start_line, opening, .. } = &mut self.functions[function];
        let distance = |place: &Place| (place.file.is_none(), place.line.wrapping_sub(*start_line));
        if distance(&place) < distance(opening) {
            *opening = place;
        }
    }
}
