//! Matches names against what a user typed.

use crate::spelling::Spelling;
use symidx_format::symbols::PADDING_PREFIX;

/// What clang's LTO puts after a local name, before a number.
pub const LTO_SUFFIX: &str = ".llvm.";

pub(crate) const MANGLED_STARTS: [&str; 2] = ["_Z", "_R"];

/// A name or a glob with `*`, `?` and `[a-z]`. It matches a name as it is
/// stored, demangled, or demangled without its parameters.
#[derive(Clone, Debug)]
pub struct Pattern<'a> {
    text: &'a str,
    /// A word that any mangled match must contain, which spares demangling the rest.
    required: &'a str,
    is_glob: bool,
}

impl<'a> Pattern<'a> {
    /// Any text is a pattern.
    pub fn new(text: &'a str) -> Self {
        // Mangling abbreviates operators, built-in types and much of `std`.
        let name = text.split(['(', '<', '[', '{']).next().unwrap_or_default();
        let is_abbreviated =
            name.contains(' ') || ["operator", "std", "*", "?"].iter().any(|part| name.contains(part));
        let words = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        Self {
            text,
            required: words.max_by_key(|word| word.len()).filter(|_| !is_abbreviated).unwrap_or_default(),
            is_glob: text.contains(['*', '?', '[']),
        }
    }

    /// A pattern in which `*` is a pointer's, and no wildcard.
    pub fn literal(text: &'a str) -> Self {
        Self { is_glob: false, ..Self::new(text) }
    }

    /// Whether it has wildcards.
    pub fn is_glob(&self) -> bool {
        self.is_glob
    }

    /// What each name that matches as it is stored starts with. For a plain name, that is all of it.
    pub(crate) fn stored_start(&self) -> Option<&'a str> {
        let start = if self.is_glob { self.text.split(['*', '?', '[']).next()? } else { self.text };
        // An index lists no padding by the start of its name.
        let may_be_padding = start.bytes().zip(PADDING_PREFIX).all(|(byte, &other)| byte == other);
        (!self.is_glob || !may_be_padding).then_some(start)
    }

    /// Whether the stored name `name` matches.
    pub fn matches(&self, name: &str) -> bool {
        let is_match =
            |name: &str| name == self.text || self.is_glob && glob(self.text.as_bytes(), name.as_bytes());
        if is_match(name) {
            return true;
        }
        if !MANGLED_STARTS.iter().any(|start| name.starts_with(start)) || !name.contains(self.required) {
            return false;
        }
        let mut demangled = String::with_capacity(2 * name.len());
        Spelling::READABLE.append_changed(name, &mut demangled)
            && (is_match(&demangled) || without_parameters(&demangled).is_some_and(is_match))
    }
}

/// `None` for what is declared inside a function, such as `next()::count`.
pub fn without_parameters(function: &str) -> Option<&str> {
    // `contains` is much the faster search.
    let function =
        if function.contains(" requires ") { function.split(" requires ").next()? } else { function };
    let closing = function.rfind(')')?;
    if !matches!(function.as_bytes().get(closing + 1), None | Some(b' ' | b'@'))
        || function[closing..].contains("::")
    {
        return None;
    }
    let mut depth = 0;
    let opening = function.as_bytes()[..=closing].iter().rposition(|&byte| {
        depth += i32::from(byte == b')') - i32::from(byte == b'(');
        depth == 0
    });
    Some(&function[..opening?])
}

/// Only the last `*` is ever retried, so the time is at most the product of the lengths.
fn glob(mut pattern: &[u8], mut text: &[u8]) -> bool {
    let mut retry: Option<(&[u8], &[u8])> = None;
    loop {
        match (pattern, text) {
            ([], []) => return true,
            ([b'*', rest @ ..], _) => {
                retry = Some((rest, text));
                pattern = rest;
            }
            _ => match (text.first().and_then(|&byte| match_one(pattern, byte)), retry) {
                (Some(rest), _) => {
                    pattern = rest;
                    text = &text[1..];
                }
                (None, Some((after_star, [_, later @ ..]))) => {
                    retry = Some((after_star, later));
                    pattern = after_star;
                    text = later;
                }
                _ => return false,
            },
        }
    }
}

/// The rest of `pattern`, if its first element matches `byte`.
fn match_one(pattern: &[u8], byte: u8) -> Option<&[u8]> {
    let (&first, rest) = pattern.split_first()?;
    let Some(end) = rest.iter().position(|&byte| byte == b']').filter(|&end| first == b'[' && end > 0) else {
        return (first == b'?' || first == byte).then_some(rest);
    };
    let is_negated = matches!(rest[0], b'!' | b'^');
    let mut class = &rest[usize::from(is_negated)..end];
    let mut is_member = false;
    loop {
        let (range, more) = match *class {
            [low, b'-', high, ref more @ ..] => (low..=high, more),
            [only, ref more @ ..] => (only..=only, more),
            [] => return (is_member != is_negated).then_some(&rest[end + 1..]),
        };
        is_member |= range.contains(&byte);
        class = more;
    }
}

#[cfg(all(test, feature = "demangle"))]
mod tests {
    use super::*;

    #[test]
    fn globs_and_demangled_names_match() {
        let method = "_ZN2ns5Shape4areaEPFviE";
        for (pattern, name, expected) in [
            ("vfs_*", "vfs_read", true),
            ("vfs_*", "__vfs_read", false),
            ("*a*b", "aaab", true),
            ("f?[0-9]", "fx7", true),
            ("f[!0-9]", "f7", false),
            ("main.Map[int]", "main.Map[int]", true),
            ("ns::Shape::area", method, true),
            ("ns::Shape::area(void (*)(int))", method, true),
            ("*::area", method, true),
            ("Box<int>::open", "_ZN3BoxIiE4openEvQaa1AIT_E1BIT_E", true),
            ("ns::Shape", method, false),
            ("app::next", "_ZZN3app4nextEvE5count", false),
            ("app::next", "_ZZNK3app4nextEvE5count", false),
            ("app::next()::count", "_ZZN3app4nextEvE5count", true),
            ("app::next", "_ZNK3app4nextEv", true),
        ] {
            assert_eq!(Pattern::new(pattern).matches(name), expected, "{pattern} against {name}");
        }
    }
}
