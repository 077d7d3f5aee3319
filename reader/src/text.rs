use crate::prefetch::{CACHE_LINE, prefetch};
#[cfg(feature = "alloc")]
use alloc::vec::Vec;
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
    pool: &'a [u8],
    /// They lie within the pool.
    pieces: Pieces,
}

/// Where a text is in its pool of strings.
#[derive(Clone, Copy, Default)]
pub(crate) struct Pieces {
    head: Piece,
    tail: Piece,
    is_padding: bool,
}

impl Pieces {
    /// Each is an offset and a length.
    #[inline(always)]
    pub fn new(head: [u32; 2], tail: [u32; 2]) -> Self {
        let piece = |[offset, length]: [u32; 2]| Piece { offset: offset as usize, length: length as usize };
        Self { head: piece(head), tail: piece(tail), is_padding: false }
    }

    /// The text, if `pool` has it.
    #[inline(always)]
    pub fn of(self, pool: &[u8]) -> Option<Text<'_>> {
        (self.head.is_in(pool) && self.tail.is_in(pool)).then_some(Text { pool, pieces: self })
    }

    #[inline(always)]
    pub fn prefetch(&self, pool: &[u8]) {
        for Piece { offset, length } in [self.head, self.tail] {
            let start = pool.as_ptr().wrapping_add(offset);
            prefetch(start);
            prefetch(start.wrapping_add(length.min(CACHE_LINE)));
            prefetch(start.wrapping_add(length));
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Piece {
    offset: usize,
    length: usize,
}

impl Piece {
    #[inline(always)]
    fn is_in(self, pool: &[u8]) -> bool {
        self.offset.checked_add(self.length).is_some_and(|end| end <= pool.len())
    }

    #[inline(always)]
    fn of(self, pool: &[u8]) -> &[u8] {
        pool.get(self.offset..self.offset + self.length).unwrap_or_default()
    }

    /// Copies a fixed number of bytes and drops the excess, where that is possible: a copy of
    /// the exact length branches on it, which the CPU cannot predict.
    #[cfg(feature = "alloc")]
    #[inline(always)]
    fn append_to<const SIZE: usize>(self, pool: &[u8], out: &mut Vec<u8>) {
        let (start, length) = (self.offset, self.length);
        match pool.get(start..start.wrapping_add(SIZE)) {
            Some(chunk) if length <= SIZE && out.capacity() - out.len() >= SIZE => {
                let end = out.len() + length;
                out.extend_from_slice(chunk);
                out.truncate(end);
            }
            _ => out.extend_from_slice(self.of(pool)),
        }
    }
}

impl<'a> Text<'a> {
    pub(crate) fn pieces(&self) -> Pieces {
        self.pieces
    }

    /// The name of the padding before the function of this name.
    pub(crate) fn of_padding(mut self) -> Self {
        self.pieces.is_padding = true;
        self
    }

    /// The slices that make up the text, in order. None ends inside a character.
    #[inline]
    pub fn parts(&self) -> impl Iterator<Item = &'a [u8]> + Clone + use<'a> {
        self.slices().into_iter()
    }

    /// Where its bytes are, for use as a key: the address of its pool, and the offset and the length of two pieces there.
    /// `None` if it has other bytes too.
    #[inline(always)]
    pub fn location(&self) -> Option<(usize, [[usize; 2]; 2])> {
        let Pieces { head, tail, is_padding } = self.pieces;
        (!is_padding).then_some((self.pool.as_ptr().addr(), [head, tail].map(|it| [it.offset, it.length])))
    }

    #[inline(always)]
    fn slices(&self) -> [&'a [u8]; 3] {
        [
            if self.pieces.is_padding { PADDING_PREFIX } else { &[] },
            self.pieces.head.of(self.pool),
            self.pieces.tail.of(self.pool),
        ]
    }

    /// Appends the text to `out`, which grows only if the text does not fit. It is the fastest way to copy one.
    #[cfg(feature = "alloc")]
    #[inline(always)]
    pub fn append_to(&self, out: &mut Vec<u8>) {
        if self.pieces.is_padding {
            out.extend_from_slice(PADDING_PREFIX);
        }
        // These sizes hold nearly every C name and source path.
        self.pieces.head.append_to::<32>(self.pool, out);
        self.pieces.tail.append_to::<64>(self.pool, out);
    }

    /// The text, byte by byte.
    pub fn bytes(&self) -> impl DoubleEndedIterator<Item = u8> + Clone + use<'a> {
        let [prefix, head, tail] = self.slices();
        prefix.iter().chain(head).chain(tail).copied()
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
        (self.pieces.head.length | self.pieces.tail.length != 0).then_some(self)
    }

    /// Whether the text starts with `prefix`.
    #[inline]
    pub fn starts_with(&self, prefix: &[u8]) -> bool {
        let rest = self.parts().try_fold(prefix, |rest, part| {
            let (start, rest) = rest.split_at(part.len().min(rest.len()));
            start.iter().zip(part).all(|(wanted, own)| wanted == own).then_some(rest)
        });
        rest.is_some_and(<[u8]>::is_empty)
    }

    /// Orders the text against `other`, byte by byte.
    #[inline]
    pub fn compare(&self, mut other: &[u8]) -> Ordering {
        for part in self.parts() {
            // Names mostly differ within a few bytes, sooner than a call of `memcmp` would return.
            let alike = part.iter().zip(other).take_while(|(own, other)| own == other).count();
            match part.get(alike) {
                Some(own) => return Some(own).cmp(&other.get(alike)),
                None => other = other.get(alike..).unwrap_or_default(),
            }
        }
        0.cmp(&other.len())
    }
}

impl<'a> From<&'a [u8]> for Text<'a> {
    fn from(pool: &'a [u8]) -> Self {
        let tail = Piece { offset: 0, length: pool.len() };
        Self { pool, pieces: Pieces { tail, ..Pieces::default() } }
    }
}

impl<'a> From<&'a str> for Text<'a> {
    fn from(text: &'a str) -> Self {
        text.as_bytes().into()
    }
}

impl PartialEq for Text<'_> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        // Two uses of one name are the same slices.
        let is_shared =
            || self.slices().iter().zip(other.slices()).all(|(own, other)| core::ptr::eq(*own, other));
        self.len() == other.len() && (is_shared() || self.bytes().eq(other.bytes()))
    }
}

impl Eq for Text<'_> {}

impl PartialEq<[u8]> for Text<'_> {
    #[inline]
    fn eq(&self, other: &[u8]) -> bool {
        let mut parts = self.parts().filter(|part| !part.is_empty());
        self.len() == other.len() && parts.try_fold(other, |rest, part| rest.strip_prefix(part)).is_some()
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

#[cfg(all(test, feature = "alloc"))]
mod tests {
    use super::*;

    /// Long pieces, the pool's end and a full buffer each take the exact copy.
    #[test]
    fn appending_gives_the_exact_bytes_and_grows_only_when_it_must() {
        let pool: Vec<u8> = (0..200).collect();
        for (offset, length) in (0..=200).flat_map(|offset| (0..=200 - offset).map(move |n| (offset, n))) {
            let text = Pieces::new([offset, length / 2], [offset, length]).of(&pool).unwrap().of_padding();
            for spare in [0, 31, 64, 200] {
                let mut out = Vec::with_capacity(1 + text.len() + spare);
                out.push(b'>');
                let capacity = out.capacity();
                text.append_to(&mut out);
                let piece = |length: u32| &pool[offset as usize..][..length as usize];
                assert_eq!(out, [b">__pfx_", piece(length / 2), piece(length)].concat());
                assert_eq!(out.capacity(), capacity);
            }
        }
    }
}
