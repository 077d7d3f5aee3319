//! Demangles C++ names of the Itanium ABI, which GCC and clang use, and spells them as
//! `c++filt --no-verbose` does.
//!
//! ```
//! use symidx_demangle::{Demangler, Form};
//!
//! let mut demangler = Demangler::default();
//! let mut text = String::new();
//! demangler.demangle("_ZN6shapes4areaIfEET_S1_", Form::Full, &mut text)?;
//! assert_eq!(text, "float shapes::area<float>(float)");
//!
//! text.clear();
//! demangler.demangle("_ZN6shapes4areaIfEET_S1_", Form::Short, &mut text)?;
//! assert_eq!(text, "shapes::area");
//! # Ok::<(), symidx_demangle::Error>(())
//! ```
#![cfg_attr(not(test), no_std)]
#![forbid(unsafe_code)]

#[cfg(feature = "alloc")]
extern crate alloc;

mod builtins;
mod limits;
mod memory;
mod operators;
mod parse;
mod print;
#[cfg(test)]
mod testing;
mod tree;

use core::fmt;
use memory::{Memory, Text};
use parse::Dialect;

/// How much of a name to spell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Form {
    /// All of it: `void ns::Stack<int>::push<char>(char) const [clone .cold]`.
    Full,
    /// No return type, parameters, template arguments, ABI tags or clone suffixes: `ns::Stack::push`.
    Short,
}

/// The name is not a mangled C++ name, or is too long or too deeply nested.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Error;

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("not a mangled C++ name, or too complex a one")
    }
}

impl core::error::Error for Error {}

/// Whether a mangled name is Rust's, which this crate does not spell. Only the hash tells an old-style one from C++.
pub fn is_rust(name: &str) -> bool {
    // `contains` is much the faster search.
    let has_hash = name.contains("17h")
        && name.match_indices("17h").any(|(at, _)| name.as_bytes().get(at + 19) == Some(&b'E'));
    has_hash || name.starts_with("_R")
}

/// Working memory for demangling. Keep one for many names: once it has grown, it allocates nothing.
#[cfg(feature = "alloc")]
#[derive(Debug, Default)]
pub struct Demangler(Work<memory::Heap>);

#[cfg(feature = "alloc")]
impl Demangler {
    /// Appends the spelling of `name`, which starts with `_Z`, to `out`. An error leaves `out` as it was.
    ///
    /// Any name is safe to pass: time, stack and output are bounded.
    pub fn demangle(&mut self, name: &str, form: Form, out: &mut alloc::string::String) -> Result<(), Error> {
        self.0.demangle(name, form, out)
    }
}

/// A demangler that never allocates, as a signal handler needs. It takes about 250 KiB, and spells up to 32 KiB.
#[cfg(feature = "fixed")]
#[derive(Debug, Default)]
pub struct FixedDemangler(Work<memory::Fixed>, memory::FixedText);

#[cfg(feature = "fixed")]
impl FixedDemangler {
    /// The spelling of `name`, which starts with `_Z`.
    pub fn demangle(&mut self, name: &str, form: Form) -> Result<&str, Error> {
        self.1.cut(0);
        self.0.demangle(name, form, &mut self.1)?;
        str::from_utf8(self.1.bytes()).or(Err(Error))
    }
}

#[derive(Debug, Default)]
struct Work<M: Memory> {
    tree: tree::Tree<M>,
    parsing: parse::Scratch<M>,
    printing: print::Scratch<M>,
}

impl<M: Memory> Work<M> {
    fn demangle(&mut self, name: &str, form: Form, out: &mut M::Text) -> Result<(), Error> {
        let start = out.len();
        for dialect in [Dialect::Standard, Dialect::Gcc] {
            let parsed = parse::parse(name, dialect, &mut self.tree, &mut self.parsing);
            let printed = parsed
                .root
                .and_then(|root| print::print(name, &self.tree, root, form, &mut self.printing, out));
            if printed.is_some() {
                return Ok(());
            }
            out.cut(start);
            if !parsed.depends_on_dialect {
                break;
            }
        }
        Err(Error)
    }
}
