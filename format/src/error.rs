use core::fmt;

/// Why bytes could not be read as an index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// The bytes do not start with the magic number.
    NotAnIndex,
    /// The index has this format version, which this reader does not know.
    UnknownVersion(u32),
    /// The index cannot be understood without a section of this kind.
    UnknownRequiredSection(u32),
    /// The bytes end before the index does.
    Truncated,
    /// The named part contradicts the rest of the index.
    Corrupt(Part),
    /// The section of this kind fails its checksum; kind 0 is the directory.
    Checksum(u32),
}

/// A part of an index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Part {
    Directory,
    Padding,
    Objects,
    Strings,
    Files,
    Functions,
    Rows,
    Symbols,
    Unwind,
    Types,
    Calls,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotAnIndex => f.write_str("not a symidx index"),
            Self::UnknownVersion(version) => write!(
                f,
                "index has format version {version}, and this symidx reads version {}",
                crate::container::VERSION
            ),
            Self::UnknownRequiredSection(kind) => {
                write!(f, "index needs a newer symidx: it has a required section of kind {kind}")
            }
            Self::Truncated => f.write_str("index is truncated"),
            Self::Corrupt(part) => write!(f, "index is corrupt: bad {}", part.name()),
            Self::Checksum(0) => f.write_str("index is corrupt: the directory fails its checksum"),
            Self::Checksum(kind) => write!(
                f,
                "index is corrupt: the {} section fails its checksum",
                crate::container::Kind(*kind)
            ),
        }
    }
}

impl Part {
    fn name(self) -> &'static str {
        match self {
            Self::Directory => "section directory",
            Self::Padding => "padding",
            Self::Objects => "object table",
            Self::Strings => "string reference",
            Self::Files => "file table",
            Self::Functions => "function table",
            Self::Rows => "row block",
            Self::Symbols => "symbol table",
            Self::Unwind => "unwind table",
            Self::Types => "type table",
            Self::Calls => "call table",
        }
    }
}

impl core::error::Error for Error {}
