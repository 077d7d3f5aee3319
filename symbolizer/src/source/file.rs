//! A source file's lines, and what they show of a function.

use super::excerpt::SourceLine;
use std::ops::RangeInclusive;
use symidx_base::text::decode_text;
use symidx_model::without_parameters;

const MAX_LINE_CHARS: usize = 500;

pub struct SourceFile {
    /// With LF for every line end.
    text: String,
    starts: Vec<u32>,
}

/// Whether a file looks like the one that a function was compiled from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Likeness {
    /// The function is where the index says.
    Confirmed,
    /// The file has the function, on other lines.
    Moved,
    /// The file does not show its name, perhaps because a macro made it.
    Unknown,
}

impl SourceFile {
    /// As for a compiler, a CR alone ends a line.
    pub fn new(bytes: &[u8]) -> Self {
        let text = decode_text(bytes).replace("\r\n", "\n").replace('\r', "\n");
        let ends = text.match_indices('\n').map(|(at, _)| at + 1);
        let starts = [0].into_iter().chain(ends).filter(|&start| start < text.len());
        Self { starts: starts.map(|start| start as u32).collect(), text }
    }

    pub fn size(&self) -> usize {
        self.text.len() + size_of_val(&self.starts[..])
    }

    pub fn line(&self, number: u32) -> Option<&str> {
        let start = *self.starts.get(number.checked_sub(1)? as usize)?;
        self.text[start as usize..].lines().next()
    }

    pub fn lines(&self, numbers: RangeInclusive<u32>) -> Vec<SourceLine> {
        let shorten = |text: &str| match text.char_indices().nth(MAX_LINE_CHARS) {
            Some((end, _)) => format!("{}...", &text[..end]),
            None => text.to_owned(),
        };
        numbers.filter_map(|line| Some(SourceLine { line, text: shorten(self.line(line)?) })).collect()
    }

    /// `start_line` is where the index says that `function` is declared.
    pub fn likeness(&self, function: &str, start_line: Option<u32>) -> Likeness {
        let Some(name) = own_name(function) else { return Likeness::Unknown };
        let Some(start_line) = start_line else {
            let is_named = self.after_each(name).next().is_some();
            return if is_named { Likeness::Confirmed } else { Likeness::Unknown };
        };
        // A macro pastes a name together: `SYSCALL_DEFINE3(read, ...)` makes `__do_sys_read`.
        let declaration = self.line(start_line).unwrap_or_default();
        let is_macro = |word: &str| word.len() > 3 && !word.contains(char::is_lowercase);
        let words = || declaration.split(|c| !is_in_name(c)).filter(|word| !word.is_empty());
        let is_part = |word: &str| word.len() >= 3 && format!("_{name}_").contains(&format!("_{word}_"));
        if words().any(|word| word == name) || words().any(is_macro) && words().any(is_part) {
            Likeness::Confirmed
        } else if self.after_each(name).any(is_definition) {
            Likeness::Moved
        } else {
            Likeness::Unknown
        }
    }

    /// The text after each use of `name` as a whole word.
    fn after_each(&self, name: &str) -> impl Iterator<Item = &str> {
        let sides =
            self.text.match_indices(name).map(|(at, name)| (&self.text[..at], &self.text[at + name.len()..]));
        sides
            .filter(|(before, after)| !before.ends_with(is_in_name) && !after.starts_with(is_in_name))
            .map(|(_, after)| after)
    }
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The word that stands in the source: `area` of `ns::Shape::area(int)`, and `read` of `read.isra.0`.
fn own_name(function: &str) -> Option<&str> {
    let last = without_parameters(function).unwrap_or(function).rsplit("::").next()?.split('.').next()?;
    (!last.is_empty() && last.chars().all(is_in_name)).then_some(last)
}

/// Whether parameters and a body come next.
fn is_definition(after_name: &str) -> bool {
    const MAX_PARAMETERS_SIZE: usize = 1024;
    let mut depth = 0;
    let end = after_name.strip_prefix('(').and_then(|rest| {
        rest.bytes().take(MAX_PARAMETERS_SIZE).position(|byte| {
            depth += i32::from(byte == b'(') - i32::from(byte == b')');
            depth < 0
        })
    });
    end.is_some_and(|end| after_name[end + 2..].trim_start().starts_with('{'))
}

#[cfg(test)]
mod tests {
    use super::{Likeness, SourceFile};

    #[test]
    fn any_encoding_and_line_end_gives_the_same_lines() {
        for bytes in [
            "a\n\né\n".as_bytes(),
            b"\xef\xbb\xbfa\r\n\r\n\xc3\xa9",
            b"a\r\r\n\xc3\xa9\r",
            b"\xff\xfea\0\r\0\n\0\n\0\xe9\0",
        ] {
            let lines = SourceFile::new(bytes).lines(0..=9);
            assert_eq!(
                Vec::from_iter(lines.iter().map(|it| (it.line, &*it.text))),
                [(1, "a"), (2, ""), (3, "é")]
            );
        }
    }

    #[test]
    fn a_function_is_sought_where_it_is_declared() {
        let file = SourceFile::new(
            b"int Shape::area(int (*f)(int))\n{ outb(1); }\nSYSCALL_DEFINE0(sync)\nBUILDIO(b)\n",
        );
        for (function, start_line, likeness) in [
            ("ns::Shape::area(int (*)(int))", Some(1), Likeness::Confirmed),
            ("area.isra.0", Some(2), Likeness::Moved),
            ("area", Some(99), Likeness::Moved),
            ("area", None, Likeness::Confirmed),
            ("are", None, Likeness::Unknown),
            ("__do_sys_sync", Some(3), Likeness::Confirmed),
            ("outb", Some(4), Likeness::Unknown),
            ("main::{{closure}}", Some(1), Likeness::Unknown),
        ] {
            assert_eq!(file.likeness(function, start_line), likeness, "{function}");
        }
    }
}
