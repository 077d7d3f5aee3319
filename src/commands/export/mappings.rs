//! The files that a process runs code from.

use super::source::is_build;
use crate::messages;
use anyhow::{Context, Result};
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use symidx_builder::Input;
use symidx_symbolizer::{AddressKind, Addresses, Indexed, Normalized, Symbolizer, parse_hex};

const VDSO: &str = "[vdso]";

pub struct CodeMapping {
    range: Range<u64>,
    /// What is mapped at its start.
    pub file: Normalized,
}

/// Each executable mapping of a file or the vDSO, with the name that the kernel gives it.
fn read_maps(process: &str) -> Result<Vec<(Range<u64>, String)>> {
    let path = format!("/proc/{process}/maps");
    let maps = fs::read(&path).context(path)?;
    let parse = |line: &str| {
        let mut columns = line.splitn(6, ' ');
        let ((start, end), access, name) =
            (columns.next()?.split_once('-')?, columns.next()?, columns.nth(3)?.trim());
        (access.contains('x') && (name.starts_with('/') || name == VDSO))
            .then_some((parse_hex(start)?..parse_hex(end)?, name.to_owned()))
    };
    Ok(String::from_utf8_lossy(&maps).lines().filter_map(parse).collect())
}

pub fn code_mappings(pid: u32, symbolizer: &Symbolizer) -> Result<Vec<CodeMapping>> {
    // Says best why a process cannot be read.
    symbolizer.process(pid)?;
    let maps = read_maps(&pid.to_string())?;
    let starts: Vec<_> = maps.iter().map(|(range, _)| range.start).collect();
    let identified = maps
        .into_iter()
        .zip(symbolizer.normalize(pid, &starts, Addresses::All(AddressKind::Instruction)))
        .filter_map(|((range, name), file)| {
            let file = file.map_err(|reason| messages::warning(format_args!("left out {name}: {reason}")));
            Some(CodeMapping { range, file: file.ok()? })
        });
    Ok(identified.collect())
}

/// Every process of one word size has the same vDSO, and this one's takes no privilege to read.
fn own_vdso() -> Option<Input> {
    let (range, _) = read_maps("self").ok()?.into_iter().find(|(_, name)| name == VDSO)?;
    let mut image = vec![0; (range.end - range.start) as usize];
    File::open("/proc/self/mem").ok()?.read_exact_at(&mut image, range.start).ok()?;
    Input::from_bytes(image, VDSO).ok()
}

impl CodeMapping {
    /// The mapped file, even if it has been replaced since or is in another mount namespace.
    pub fn open(&self, pid: u32) -> Result<Input> {
        let path: &Path = &self.file.path;
        let routes = [
            path.to_owned(),
            Path::new(&format!("/proc/{pid}/root")).join(path.strip_prefix("/").unwrap_or(path)),
            PathBuf::from(format!("/proc/{pid}/map_files/{:x}-{:x}", self.range.start, self.range.end)),
            PathBuf::from(format!("/proc/{pid}/exe")),
        ];
        let is_mapped = |input: &Input| is_build(input, &self.file.build_id);
        let found = match path == Path::new(VDSO) {
            true => own_vdso().filter(is_mapped),
            false => routes.iter().filter_map(|route| Input::open(route).ok()).find(is_mapped),
        };
        found.with_context(|| {
            format!("{}: no file with build ID {} can be read", path.display(), self.file.build_id)
        })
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
