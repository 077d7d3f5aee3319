//! Rust and C++ names as their authors wrote them.

use std::borrow::Cow;
use std::cell::RefCell;
use std::fmt::Write;
use symidx_demangle::{Demangler, Form};

/// A Rust or C++ name, demangled. C++ is spelled as by `c++filt --no-verbose`. Any other name is returned as it is.
///
/// ```
/// assert_eq!(symidx_model::demangle("_ZN6shapes4areaEi"), "shapes::area(int)");
/// ```
pub fn demangle(name: &str) -> Cow<'_, str> {
    if !may_be_mangled(name.as_bytes()) {
        return name.into();
    }
    let mut text = String::with_capacity(2 * name.len());
    if append_demangled(name, Form::Full, &mut text) { text.into() } else { name.into() }
}

/// Whether `name` starts as Rust's and C++'s mangled names do.
#[inline]
pub fn may_be_mangled(name: &[u8]) -> bool {
    matches!(name, [b'_', b'Z' | b'R', ..])
}

/// Returns false, and appends nothing, unless `name` is mangled.
pub fn append_demangled(name: &str, form: Form, out: &mut String) -> bool {
    let (mangled, version) = name.split_at(name.find('@').unwrap_or(name.len()));
    let is_mangled =
        may_be_mangled(name.as_bytes()) && (append_rust(mangled, out) || append_cpp(mangled, form, out));
    if is_mangled {
        out.push_str(version);
    }
    is_mangled
}

fn append_rust(name: &str, out: &mut String) -> bool {
    if !symidx_demangle::is_rust(name) {
        return false;
    }
    let Ok(parsed) = rustc_demangle::try_demangle(name) else { return false };
    let start = out.len();
    let is_whole = write!(Bounded { out, room: 1 << 18 }, "{parsed:#}").is_ok();
    if !is_whole {
        out.truncate(start);
    }
    is_whole
}

fn append_cpp(name: &str, form: Form, out: &mut String) -> bool {
    thread_local!(static DEMANGLER: RefCell<Demangler> = RefCell::default());

    // A C program may call from a thread's destructor, when the thread's own demangler is gone.
    let kept = DEMANGLER.try_with(|demangler| demangler.borrow_mut().demangle(name, form, out));
    kept.unwrap_or_else(|_| Demangler::default().demangle(name, form, out)).is_ok()
}

/// Back references let a short name expand exponentially.
struct Bounded<'a> {
    out: &'a mut String,
    room: usize,
}

impl Write for Bounded<'_> {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.room = self.room.checked_sub(text.len()).ok_or(std::fmt::Error)?;
        self.out.push_str(text);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn each_language_is_told_by_its_name_and_keeps_its_version() {
        for (name, expected) in [
            ("_Z4pickITk5SmalliEiT_", "int pick<int>(int)"),
            ("_ZNSo5flushEv@@GLIBCXX_3.4", "std::ostream::flush()@@GLIBCXX_3.4"),
            ("_ZN4toys17has_seventeen_locEv", "toys::has_seventeen_loc()"),
            ("_ZN4toys12Box$LT$T$GT$4open17h0123456789abcdefE", "toys::Box<T>::open"),
            ("_ZN4toys4open17h0123456789abcdefE.llvm.123@plt", "toys::open@plt"),
            ("_RNvCs123_4toys4open", "toys::open"),
            ("_Z9open@V1", "_Z9open@V1"),
            ("_Reset", "_Reset"),
            ("open", "open"),
        ] {
            assert_eq!(demangle(name), expected);
        }
    }
}
