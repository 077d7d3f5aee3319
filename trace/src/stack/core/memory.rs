//! The program's memory, as far as the core has it.

use super::bytes::Bytes;
use super::headers::Segment;
use std::io;
use std::ops::Range;

const PAGE: u64 = 4096;

pub struct Memory<'a> {
    bytes: Bytes,
    segments: &'a [Segment],
    /// The last that was read, with its address. A walk goes up its stack.
    page: (u64, Vec<u8>),
    failure: Option<io::Error>,
}

impl<'a> Memory<'a> {
    pub fn new(bytes: Bytes, segments: &'a [Segment]) -> Self {
        Self { bytes, segments, page: Default::default(), failure: None }
    }

    /// The first segment that ends after `address`.
    fn segment_from(&self, address: u64) -> Option<&'a Segment> {
        self.segments.get(self.segments.partition_point(|segment| segment.addresses.end <= address))
    }

    pub fn segment_at(&self, address: u64) -> Option<&'a Segment> {
        self.segment_from(address).filter(|segment| segment.addresses.start <= address)
    }

    /// Where the first stretch of `addresses` is that was dumped.
    fn offsets_of(&self, addresses: &Range<u64>) -> Option<Range<u64>> {
        let Segment { addresses: own, offsets, .. } = self.segment_from(addresses.start)?;
        let offset =
            |address: u64| offsets.start.saturating_add(address.saturating_sub(own.start)).min(offsets.end);
        Some(offset(addresses.start)..offset(addresses.end)).filter(|offsets| !offsets.is_empty())
    }

    pub fn expect(&mut self, stretches: impl Iterator<Item = Range<u64>>) {
        for offsets in Vec::from_iter(stretches.filter_map(|addresses| self.offsets_of(&addresses))) {
            self.bytes.expect(offsets);
        }
    }

    /// As much of `addresses` as their first segment has.
    pub fn read(&mut self, addresses: Range<u64>) -> Option<Vec<u8>> {
        self.segment_at(addresses.start).filter(|_| self.failure.is_none())?;
        let offsets = self.offsets_of(&addresses)?;
        let mut bytes = vec![0; (offsets.end - offsets.start) as usize];
        self.bytes
            .read(offsets.start, &mut bytes)
            .map_err(|error| self.failure = Some(error))
            .ok()?
            .then_some(bytes)
    }

    pub fn word(&mut self, address: u64) -> Option<u64> {
        let in_page = |(start, page): &(u64, Vec<u8>)| {
            page.get(usize::try_from(address.checked_sub(*start)?).ok()?..)?.first_chunk().copied()
        };
        if in_page(&self.page).is_none() {
            // A cut may lie within the page.
            let mut read = |size| self.read(address..address.saturating_add(size));
            self.page = (address, read(PAGE).or_else(|| read(8))?);
        }
        in_page(&self.page).map(u64::from_le_bytes)
    }

    /// Why the word at `address` cannot be read.
    pub fn explain(&self, address: u64) -> String {
        let why = match (self.segment_at(address), self.offsets_of(&(address..address.saturating_add(8)))) {
            (None, _) => "nothing was mapped there, so the stack may have been overwritten",
            (Some(_), None) => "it was not dumped; see coredump_filter in core(5)",
            (Some(_), Some(_)) => {
                "the core was cut before that; raise `ulimit -c`, or ProcessSizeMax and ExternalSizeMax in coredump.conf"
            }
        };
        format!("it goes on at {address:#x}, but {why}")
    }

    pub fn finish(self) -> io::Result<()> {
        self.failure.map_or(Ok(()), Err)
    }
}
