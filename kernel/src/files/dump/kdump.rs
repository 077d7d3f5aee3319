//! makedumpfile's own format, "kdump-compressed". Only the pages of memory are compressed.
//!
//! The first block is a `disk_dump_header`, and the second a `kdump_sub_header`, which locates VMCOREINFO.
//! Both are C structs of the machine that wrote them, and nothing says which that was. So each way to
//! lay them out is tried, and the right one is that which leads to the text.

use super::vmcoreinfo;
use crate::files::fields::{Fields, LayoutError};
use std::io::{Read, Seek};

pub const MAGIC: &[u8] = b"KDUMP   ";
/// The first version that has VMCOREINFO.
const MIN_VERSION: u64 = 3;
/// Where `block_size` is, after a `timeval` of 16 bytes and of 8.
const BLOCK_SIZE_AT: [u64; 2] = [428, 416];
/// Where `offset_vmcoreinfo` is, and whether the size after it has 64 bits: on 64-bit machines,
/// on i386, and on the 32-bit machines that align an offset to 8 bytes.
const OFFSET_AT: [(u64, bool); 3] = [(32, true), (20, false), (24, false)];

pub fn find_vmcoreinfo(mut fields: Fields<impl Read + Seek>) -> Result<Option<String>, LayoutError> {
    let version_at = MAGIC.len() as u64;
    fields.is_big_endian = fields.number_at::<4>(version_at)? > 0xffff;
    if fields.number_at::<4>(version_at)? < MIN_VERSION {
        return Ok(None);
    }
    let mut outcomes = Vec::new();
    for position in BLOCK_SIZE_AT {
        let block_size = fields.number_at::<4>(position)?;
        if block_size.is_power_of_two() && (1 << 10..=1 << 20).contains(&block_size) {
            match follow_sub_header(&mut fields, block_size) {
                Ok(Some(text)) => return Ok(Some(text)),
                other => outcomes.push(other),
            }
        }
    }
    outcomes.into_iter().next().unwrap_or_else(|| Err(fields.malformed("a block is not the size of a page")))
}

fn follow_sub_header(
    fields: &mut Fields<impl Read + Seek>,
    start: u64,
) -> Result<Option<String>, LayoutError> {
    let mut failure = None;
    for (position, is_wide) in OFFSET_AT {
        let offset = fields.number_at::<8>(start + position)?;
        let size = if is_wide { fields.number::<8>()? } else { fields.number::<4>()? };
        // The text is among the headers. A wrong guess must not start a search of a whole flattened dump.
        if !(start + 1..1 << 32).contains(&offset) || size == 0 {
            continue;
        }
        match fields.has_at(offset, vmcoreinfo::START) {
            Ok(true) => {
                fields.go_to(offset)?;
                return vmcoreinfo::read(fields, size).map(Some);
            }
            Ok(false) => {
                failure = failure.or(Some(fields.malformed("the offset of VMCOREINFO leads to none")))
            }
            Err(error) => failure = failure.or(Some(error)),
        }
    }
    failure.map_or(Ok(None), Err)
}
