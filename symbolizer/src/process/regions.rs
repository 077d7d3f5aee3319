//! The ELF files in a mapping that `maps` does not name: members of a zip file, and code that a program copied to
//! other memory at the same addresses, as it does to run on huge pages.
//!
//! For such code `maps` shows anonymous memory, a memfd or a file of hugetlbfs. What is left of the ELF file's
//! mappings says where that file was loaded, and the bytes say whether this is its code.

use super::files::{find_file, zip_members};
use super::mappings::{Backing, BackingKind, MappedFile, Mapping};
use super::memory::open_memory;
use super::procfs::{Maps, stat_field};
use super::route::FileRoute;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use symidx_model::{ElfImage, Inode, Segment};

const STAT_START_CODE: usize = 26;
/// How many mappings away the rest of the file may be.
const MAX_DISTANCE: usize = 16;
/// How many files are tried on each side. The copies of other segments may lie between.
const MAX_NEIGHBOURS: usize = 3;
const COMPARED_SIZE: u64 = 4096;

/// A file that the code may be of.
struct Candidate {
    path: PathBuf,
    route: FileRoute,
    /// `None` for the program, which is known even if none of it is mapped from its file any more.
    inode: Option<Inode>,
}

/// Where a file may have been loaded.
struct Load {
    /// What was added to its link-time addresses.
    bias: u64,
    /// Whether only a loader would have left this trace.
    is_certain: bool,
}

/// `None` if they are to be sought again: `mapping` lies where a file's code belongs and holds something else, as it
/// does until the copy is made.
pub(super) fn find_regions(
    maps: &Maps,
    mapping: &Mapping,
    route: Option<&FileRoute>,
) -> Option<Vec<Mapping>> {
    let mapped = mapping.offset..mapping.offset.saturating_add(mapping.range.end - mapping.range.start);
    let members = route.map(|zip| zip_members(zip, &mapping.file.path, &mapped)).unwrap_or_default();
    if members.is_empty() && mapping.is_executable && !matches!(mapping.file.kind, BackingKind::Vdso(..)) {
        return moved_code(maps, mapping);
    }
    let regions = members.into_iter().map(|(path, route)| {
        let offsets = route.extent().start.max(mapped.start)..route.extent().end.min(mapped.end);
        let address = |offset: u64| mapping.range.start + (offset - mapped.start);
        region(mapping, address(offsets.start)..address(offsets.end), offsets.start, path, route)
    });
    Some(regions.collect())
}

fn region(of: &Mapping, range: Range<u64>, offset: u64, path: PathBuf, route: FileRoute) -> Mapping {
    let mut file = MappedFile::from(Backing {
        kind: BackingKind::File,
        path,
        is_deleted: false,
        build_id: None,
        inode: None,
    });
    file.route = Some(Box::new(route)).into();
    Mapping { range, offset, is_executable: of.is_executable, file: file.into() }
}

fn moved_code(maps: &Maps, mapping: &Mapping) -> Option<Vec<Mapping>> {
    let first = maps.mappings.before(mapping.range.start).take(MAX_DISTANCE).last().unwrap_or(mapping);
    let nearby: Vec<_> = maps.mappings.from(first.range.start).take(2 * MAX_DISTANCE).collect();
    let mut regions = Vec::<Mapping>::new();
    let mut is_unsettled = false;
    for Candidate { path, route, inode } in candidates(maps, mapping) {
        let Ok(opened) = route.open(&path) else { continue };
        let Some(image) = opened.image() else { continue };
        let loads: Vec<_> = match inode {
            Some(inode) => loads_of_library(&nearby, inode, &image),
            None => load_of_program(maps, &image).into_iter().collect(),
        };
        for Load { bias, is_certain } in loads {
            let held = |segment: &Segment| {
                let start = segment.address.wrapping_add(bias);
                Some(mapping.within(&(start..start.saturating_add(segment.file_size)))?.range)
            };
            let Some(code) = image.segments.iter().filter(|it| it.is_code()).find_map(held) else { continue };
            if regions.iter().any(|region| region.within(&code).is_some()) {
                continue;
            }
            // Yama may forbid reading the memory.
            if !open_memory(maps).map_or(is_certain, |memory| is_copy(&memory, &code, &image, bias)) {
                is_unsettled = true;
                continue;
            }
            regions.extend(image.segments.iter().filter_map(|segment| {
                let range = held(segment)?;
                let offset = segment.offset_of(range.start.wrapping_sub(bias))?;
                Some(region(mapping, range, offset, path.clone(), route.clone()))
            }));
        }
    }
    (!is_unsettled || !regions.is_empty()).then_some(regions)
}

/// The nearest files on both sides, and the program.
fn candidates(maps: &Maps, mapping: &Mapping) -> Vec<Candidate> {
    let mut candidates: Vec<Candidate> = Vec::new();
    let before: Vec<_> = maps.mappings.before(mapping.range.start).take(MAX_DISTANCE).collect();
    let after: Vec<_> = maps.mappings.from(mapping.range.end).take(MAX_DISTANCE).collect();
    for side in [before, after] {
        let most = candidates.len() + MAX_NEIGHBOURS;
        for neighbour in side {
            let Backing { path, inode, .. } = &**neighbour.file;
            if candidates.len() < most && candidates.iter().all(|known| known.path != *path) {
                candidates.extend(find_file(maps, None, neighbour).map(|route| Candidate {
                    path: path.clone(),
                    route,
                    inode: *inode,
                }));
            }
        }
    }
    let program = FileRoute::at(maps.folder.join("exe"));
    candidates.extend(program.map(|route| Candidate { path: maps.program(), route, inode: None }));
    candidates.retain(|candidate| candidate.path != mapping.file.path);
    candidates
}

/// The kernel remembers where it put the program's first executable segment.
fn load_of_program(maps: &Maps, image: &ElfImage<'_>) -> Option<Load> {
    let linked = image.segments.iter().filter(|it| it.is_code()).map(|it| it.address).min()?;
    Some(Load { bias: stat_field(&maps.folder, STAT_START_CODE)?.wrapping_sub(linked), is_certain: true })
}

/// A page between two segments is mapped twice, so only the file's first and last loaded bytes place it.
fn loads_of_library(nearby: &[&Mapping], inode: Inode, image: &ElfImage<'_>) -> Vec<Load> {
    let bias = |mapping: &Mapping, segment: &Segment| {
        let file_start = mapping.range.start.wrapping_sub(mapping.offset);
        file_start.wrapping_add(segment.file_offset).wrapping_sub(segment.address)
    };
    let (Some(first), Some(last)) =
        (image.segments.first(), image.segments.iter().rfind(|it| it.file_size > 0))
    else {
        return Vec::new();
    };
    let mut loads = Vec::new();
    for (position, mapping) in
        nearby.iter().enumerate().filter(|(_, mapping)| mapping.file.inode == Some(inode))
    {
        let last_byte = last.file_offset.wrapping_add(last.file_size - 1);
        let has_last_byte = last_byte.wrapping_sub(mapping.offset) < mapping.range.end - mapping.range.start;
        if has_last_byte && nearby.get(position + 1).is_none_or(|next| next.file.inode != Some(inode)) {
            // A program that only reads the file maps it from its start.
            loads.push(Load { bias: bias(mapping, last), is_certain: mapping.offset != 0 });
        }
        if mapping.offset == 0 {
            loads.push(Load { bias: bias(mapping, first), is_certain: false });
        }
    }
    loads
}

/// Whether both ends of `code` hold the file's bytes, but for the few that breakpoints and relocations change.
fn is_copy(memory: &File, code: &Range<u64>, image: &ElfImage<'_>, bias: u64) -> bool {
    let size = COMPARED_SIZE.min(code.end - code.start);
    [code.start, code.end - size].into_iter().all(|address| {
        let mut found = vec![0; size as usize];
        let Some(wanted) = image.loaded_at(address.wrapping_sub(bias), size) else { return false };
        if memory.read_exact_at(&mut found, address).is_err() {
            return false;
        }
        // Fresh memory is zero, so zeros prove nothing.
        let pairs = wanted.iter().zip(&found).filter(|&(&wanted, &found)| wanted != 0 || found != 0);
        pairs.clone().filter(|(wanted, found)| wanted != found).count() * 8 <= pairs.count()
    })
}
