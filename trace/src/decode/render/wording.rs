//! A site's answer as text, written straight from the index.

use crate::decode::resolve::{Description, is_in_module};
use crate::decode::scan::has_byte;
use symidx_reader::Error;
use symidx_symbolizer::{Answer, Frame, Spelling, Text, printable};

/// How many of the places that fit a site are listed.
pub const MAX_SHOWN: usize = 4;

/// Appends the words for answers. They are not yet safe to print.
pub struct Wording<'a> {
    /// What is cut from the start of paths.
    pub source_root: &'a str,
    pub out: &'a mut Vec<u8>,
}

/// Makes what follows `start` safe to print.
#[inline]
pub fn make_printable(words: &mut Vec<u8>, start: usize) {
    if has_byte(&words[start..], |byte| !matches!(byte, b' '..=b'~')) {
        let raw = words.split_off(start);
        words.extend_from_slice(printable(&String::from_utf8_lossy(&raw)).as_bytes());
    }
}

/// A path must not end the string that it is put in.
#[inline]
pub fn append_note(out: &mut Vec<u8>, note: &[u8], is_in_json: bool) {
    if !is_in_json {
        return out.extend_from_slice(note);
    }
    for &byte in note {
        out.extend(matches!(byte, b'"' | b'\\').then_some(b'\\').into_iter().chain([byte]));
    }
}

impl Wording<'_> {
    /// Puts what `write` appends in parentheses. If that is nothing, or fails, nothing is appended.
    #[inline]
    pub fn in_brackets(&mut self, write: impl FnOnce(&mut Self) -> Result<(), Error>) -> Result<(), Error> {
        let start = self.out.len();
        self.push(" (");
        let written = write(self);
        if written.is_ok() && self.out.len() > start + 2 {
            self.push(")")
        } else {
            self.out.truncate(start)
        }
        written
    }

    /// What to put in parentheses after a site; nothing if there is nothing to add.
    pub fn note(&mut self, description: &Description<'_>, is_name_shown: bool) -> Result<(), Error> {
        let naming = description.all().first().filter(|_| !is_name_shown).map(is_in_module);
        match description.all() {
            [] => Ok(()),
            [only] => {
                let start = self.out.len();
                self.one(only, naming)?;
                let hidden = description.tail_calls.iter().rev().map(|it| ("then a tail call in ", it));
                for (before, place) in
                    hidden.chain(description.callee.as_deref().map(|it| ("the frame above is ", it)))
                {
                    self.push(if self.out.len() > start { "; " } else { "" });
                    self.push(before);
                    self.one(place, Some(is_in_module(place)))?;
                }
                Ok(())
            }
            [own, call] if description.kind.is_none() => {
                for (before, place) in [("ambiguous: ", own), (" as an instruction; or ", call)] {
                    self.push(before);
                    let start = self.out.len();
                    self.one(place, naming)?;
                    self.push(if self.out.len() == start { "no line" } else { "" });
                }
                self.push(" as a return address");
                Ok(())
            }
            candidates => self.choices(candidates),
        }
    }

    /// Where one end of a branch is. `frame` is the innermost of `place`.
    pub fn branch_end(&mut self, place: &Answer<'_>, frame: &Frame<'_>) {
        if frame.file.is_some() { self.source(frame) } else { self.symbol(place, is_in_module(place)) }
    }

    pub fn function(&mut self, place: &Answer<'_>, frame: &Frame<'_>) {
        self.name(place, frame.function.unwrap_or("??".into()));
    }

    /// `naming` is `Some` if the text lacks the symbol's name, and then says whether to add its module.
    fn one(&mut self, place: &Answer<'_>, naming: Option<bool>) -> Result<(), Error> {
        self.one_with(place, place.frames(), naming)
    }

    /// The same, given its frames.
    pub fn one_with<'a>(
        &mut self,
        place: &Answer<'a>,
        mut frames: impl Iterator<Item = Result<Frame<'a>, Error>>,
        naming: Option<bool>,
    ) -> Result<(), Error> {
        let start = self.out.len();
        if let Some(with_module) = naming {
            self.symbol(place, with_module);
        }
        let named = self.out.len();
        let (mut next, mut has_file) = (frames.next().transpose()?, false);
        while let Some(frame) = next {
            next = frames.next().transpose()?;
            let is_first = self.out.len() == named;
            if is_first && next.is_none() && is_symbol(place, &frame) {
                self.push(if named == start { "" } else { " at " });
            } else {
                self.push(if !is_first {
                    ", inlined in "
                } else if named == start {
                    ""
                } else {
                    ": "
                });
                self.function(place, &frame);
                self.push(" at ");
            }
            self.source(&frame);
            has_file |= frame.file.is_some();
        }
        if !has_file {
            self.out.truncate(named);
        }
        let twins = place.folded();
        for (position, &twin) in twins.iter().enumerate().take(MAX_SHOWN) {
            self.push(if position > 0 {
                ", "
            } else if self.out.len() > start {
                "; folded with "
            } else {
                "folded with "
            });
            self.name(place, twin);
        }
        if twins.len() > MAX_SHOWN {
            self.push(&format!(" and {} more", twins.len() - MAX_SHOWN));
        }
        Ok(())
    }

    fn choices(&mut self, candidates: &[Answer<'_>]) -> Result<(), Error> {
        let start = self.out.len();
        let notes =
            candidates.iter().map(|candidate| self.one(candidate, None).map(|()| self.out.split_off(start)));
        let mut notes = notes.collect::<Result<Vec<_>, _>>()?;
        notes.sort();
        notes.dedup();
        // Copies of one static function from a header differ in nothing that is shown.
        self.push(if notes.len() > 1 { "ambiguous: " } else { "" });
        notes.retain(|note| !note.is_empty());
        if notes.len() > MAX_SHOWN {
            let more = notes.split_off(MAX_SHOWN).len();
            notes.push(format!("{more} more").into());
        }
        self.out.extend(notes.join(&b"; or "[..]));
        Ok(())
    }

    /// `FILE:LINE`.
    fn source(&mut self, frame: &Frame<'_>) {
        let start = self.out.len();
        frame.file.unwrap_or("??".into()).append_to(self.out);
        if !self.source_root.is_empty()
            && let Some(mut path) = self.out[start..].strip_prefix(self.source_root.as_bytes())
        {
            while let Some(rest) = path.strip_prefix(b"./") {
                path = rest;
            }
            let end = self.out.len() - path.len();
            self.out.drain(start..end);
        }
        self.push(":");
        match frame.line {
            Some(line) => self.push(itoa::Buffer::new().format(line)),
            None => self.push("?"),
        }
    }

    /// `SYMBOL+0xOFFSET [MODULE]`.
    fn symbol(&mut self, place: &Answer<'_>, with_module: bool) {
        let Some(symbol) = place.symbol else { return };
        self.name(place, symbol.name);
        if let Some(offset @ 1..) = place.offset {
            self.push("+0x");
            let digits = (0..=offset.ilog2() / 4).rev().map(|place| (offset >> (4 * place)) as usize & 15);
            self.out.extend(digits.map(|digit| b"0123456789abcdef"[digit]));
        }
        if let Some(module) = place.module.filter(|module| with_module && !module.name().is_empty()) {
            [" [", module.name(), "]"].into_iter().for_each(|part| self.push(part));
        }
    }

    #[inline]
    fn name(&mut self, place: &Answer<'_>, name: Text<'_>) {
        match place.module.filter(|_| Spelling::Demangled.may_change(name)) {
            Some(module) => self.push(&module.spell(name, Spelling::Demangled)),
            None => name.append_to(self.out),
        }
    }

    #[inline(always)]
    fn push(&mut self, text: &str) {
        self.out.extend_from_slice(text.as_bytes());
    }
}

/// Whether `frame` is spelled as the symbol is. A constructor has several names that demangle alike.
fn is_symbol(place: &Answer<'_>, frame: &Frame<'_>) -> bool {
    let symbol = place.symbol.map(|symbol| symbol.name);
    frame.function == symbol
        || place.module.zip(frame.function.zip(symbol)).is_some_and(|(module, (function, symbol))| {
            let spell = |name| module.spell(name, Spelling::Demangled);
            Spelling::Demangled.may_change(function) && *spell(function) == *spell(symbol)
        })
}
