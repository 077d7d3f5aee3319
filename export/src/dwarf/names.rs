//! A function's plain name and its language, from the mangled name that is all an index keeps.

use std::fmt::Write;
use symidx_demangle::{Demangler, Form};

/// A unit has the greatest of its functions'. gdb demangles nothing in C, and both kinds of name in C++.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Language {
    C,
    Rust,
    Cpp,
}

#[derive(Default)]
pub struct Namer {
    demangler: Demangler,
}

impl Namer {
    /// What `DW_AT_name` is for this linkage name.
    pub fn plain_name(&mut self, linkage_name: &[u8]) -> (Vec<u8>, Language) {
        let mangled =
            str::from_utf8(linkage_name).ok().filter(|it| it.starts_with("_Z") || it.starts_with("_R"));
        let demangled = mangled.and_then(|name| rust_name(name).or_else(|| self.cpp_name(name)));
        match demangled.filter(|(name, _)| !name.is_empty() && !name.contains('\0')) {
            Some((name, language)) => (name.into(), language),
            None => (linkage_name.into(), Language::C),
        }
    }

    fn cpp_name(&mut self, name: &str) -> Option<(String, Language)> {
        let mut qualified = String::new();
        self.demangler.demangle(name, Form::Short, &mut qualified).ok()?;
        Some((last_component(&qualified).into(), Language::Cpp))
    }
}

/// The whole path, since gdb ignores Rust's linkage names.
fn rust_name(name: &str) -> Option<(String, Language)> {
    let hash = name.rsplit_once("17h").map(|(_, hash)| hash.as_bytes());
    if !name.starts_with("_R") && hash.is_none_or(|hash| hash.get(16) != Some(&b'E')) {
        return None;
    }
    // The crate bounds what back references expand to.
    let mut path = String::new();
    write!(path, "{:#}", rustc_demangle::try_demangle(name).ok()?).ok()?;
    Some((path, Language::Rust))
}

fn last_component(qualified: &str) -> &str {
    let (mut start, mut depth) = (0, 0usize);
    for (at, byte) in qualified.bytes().enumerate() {
        match byte {
            // A conversion operator's type may be qualified itself.
            b' ' if &qualified[start..at] == "operator" => break,
            b'(' | b'{' => depth += 1,
            b')' | b'}' => depth = depth.saturating_sub(1),
            b':' if depth == 0 => start = at + 1,
            _ => {}
        }
    }
    &qualified[start..]
}

#[cfg(test)]
mod tests {
    use super::{Language, Namer};

    #[test]
    fn each_language_gets_the_name_that_its_debuggers_expect() {
        for (linkage_name, plain, language) in [
            ("vfs_read", "vfs_read", Language::C),
            ("_Reset", "_Reset", Language::C),
            ("main.(*T).run", "main.(*T).run", Language::C),
            ("_ZN6shapes4areaIfEET_S1_", "area", Language::Cpp),
            ("_ZN12_GLOBAL__N_11fEv", "f", Language::Cpp),
            ("_ZN1a1bD2Ev", "~b", Language::Cpp),
            ("_ZN1acvN1b1cEEv", "operator b::c", Language::Cpp),
            ("_ZZ4mainENKUlN1a1bEE_clES0_", "operator()", Language::Cpp),
            ("_ZN4toys4open17h0123456789abcdefE", "toys::open", Language::Rust),
            ("_RNvCs123_4toys4open", "toys::open", Language::Rust),
        ] {
            let (name, found) = Namer::default().plain_name(linkage_name.as_bytes());
            assert_eq!((str::from_utf8(&name).unwrap(), found), (plain, language));
        }
    }
}
