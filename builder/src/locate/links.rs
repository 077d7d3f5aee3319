//! What a file says of its debug files, and whether a candidate is the one that it means.

use super::paths::path_of;
use crate::input::elf::{Elf, identity};
use std::path::Path;

fn split_at_nul(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let end = bytes.iter().position(|&byte| byte == 0)?;
    Some((&bytes[..end], &bytes[end + 1..]))
}

/// The file name and CRC in `.gnu_debuglink`.
pub fn debug_link<'a>(file: &Elf<'a>) -> Option<(&'a Path, u32)> {
    let data = file.section(".gnu_debuglink")?.data;
    let (name, _) = split_at_nul(data)?;
    let crc = data.get((name.len() + 1).next_multiple_of(4)..)?.get(..4)?;
    Some((path_of(name), file.integer(crc) as u32))
}

/// The path and the identifying bytes of the file that dwz moved shared DWARF to.
pub fn supplement_link<'a>(file: &Elf<'a>) -> Option<(&'a Path, &'a [u8])> {
    if let Some(link) = file.section(".gnu_debugaltlink") {
        return split_at_nul(link.data).map(|(path, id)| (path_of(path), id));
    }
    debug_sup(file).filter(|(path, _)| !path.as_os_str().is_empty())
}

/// The path and checksum in DWARF 5's `.debug_sup`.
pub fn debug_sup<'a>(file: &Elf<'a>) -> Option<(&'a Path, &'a [u8])> {
    let (path, rest) = split_at_nul(file.section(".debug_sup")?.data.get(3..)?)?;
    let (&length, checksum) = rest.split_first()?;
    Some((path_of(path), checksum.get(..length.into())?))
}

/// Whether two linked files have their `.text` at different addresses, or of different sizes.
fn has_other_code(main: &Elf<'_>, candidate: &Elf<'_>) -> bool {
    let text = |file: &Elf| file.section(".text").filter(|_| !file.is_relocatable).map(|text| text.range());
    text(main).zip(text(candidate)).is_some_and(|(wanted, found)| wanted != found)
}

/// Why `candidate` is not the debug file of `main`, if it is not.
pub fn mismatch(main: &Elf<'_>, candidate: &Elf<'_>) -> Option<String> {
    if !main.build_id.is_empty() && !candidate.build_id.is_empty() {
        let (wanted, found) = (main.build_id, candidate.build_id);
        if wanted != found {
            return Some(format!("its build ID is {}, not {}", hex::encode(found), hex::encode(wanted)));
        }
        return has_other_code(main, candidate)
            .then(|| "it is of another program with the same build ID".to_owned());
    }
    if let Some((_, wanted)) = debug_link(main) {
        let mut crc = crc32fast::Hasher::new();
        candidate.input.consume(candidate.bytes).for_each(|chunk| crc.update(chunk));
        let found = crc.finalize();
        return (wanted != found).then(|| format!("its CRC is {found:08x}, not {wanted:08x}"));
    }
    if !candidate.is_debug_only() {
        return (identity::id(main) != identity::id(candidate)).then(|| "its code differs".to_owned());
    }
    let ranges = |file: &Elf| -> Vec<_> {
        file.sections.iter().filter(|section| section.is_allocated()).map(|section| section.range()).collect()
    };
    (ranges(main) != ranges(candidate)).then(|| "its sections differ".to_owned())
}

/// Whether its debug info is in another file, or refers to a dwz file.
pub fn needs_other_files(file: &Elf<'_>) -> bool {
    !file.has_dwarf() || supplement_link(file).is_some()
}
