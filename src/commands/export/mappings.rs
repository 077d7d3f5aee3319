//! The files that a process runs code from.

use crate::messages;
use anyhow::{Context, Result};
use std::ops::Range;
use symidx_builder::Input;
use symidx_symbolizer::internal::ProcessSpace;
use symidx_symbolizer::{Indexed, Normalized};

pub struct CodeMapping {
    range: Range<u64>,
    /// What is mapped at its start.
    pub file: Normalized,
}

pub fn code_mappings(process: &ProcessSpace<'_>) -> Vec<CodeMapping> {
    let identified = process.code().filter_map(|(range, name, file)| {
        let warn = |reason| messages::warning(format_args!("left out {}: {reason}", name.display()));
        Some(CodeMapping { range, file: file.map_err(warn).ok()? })
    });
    identified.collect()
}

impl CodeMapping {
    pub fn open(&self, process: &ProcessSpace<'_>) -> Result<Input> {
        let Normalized { path, build_id, .. } = &self.file;
        let found = process.open(self.range.start, build_id);
        found.with_context(|| format!("{}: no file with build ID {build_id} can be read", path.display()))
    }

    /// The link-time addresses that it maps, each with the run-time address of the first.
    pub fn placements(&self, indexed: &Indexed) -> Vec<(Range<u64>, u64)> {
        let mapped_start = self.file.offset.0;
        let mapped_end = mapped_start.saturating_add(self.range.end - self.range.start);
        let segments = indexed.object().segments().filter_map(|segment| {
            let start = segment.file_offset.max(mapped_start);
            let length =
                segment.file_offset.saturating_add(segment.file_size).min(mapped_end).checked_sub(start)?;
            let address = segment.address.checked_add(start - segment.file_offset)?;
            Some((address..address.checked_add(length)?, self.range.start + (start - mapped_start)))
        });
        segments.collect()
    }
}
