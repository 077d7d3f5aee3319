use core::cmp::Ordering;
use core::fmt::{self, Write};
use symidx_format::symbols::PADDING_PREFIX;

/// A name or path, borrowed from the index.
///
/// Names share their beginnings, so a text is a few slices rather than one. It
/// holds the bytes that the ELF had: mangled, and not always UTF-8. `Display`
/// replaces what is not.
#[derive(Clone, Copy, Default)]
pub struct Text<'a> {
    pub(crate) padding: bool,
    pub(crate) head: &'a [u8],
    pub(crate) tail: &'a [u8],
}

impl<'a> Text<'a> {
    /// The slices that make up the text, in order. None ends inside a character.
    #[inline]
    pub fn parts(&self) -> impl Iterator<Item = &'a [u8]> + Clone + use<'a> {
        [if self.padding { PADDING_PREFIX } else { &[] }, self.head, self.tail].into_iter()
    }

    /// Appends the text to `out`, such as a `Vec<u8>`.
    #[inline]
    pub fn append_to(&self, out: &mut impl Extend<&'a u8>) {
        if self.padding {
            out.extend(PADDING_PREFIX);
        }
        if !self.head.is_empty() {
            out.extend(self.head);
        }
        out.extend(self.tail);
    }

    /// The text, byte by byte.
    pub fn bytes(&self) -> impl DoubleEndedIterator<Item = u8> + Clone + use<'a> {
        let prefix = if self.padding { PADDING_PREFIX } else { &[] };
        prefix.iter().chain(self.head).chain(self.tail).copied()
    }

    /// Its length in bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.parts().map(<[u8]>::len).sum()
    }

    /// Whether it has no bytes.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline(always)]
    pub(crate) fn non_empty(self) -> Option<Self> {
        (self.head.len() + self.tail.len() != 0).then_some(self)
    }

    /// Orders the text against `other`, byte by byte.
    pub fn compare(&self, mut other: &[u8]) -> Ordering {
        for part in self.parts() {
            let (start, rest) = other.split_at(part.len().min(other.len()));
            match part.cmp(start) {
                Ordering::Equal => other = rest,
                unequal => return unequal,
            }
        }
        0.cmp(&other.len())
    }
}

impl<'a> From<&'a [u8]> for Text<'a> {
    fn from(tail: &'a [u8]) -> Self {
        Self { padding: false, head: &[], tail }
    }
}

impl<'a> From<&'a str> for Text<'a> {
    fn from(text: &'a str) -> Self {
        text.as_bytes().into()
    }
}

impl PartialEq for Text<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.len() == other.len() && self.bytes().eq(other.bytes())
    }
}

impl Eq for Text<'_> {}

impl PartialEq<[u8]> for Text<'_> {
    fn eq(&self, other: &[u8]) -> bool {
        self.len() == other.len() && self.compare(other).is_eq()
    }
}

impl PartialEq<str> for Text<'_> {
    fn eq(&self, other: &str) -> bool {
        *self == *other.as_bytes()
    }
}

impl PartialEq<&str> for Text<'_> {
    fn eq(&self, other: &&str) -> bool {
        *self == *other.as_bytes()
    }
}

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in self.parts().flat_map(<[u8]>::utf8_chunks) {
            f.write_str(chunk.valid())?;
            if !chunk.invalid().is_empty() {
                f.write_char(char::REPLACEMENT_CHARACTER)?;
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        self.parts().try_for_each(|part| write!(f, "{}", part.escape_ascii()))?;
        f.write_char('"')
    }
}
