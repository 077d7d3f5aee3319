//! A frame as perf prints it, and as bpftrace does: `ADDRESS NAME+OFFSET (FILE)`, less any of its parts.

use crate::profile::frame::{RecordedCall, RecordedName};
use symidx_base::text::{parse_hex, parse_number};

#[derive(Debug, Default, PartialEq)]
pub struct Printed<'a> {
    pub address: Option<u64>,
    pub name: Option<&'a str>,
    pub offset: Option<u64>,
    /// perf's `inlined` is one too.
    pub file: Option<&'a str>,
    /// `perf script -F +dsoff` adds it to the file.
    pub file_offset: Option<u64>,
}

impl<'a> Printed<'a> {
    /// `None` unless `text` starts with an address.
    pub fn after_address(text: &'a str) -> Option<Self> {
        let (word, rest) = text.trim().split_once([' ', '\t']).unwrap_or((text.trim(), ""));
        Some(Self { address: Some(parse_hex(word)?), ..Self::named(rest) })
    }

    pub fn named(text: &'a str) -> Self {
        let text = text.trim();
        // A C++ name has brackets too, but none of its own starts as a file does.
        let is_file = |at: &usize| {
            (*at == 0 || text[..*at].ends_with(' '))
                && (text[at + 1..].starts_with(['/', '['])
                    || &text[at + 1..] == "inlined)"
                    || ["bpf_", "vmlinux"].iter().any(|start| text[at + 1..].starts_with(start)))
        };
        // Registers or an instruction's bytes may follow the file.
        let start = text.match_indices('(').map(|(at, _)| at).find(is_file);
        let (name, file) = match start.zip(text.rfind(')')).filter(|(start, end)| start < end) {
            Some((start, end)) => (text[..start].trim_end(), &text[start + 1..end]),
            None => (text, ""),
        };
        let in_file =
            file.rsplit_once("+0x").and_then(|(file, offset)| Some((file, Some(parse_hex(offset)?))));
        let (file, file_offset) = in_file.unwrap_or((file, None));
        let split =
            name.rsplit_once('+').and_then(|(name, offset)| Some((name, Some(parse_number(offset)?))));
        let (name, offset) = split.unwrap_or((name, None));
        let is_known = |text: &&str| !text.is_empty() && *text != "[unknown]";
        let name = Some(name)
            .filter(is_known)
            .filter(|name| *name != "0" && !(name.starts_with("0x") && parse_hex(name).is_some()));
        Self {
            address: None,
            name,
            offset,
            file: Some(file).filter(is_known).map(|file| file.trim_end_matches(" (deleted)")),
            file_offset,
        }
    }

    pub fn recorded_name(&self) -> Option<Box<RecordedName>> {
        let function = RecordedCall::named(self.name?);
        Some(RecordedName { function, offset: self.offset, ..RecordedName::default() }.into())
    }
}

/// Reads `FILE:LINE`.
pub fn source_place(text: &str) -> Option<(&str, u32)> {
    let (file, line) = text.trim().rsplit_once(':')?;
    Some((file, line.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::Printed;

    #[test]
    fn each_part_may_be_missing_or_hold_brackets() {
        for (text, name, offset, file) in [
            (
                "\t 1f f(int (*)(char)) const+0x10 (/a (1)/b (deleted))",
                Some("f(int (*)(char)) const"),
                Some(16),
                Some("/a (1)/b"),
            ),
            ("1f operator+ (inlined)", Some("operator+"), None, Some("inlined")),
            ("1f (anonymous namespace)::g+16", Some("(anonymous namespace)::g"), Some(16), None),
            ("1f [unknown] ([unknown])", None, None, None),
            ("0x1f ([kernel.kallsyms])", None, None, Some("[kernel.kallsyms]")),
        ] {
            assert_eq!(
                Printed::after_address(text),
                Some(Printed { address: Some(0x1f), name, offset, file, file_offset: None })
            );
        }
        assert_eq!(Printed::after_address("  file.c:12"), None);
    }
}
