//! What only a process's memory can tell.

use super::mappings::{BackingKind, Mapping};
use super::procfs::{Maps, process_miss};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;
use symidx_base::fork::ForkLocal;
use symidx_model::{BuildId, ElfBytes, ElfFile, ElfImage, Miss, Reason, Segment};

const MAX_COMPARED_SIZE: u64 = 256 << 10;
const MAX_VDSO_SIZE: u64 = 1 << 20;

pub(super) fn open_memory(maps: &Maps) -> Result<File, Miss> {
    File::open(maps.folder.join("mem")).map_err(|error| process_miss(maps.pid, &error))
}

/// A process's own copy of the ELF file that `mapping` is part of, for when the file is out of reach.
pub(super) fn loaded_file(maps: &Maps, mapping: &Mapping) -> Result<(ElfFile, BuildId), Miss> {
    let memory = open_memory(maps)?;
    let start =
        maps.mappings.before(mapping.range.end).find(|it| it.offset == 0 && **it.file == **mapping.file);
    let header = start.map(|start| start.range.start);
    let image = header.and_then(|header| ElfImage::parse(ElfBytes::Memory(&memory, header)));
    match header.zip(image.map(|image| image.build_id())) {
        Some((header, Some(build_id))) => Ok((ElfFile::Memory(memory, header), build_id)),
        Some((_, None)) => {
            Err(Reason::NoBuildId.because("the file is deleted or out of reach, and has no build ID"))
        }
        None => {
            // The memory of a process that has exited cannot be read either.
            if memory.read_exact_at(&mut [0], mapping.range.start).is_err() {
                Maps::read(maps.pid)?;
            }
            Err(Reason::MissingComponent.because("what is mapped is out of reach, and is no ELF file"))
        }
    }
}

/// Whether what `mapping` is part of has the build ID, the segments and the code of `file`.
pub(super) fn is_load_of(maps: &Maps, mapping: &Mapping, file: &ElfImage<'_>) -> bool {
    let Ok((loaded, build_id)) = loaded_file(maps, mapping) else { return false };
    let Some(loaded) = loaded.image() else { return false };
    let is_alike = |code: &Segment| {
        let size = code.file_size.min(MAX_COMPARED_SIZE);
        let pair = loaded.loaded_at(code.address, size).zip(file.loaded_at(code.address, size));
        pair.is_some_and(|(loaded, file)| is_same_but_for_breakpoints(&loaded, &file))
    };
    file.build_id() == Some(build_id)
        && loaded.segments == file.segments
        && file.segments.iter().filter(|segment| segment.is_code()).all(is_alike)
}

/// A debugger or a uprobe writes x86's `int3` or arm64's `brk` over code.
fn is_same_but_for_breakpoints(loaded: &[u8], file: &[u8]) -> bool {
    loaded.chunks(4).zip(file.chunks(4)).all(|(loaded, file)| {
        let is_brk = matches!(loaded, [_, _, 0x20, 0xd4]);
        loaded == file
            || is_brk
            || loaded.iter().zip(file).all(|(loaded, file)| loaded == file || *loaded == 0xcc)
    })
}

pub(super) fn read_vdso(maps: &Maps, mapping: &Mapping) -> Result<Vec<u8>, Miss> {
    let mut image = vec![0; (mapping.range.end - mapping.range.start).min(MAX_VDSO_SIZE) as usize];
    open_memory(maps)?
        .read_exact_at(&mut image, mapping.range.start)
        .map_err(|error| process_miss(maps.pid, &error))?;
    Ok(image)
}

/// This process's vDSO, which is that of every process of its kind on this kernel.
pub(super) fn own_vdso() -> Option<&'static (BackingKind, Vec<u8>)> {
    static OWN: ForkLocal<OnceLock<(BackingKind, Vec<u8>)>> = ForkLocal::new();
    OWN.get().get().or_else(|| {
        let maps = Maps::read(std::process::id()).ok()?;
        let mapping = maps.mappings.from(0).find(|it| matches!(it.file.kind, BackingKind::Vdso(..)))?;
        let image = read_vdso(&maps, mapping).ok()?;
        Some(OWN.get().get_or_init(|| (mapping.file.kind, image)))
    })
}
