//! A [`Report`]'s bytes, straight from the index.
//!
//! Only a hit whose text needs no escaping is written here, which is nearly every answer. Anything else
//! goes through a `Report`, which defines the output.

use super::lookup::Report;
use crate::space::Found;
#[cfg(feature = "json")]
use symidx_model::BuildId;
use symidx_model::{Error, Module, Spelling};
use symidx_reader::{Frame, Text};

/// Prints what [`Space::lookup_each`](crate::Space::lookup_each) finds, and allocates nothing for a frame.
#[derive(Clone, Debug)]
pub struct Printer {
    spelling: Spelling,
    format: Format,
}

#[derive(Clone, Debug)]
enum Format {
    Text,
    /// With the last build ID, and its digits.
    #[cfg(feature = "json")]
    Json(Option<(BuildId, String)>),
}

impl Printer {
    /// Prints as a [`Report`] is displayed.
    pub fn text(spelling: Spelling) -> Self {
        Self { spelling, format: Format::Text }
    }

    /// Prints a [`Report`] as [`to_json`](super::to_json) does.
    #[cfg(feature = "json")]
    pub fn json(spelling: Spelling) -> Self {
        Self { spelling, format: Format::Json(None) }
    }

    /// Appends the report for `query`, and a line end. `frames` are those of `found`.
    pub fn print(
        &mut self,
        query: &str,
        found: &Found<'_>,
        frames: &[Frame<'_>],
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        let start = out.len();
        if self.print_plain(query, found, frames, out).is_some() {
            return Ok(());
        }
        out.truncate(start);
        let report = Report::new(query, found, self.spelling)?;
        let line = match self.format {
            Format::Text => report.to_string(),
            #[cfg(feature = "json")]
            Format::Json(_) => super::json::to_json(&report).expect("a report has only text and numbers"),
        };
        out.extend_from_slice(line.as_bytes());
        out.push(b'\n');
        Ok(())
    }

    /// `None` if what it wrote will not do.
    #[cfg_attr(not(feature = "json"), expect(unused_variables))]
    fn print_plain(
        &mut self,
        query: &str,
        found: &Found<'_>,
        frames: &[Frame<'_>],
        out: &mut Vec<u8>,
    ) -> Option<()> {
        let module =
            found.answer.module.filter(|it| found.answer.reason.is_none() && !it.name().is_empty())?;
        if found.answer.symbol.is_some_and(|symbol| symbol.is_folded) {
            return None;
        }
        let mut line = Line { start: out.len(), out, module, spelling: self.spelling, own_marks: 0 };
        match &mut self.format {
            Format::Text => line.text(found, frames),
            #[cfg(feature = "json")]
            Format::Json(last) => {
                if last.as_ref().map(|(id, _)| id) != module.build_id() {
                    *last = module.build_id().map(|id| (id.clone(), id.to_string()));
                }
                line.json(query, found, frames, last.as_ref().map(|(_, digits)| digits.as_str()))
            }
        }
    }
}

struct Line<'a> {
    out: &'a mut Vec<u8>,
    start: usize,
    module: &'a Module,
    spelling: Spelling,
    /// How many line ends and quotes are the format's own. Any other byte that could need escaping came from an input.
    own_marks: usize,
}

impl Line<'_> {
    fn text(&mut self, found: &Found<'_>, frames: &[Frame<'_>]) -> Option<()> {
        let symbol = found.answer.symbol;
        self.hex(found.address?);
        if let Some(symbol) = symbol {
            self.own(b" ");
            self.name(symbol.name);
            self.own(b"+");
            self.hex(found.answer.offset?);
            if let Some(size) = symbol.size {
                self.own(b"/");
                self.hex(size);
            }
        }
        self.own(b" [");
        self.out.extend_from_slice(self.module.name().as_bytes());
        self.own(b"]\n");
        match frames {
            [only] if only.file.is_none() => (only.function == symbol.map(|it| it.name)).then_some(())?,
            _ => {
                frames.iter().zip(1..).for_each(|(frame, depth)| self.text_frame(frame, depth < frames.len()))
            }
        }
        self.check(|byte| !matches!(byte, b' '..=b'~'))
    }

    #[inline(always)]
    fn text_frame(&mut self, frame: &Frame<'_>, is_inlined: bool) {
        self.own(b"    ");
        self.name(frame.function.unwrap_or("??".into()));
        if let Some(file) = &frame.file {
            self.own(b" at ");
            file.append_to(self.out);
            for number in [frame.line, frame.line.and(frame.column)].into_iter().flatten() {
                self.own(b":");
                self.decimal(number);
            }
        }
        if is_inlined { self.own(b" (inlined)\n") } else { self.own(b"\n") }
    }

    #[inline(always)]
    fn own<const N: usize>(&mut self, bytes: &[u8; N]) {
        self.own_marks += bytes.iter().filter(|byte| matches!(byte, b'\n' | b'"')).count();
        self.out.extend_from_slice(bytes);
    }

    #[inline(always)]
    fn name(&mut self, name: Text<'_>) {
        if self.spelling.may_change(name) {
            self.out.extend_from_slice(self.module.spell(name, self.spelling).as_bytes());
        } else {
            name.append_to(self.out);
        }
    }

    /// Copies a fixed number of bytes and drops the excess, since the processor cannot predict a length.
    #[inline(always)]
    fn first_of<const N: usize>(&mut self, bytes: [u8; N], length: usize) {
        let end = self.out.len() + length;
        self.out.extend_from_slice(&bytes);
        self.out.truncate(end);
    }

    #[inline(always)]
    fn hex(&mut self, number: u64) {
        let length = (number | 1).ilog2() / 4 + 1;
        let aligned = number << (64 - 4 * length);
        self.own(b"0x");
        let digit = |place: usize| b"0123456789abcdef"[(aligned >> (60 - 4 * place)) as usize & 15];
        if length <= 4 {
            self.first_of::<4>(std::array::from_fn(digit), length as usize);
        } else {
            self.first_of::<16>(std::array::from_fn(digit), length as usize);
        }
    }

    #[inline(always)]
    fn decimal(&mut self, number: impl Into<u64>) {
        match number.into() {
            small @ ..10_000 => {
                let digits = [small / 1000, small / 100 % 10, small / 10 % 10, small % 10].map(|it| it as u8);
                let digits = u32::from_le_bytes(digits);
                let zeros = (digits | 1 << 24).trailing_zeros() / 8;
                self.first_of(((digits | 0x3030_3030) >> (8 * zeros)).to_le_bytes(), 4 - zeros as usize);
            }
            large => self.out.extend_from_slice(itoa::Buffer::new().format(large).as_bytes()),
        }
    }

    #[inline(always)]
    fn check(&self, is_mark: impl Fn(u8) -> bool) -> Option<()> {
        // Counting into a byte is compiled to vector instructions.
        let count = |bytes: &[u8]| bytes.iter().fold(0u8, |count, &byte| count + u8::from(is_mark(byte)));
        let marks: usize = self.out[self.start..].chunks(224).map(|chunk| usize::from(count(chunk))).sum();
        (marks == self.own_marks).then_some(())
    }
}

#[cfg(feature = "json")]
impl Line<'_> {
    fn json(
        &mut self,
        query: &str,
        found: &Found<'_>,
        frames: &[Frame<'_>],
        build_id: Option<&str>,
    ) -> Option<()> {
        let symbol = found.answer.symbol;
        self.own(br#"{"query":""#);
        self.out.extend_from_slice(query.as_bytes());
        self.own(br#"","address":""#);
        self.hex(found.address?);
        self.own(br#"","module":""#);
        self.out.extend_from_slice(self.module.name().as_bytes());
        self.own(br#"","build_id":"#);
        self.string(build_id, |line, digits| line.out.extend_from_slice(digits.as_bytes()));
        self.own(br#","symbol":"#);
        self.string(symbol.map(|symbol| symbol.name), Self::name);
        self.number(br#","offset":"#, found.answer.offset);
        self.number(br#","size":"#, symbol.and_then(|symbol| symbol.size));
        self.own(br#","frames":["#);
        for (depth, frame) in frames.iter().enumerate() {
            self.first_of(*b",", depth.min(1));
            self.own(br#"{"function":"#);
            self.string(frame.function, Self::name);
            self.own(br#","file":"#);
            self.string(frame.file, |line, path| path.append_to(line.out));
            self.number(br#","line":"#, frame.line);
            self.number(br#","column":"#, frame.column);
            self.number(br#","start_line":"#, frame.start_line);
            self.own(b"}");
        }
        self.own(b"],\"reason\":null}\n");
        self.check(|byte| !matches!(byte, b' '..=b'~') | (byte == b'"') | (byte == b'\\'))
    }

    #[inline(always)]
    fn string<T>(&mut self, value: Option<T>, write: impl FnOnce(&mut Self, T)) {
        let Some(value) = value else { return self.own(b"null") };
        self.own(b"\"");
        write(self, value);
        self.own(b"\"");
    }

    #[inline(always)]
    fn number<const N: usize>(&mut self, key: &[u8; N], number: Option<impl Into<u64>>) {
        self.own(key);
        match number {
            Some(number) => self.decimal(number),
            None => self.own(b"null"),
        }
    }
}
