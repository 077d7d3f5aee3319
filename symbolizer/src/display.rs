//! Names as people should see them.

use std::borrow::Cow;

/// `text` with control characters escaped, so that it cannot drive a terminal or forge a line.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut escaped = String::new();
    for c in text.chars() {
        if is_unsafe(c) { escaped.extend(c.escape_default()) } else { escaped.push(c) }
    }
    escaped.into()
}

/// A Rust or C++ name, demangled. Any other is returned as it is.
#[cfg(feature = "demangle")]
pub fn demangle(name: &str) -> Cow<'_, str> {
    use std::fmt::Write;

    if !name.starts_with("_Z") && !name.starts_with("_R") {
        return name.into();
    }
    let (mangled, suffix) = name.split_at(name.find('@').unwrap_or(name.len()));
    // Only the hash tells an old-style Rust name from a C++ one.
    let is_rust = mangled.starts_with("_R")
        || mangled.match_indices("17h").any(|(at, _)| mangled.as_bytes().get(at + 19) == Some(&b'E'));
    let mut out = Bounded(String::new());
    let written = match rustc_demangle::try_demangle(mangled) {
        Ok(symbol) if is_rust => write!(out, "{symbol:#}").is_ok(),
        _ => cpp_demangle::Symbol::new(mangled)
            .is_ok_and(|symbol| symbol.structured_demangle(&mut out, &Default::default()).is_ok()),
    };
    if written { (out.0 + suffix).into() } else { name.into() }
}

/// Back references let a short name expand exponentially.
#[cfg(feature = "demangle")]
struct Bounded(String);

#[cfg(feature = "demangle")]
impl std::fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        if self.0.len() <= 1 << 18 { Ok(()) } else { Err(std::fmt::Error) }
    }
}
