//! A frame as perf prints it, and as bpftrace does: `ADDRESS NAME+OFFSET (FILE)`, less any of its parts.

use crate::profile::recording::RecordedName;
use symidx_base::text::parse_hex;

#[derive(Debug, Default, PartialEq)]
pub struct Printed<'a> {
    pub address: Option<u64>,
    pub name: Option<&'a str>,
    pub offset: Option<u64>,
    /// perf's `inlined` is one too.
    pub file: Option<&'a str>,
}

pub fn is_kernel_address(address: u64) -> bool {
    // x86-64's vsyscall page is up there too, and is the process's.
    address >> 63 == 1 && address >> 12 != 0xf_ffff_ffff_f600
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
                    || text[at + 1..].starts_with("bpf_"))
        };
        let start = text.match_indices('(').map(|(at, _)| at).find(is_file).filter(|_| text.ends_with(')'));
        let (name, file) =
            start.map_or((text, None), |at| (text[..at].trim_end(), Some(&text[at + 1..text.len() - 1])));
        let number = |digits: &str| digits.strip_prefix("0x").map_or_else(|| digits.parse().ok(), parse_hex);
        let split = name.rsplit_once('+').and_then(|(name, offset)| Some((name, Some(number(offset)?))));
        let (name, offset) = split.unwrap_or((name, None));
        let is_known = |text: &&str| !text.is_empty() && *text != "[unknown]";
        let name =
            Some(name).filter(is_known).filter(|name| !(name.starts_with("0x") && parse_hex(name).is_some()));
        Self {
            address: None,
            name,
            offset,
            file: file.filter(is_known).map(|file| file.trim_end_matches(" (deleted)")),
        }
    }

    pub fn recorded_name(&self) -> Option<Box<RecordedName>> {
        self.name.map(|name| {
            RecordedName { name: name.into(), offset: self.offset, is_inlined: false, is_final: false }.into()
        })
    }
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
                Some(Printed { address: Some(0x1f), name, offset, file })
            );
        }
        assert_eq!(Printed::after_address("  file.c:12"), None);
    }
}
