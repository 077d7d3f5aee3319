//! The few tags of an .rpm's header that reading its files takes.
//!
//! The `rpm` crate is not used, because it panics on a header that has been damaged.

use super::faults::{damaged, truncated};
use crate::error::Cause;
use zerocopy::big_endian::U32;
use zerocopy::{FromBytes, Immutable};

const MAGIC: u32 = 0x8ead_e801;

pub struct Header<'a> {
    /// Each has a tag, a type, an offset into `values` and a count.
    entries: &'a [[U32; 4]],
    values: &'a [u8],
}

impl<'a> Header<'a> {
    /// Also returns what follows it.
    pub fn parse(bytes: &'a [u8]) -> Result<(Self, &'a [u8]), Cause> {
        let ([magic, _, count, size], rest) = <[U32; 4]>::read_from_prefix(bytes).map_err(|_| truncated())?;
        if magic != MAGIC {
            return Err(damaged("a header is missing"));
        }
        let (entries, rest) =
            <[[U32; 4]]>::ref_from_prefix_with_elems(rest, count.get() as usize).map_err(|_| truncated())?;
        let (values, rest) = rest.split_at_checked(size.get() as usize).ok_or_else(truncated)?;
        Ok((Self { entries, values }, rest))
    }

    fn find(&self, wanted: u32) -> Option<(&'a [u8], usize)> {
        let [_, _, offset, count] = self.entries.iter().find(|[tag, ..]| *tag == wanted)?;
        Some((self.values.get(offset.get() as usize..)?, count.get() as usize))
    }

    /// Empty if the tag is absent.
    pub fn numbers<T: FromBytes + Immutable>(&self, tag: u32) -> &'a [T] {
        let found =
            self.find(tag).and_then(|(bytes, count)| <[T]>::ref_from_prefix_with_elems(bytes, count).ok());
        found.map_or(&[], |(numbers, _)| numbers)
    }

    pub fn strings(&self, tag: u32) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let (bytes, count) = self.find(tag).unwrap_or_default();
        bytes.split(|&byte| byte == 0).take(count)
    }
}
