//! How names are written out.

#[cfg(feature = "demangle")]
pub mod demangle;

#[cfg(feature = "demangle")]
use demangle::{append_demangled, may_be_mangled};
#[cfg(feature = "demangle")]
use symidx_demangle::Form;
use symidx_reader::Text;

/// How to write a name from an index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Spelling {
    /// As the index holds it.
    Mangled,
    /// A Rust or C++ name as its author wrote it. Any other stays as it is.
    #[cfg(feature = "demangle")]
    Demangled,
    /// The same, but that a C++ name loses its parameters, template arguments and return type, as flame graphs want.
    #[cfg(feature = "demangle")]
    Short,
}

impl Spelling {
    /// Demangled, if this build can demangle.
    #[cfg(feature = "demangle")]
    pub(crate) const READABLE: Self = Self::Demangled;
    #[cfg(not(feature = "demangle"))]
    pub(crate) const READABLE: Self = Self::Mangled;

    /// Writes `name` out. Bytes that are not UTF-8 are replaced.
    ///
    /// [`Module::spell`](crate::Module::spell) does the same once for each name, and remembers the result.
    pub fn spell(self, name: Text<'_>) -> String {
        let mut bytes = Vec::with_capacity(name.len());
        name.append_to(&mut bytes);
        let stored = String::from_utf8(bytes).unwrap_or_else(|_| name.to_string());
        let mut spelled = String::new();
        if self.append_changed(&stored, &mut spelled) { spelled } else { stored }
    }

    /// Appends the spelling of `name` and returns true, unless that is `name` itself.
    pub(crate) fn append_changed(self, name: &str, out: &mut String) -> bool {
        match self {
            #[cfg(feature = "demangle")]
            Self::Demangled => append_demangled(name, Form::Full, out),
            #[cfg(feature = "demangle")]
            Self::Short => append_demangled(name, Form::Short, out),
            Self::Mangled => {
                let _ = (name, out);
                false
            }
        }
    }

    /// False if `name` is certainly spelled as it is stored.
    #[inline]
    pub fn may_change(self, name: Text<'_>) -> bool {
        match self {
            #[cfg(feature = "demangle")]
            Self::Demangled | Self::Short => {
                let start = name.parts().find(|part| !part.is_empty()).unwrap_or_default();
                may_be_mangled(start) || start == b"_"
            }
            Self::Mangled => {
                let _ = name;
                false
            }
        }
    }
}
