//! Numbers in the recording machine's byte order.

use linux_perf_data::Endianness;

/// What is left of a record. A read past its end gives `None`.
#[derive(Clone, Copy)]
pub struct Fields<'a> {
    pub(crate) rest: &'a [u8],
    pub(crate) endian: Endianness,
}

impl<'a> Fields<'a> {
    pub(crate) fn bytes(&mut self, size: u64) -> Option<&'a [u8]> {
        self.rest.split_off(..usize::try_from(size).ok()?)
    }

    /// `SIZE` is at most 8.
    #[inline]
    pub(crate) fn number<const SIZE: usize>(&mut self) -> Option<u64> {
        let given = self.rest.split_off(..SIZE)?;
        let mut bytes = [0; 8];
        Some(match self.endian {
            Endianness::LittleEndian => {
                bytes[..SIZE].copy_from_slice(given);
                u64::from_le_bytes(bytes)
            }
            Endianness::BigEndian => {
                bytes[8 - SIZE..].copy_from_slice(given);
                u64::from_be_bytes(bytes)
            }
        })
    }

    #[inline]
    pub(crate) fn word(&mut self) -> Option<u64> {
        self.number::<8>()
    }

    /// The next `count` words, to be read later.
    pub(crate) fn words(&mut self, count: u64) -> Option<Self> {
        Some(Self { rest: self.bytes(count.checked_mul(8)?)?, ..*self })
    }

    /// The 64-bit number at that position.
    #[inline]
    pub fn word_at(mut self, position: usize) -> Option<u64> {
        self.words(position as u64)?;
        self.word()
    }

    /// The 64-bit numbers that are left.
    pub fn each_word(mut self) -> impl Iterator<Item = u64> + Clone + use<'a> {
        std::iter::from_fn(move || self.word())
    }

    /// The bytes up to the next NUL.
    pub(crate) fn text(self) -> &'a [u8] {
        self.rest.split(|&byte| byte == 0).next().unwrap_or_default()
    }
}

pub fn put_number<const SIZE: usize>(out: &mut Vec<u8>, number: u64, endian: Endianness) {
    match endian {
        Endianness::LittleEndian => out.extend(&number.to_le_bytes()[..SIZE]),
        Endianness::BigEndian => out.extend(&number.to_be_bytes()[8 - SIZE..]),
    }
}
