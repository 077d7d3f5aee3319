//! A core's table of mappings, with all that it shows of which build each file was.

use super::headers::{Headers, ListedFile};
use super::memory::Memory;
use foldhash::HashMap;
use std::ops::Range;
use std::sync::Arc;
use symidx_model::{BuildId, ElfBytes, ElfImage, Segment};
use symidx_symbolizer::process::{Backing, FirstPage, MappedFile, Mapping, Mappings};

const PAGE: u64 = 4096;
const MAX_VDSO_SIZE: u64 = 1 << 20;
const MAX_NOTES_SIZE: u64 = 1 << 16;
/// Each costs a page of memory.
const MAX_ELF_FILES: usize = 1 << 14;

fn first_page(file: &ListedFile) -> Option<Range<u64>> {
    (file.offset == 0).then(|| file.addresses.start..file.addresses.start.saturating_add(PAGE))
}

fn vdso(headers: &Headers) -> Option<Range<u64>> {
    headers.vdso.map(|start| start..start.saturating_add(MAX_VDSO_SIZE))
}

/// The memory that [`mappings`] reads.
pub fn wanted(headers: &Headers) -> impl Iterator<Item = Range<u64>> {
    headers.files.iter().filter_map(first_page).chain(vdso(headers))
}

/// Also gives the vDSO's image.
pub fn mappings(headers: &Headers, memory: &mut Memory<'_>) -> (Mappings, Option<Arc<[u8]>>) {
    let mut mappings = Mappings::default();
    let anonymous = Arc::new(MappedFile::from(Backing::new(b"", &(0..0), None, None)));
    for segment in &headers.segments {
        let (range, is_executable) = (segment.addresses.clone(), segment.is_executable);
        mappings.insert(Mapping { range, offset: 0, is_executable, file: anonymous.clone() });
    }
    // By name, the file whose header came last.
    let mut latest = HashMap::<&[u8], Arc<MappedFile>>::default();
    let mut elf_count = 0;
    for listed in &headers.files {
        let loaded = first_page(listed)
            .filter(|_| elf_count < MAX_ELF_FILES)
            .and_then(|it| loaded_file(listed, it, memory));
        // A small file's first page is mapped once for each of its segments.
        let is_new = |new: &MappedFile| {
            latest
                .get(&listed.name[..])
                .is_none_or(|old| old.first_page.get().is_none() || old.build_id != new.build_id)
        };
        if let Some(new) = loaded.filter(is_new) {
            latest.insert(&listed.name, new.into());
            elf_count += 1;
        }
        let unknown = || MappedFile::from(Backing::new(&listed.name, &listed.addresses, None, None)).into();
        let file = latest.entry(&listed.name).or_insert_with(unknown).clone();
        // gdb leaves out what it can read from the files.
        let is_executable = memory
            .segment_at(listed.addresses.start)
            .map_or_else(|| may_be_code(&file, listed), |it| it.is_executable);
        mappings.insert(Mapping {
            range: listed.addresses.clone(),
            offset: listed.offset,
            is_executable,
            file,
        });
    }
    let image = vdso(headers).and_then(|addresses| memory.read(addresses));
    if let Some(segment) = headers.vdso.and_then(|start| memory.segment_at(start)) {
        let id = image.as_ref().and_then(|image| ElfImage::parse(ElfBytes::Slice(image))?.build_id());
        let file = MappedFile::from(Backing::new(b"[vdso]", &segment.addresses, id, None)).into();
        mappings.insert(Mapping { range: segment.addresses.clone(), offset: 0, is_executable: true, file });
    }
    (mappings, image.map(Arc::from))
}

fn may_be_code(file: &MappedFile, listed: &ListedFile) -> bool {
    let end = listed.offset.saturating_add(listed.addresses.end.saturating_sub(listed.addresses.start));
    file.first_page.get().is_none_or(|page| {
        let mut code = page.segments.iter().filter(|segment| segment.is_code());
        code.any(|it| it.file_offset < end && listed.offset < it.file_offset.saturating_add(it.file_size))
    })
}

fn loaded_file(listed: &ListedFile, addresses: Range<u64>, memory: &mut Memory<'_>) -> Option<MappedFile> {
    let bytes = memory.read(addresses)?;
    let image = ElfImage::parse(ElfBytes::Slice(&bytes))?;
    let bias = listed
        .addresses
        .start
        .wrapping_sub(image.segments.first().map(|it| it.address.wrapping_sub(it.file_offset))?);
    // patchelf moves the notes out of the first page.
    let elsewhere = |notes: &Segment| {
        let start = bias.wrapping_add(notes.address);
        BuildId::from_notes(&memory.read(start..start.saturating_add(notes.file_size.min(MAX_NOTES_SIZE)))?)
    };
    let id = image.build_id().or_else(|| image.notes.iter().find_map(elsewhere));
    let file = MappedFile::from(Backing::new(&listed.name, &listed.addresses, id, None));
    file.first_page
        .get_or_init(|| FirstPage { segments: image.segments.clone(), bytes: bytes.clone() }.into());
    Some(file)
}
