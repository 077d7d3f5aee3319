//! What tells one build from another.

use super::file::Elf;
use sha2::{Digest, Sha256};

/// Linkers write at most 32 bytes unless told otherwise. The bound keeps IDs usable as file names.
pub const MAX_BUILD_ID_SIZE: usize = 64;

const CONTENT_ID_SIZE: usize = 20;

/// Whether [`id`] is a hash of the contents.
pub fn needs_content_id(file: &Elf<'_>) -> bool {
    file.build_id.is_empty() || file.build_id.len() > MAX_BUILD_ID_SIZE
}

/// The build ID, or else the content ID of `spec/index.md`. Empty if there are no contents either.
pub fn id(file: &Elf<'_>) -> Vec<u8> {
    if !needs_content_id(file) {
        return file.build_id.to_vec();
    }
    if file.is_debug_only() {
        return Vec::new();
    }
    // Stripping rewrites headers and may move segments, but leaves these bytes alone.
    let mut hasher = Sha256::new();
    for section in file.sections.iter().filter(|section| section.is_allocated() && !section.data.is_empty()) {
        hasher.update(if file.is_relocatable { 0 } else { section.address }.to_le_bytes());
        hasher.update(section.size.to_le_bytes());
        file.input.consume(section.data).for_each(|chunk| hasher.update(chunk));
    }
    if file.sections.is_empty() {
        hasher.update(file.bytes);
    }
    hasher.finalize()[..CONTENT_ID_SIZE].to_vec()
}

/// A digest of the names and lines. Adding a comment to a source file changes
/// it, though not the content ID, nor a build ID that was fixed by hand.
pub fn debug_digest(file: &Elf<'_>, is_thorough: bool) -> u64 {
    // An exported file has the names and lines of its index, so it must not look like another build's.
    if let Some(export) = file.export {
        return export.debug_digest;
    }
    let (mut crc, mut size) = (crc32fast::Hasher::new(), 0u32);
    let debug = [".debug_line", ".debug_str", ".debug_line_str"]
        .into_iter()
        .chain(is_thorough.then_some(".debug_info"));
    let sections =
        debug.map(|name| file.debug_section(name)).chain([file.section(".symtab"), file.section(".strtab")]);
    for section in sections.flatten() {
        file.input.consume(section.data).for_each(|chunk| crc.update(chunk));
        size = size.wrapping_add(section.size as u32);
    }
    u64::from(size) << 32 | u64::from(crc.finalize())
}
