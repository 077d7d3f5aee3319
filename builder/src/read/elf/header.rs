//! Which file an object is of, and where that loads.

use super::code_samples;
use super::kernel;
use crate::input::elf::{Elf, Section, identity};
use crate::model::{AllocatedSection, Object};
use object::Endianness;
use std::os::unix::ffi::OsStrExt;
use symidx_format::records::object_flags;

/// The file whose sections give the addresses. A relocatable file's depend on its
/// own section table, so they must come from the file with the DWARF.
pub fn file_with_addresses<'e, 'a>(main: &'e Elf<'a>, debug: &'e Elf<'a>) -> &'e Elf<'a> {
    if main.is_relocatable || main.sections.is_empty() { debug } else { main }
}

/// An object without symbols or lines. `debug` is the debug file of `main`, or `main` again.
pub fn read(main: &Elf<'_>, debug: &Elf<'_>) -> Object {
    let debug_digest = identity::debug_digest(debug, identity::needs_content_id(main));
    Object { debug_digest, ..without_digest(main, debug) }
}

/// The same, for an index that will not be stored.
pub fn without_digest(main: &Elf<'_>, debug: &Elf<'_>) -> Object {
    let addressed = file_with_addresses(main, debug);
    let is_kernel = kernel::is_image(addressed);
    let has_content_id = identity::needs_content_id(main);
    let mut object = Object {
        name: object_name(main, debug, is_kernel),
        build_id: identity::id(main),
        code_samples: code_samples::read(main),
        machine: main.machine.0,
        segments: if main.is_debug_only() { Vec::new() } else { main.segments.clone() },
        sections: addressed.sections.iter().filter(|section| section.is_allocated()).map(describe).collect(),
        ..Object::default()
    };
    object.flag_if(object_flags::RELOCATABLE, main.is_relocatable);
    object.flag_if(object_flags::CONTENT_ID, has_content_id);
    object.flag_if(object_flags::KERNEL, is_kernel);
    object.flags |= object_flags::ELF_KIND;
    object.flag_if(object_flags::ELF_64, main.is_64);
    object.flag_if(object_flags::BIG_ENDIAN, main.endian == Endianness::Big);
    object.flag_if(object_flags::POSITION_INDEPENDENT, main.is_position_independent);
    object
}

fn describe(section: &Section<'_>) -> AllocatedSection {
    let Section { name, address, size, alignment, flags, .. } = *section;
    AllocatedSection { name: name.to_vec(), address, size, alignment, flags }
}

fn object_name(main: &Elf<'_>, debug: &Elf<'_>, is_kernel: bool) -> Vec<u8> {
    if is_kernel {
        return b"vmlinux".to_vec();
    }
    let file_name = main.path.file_name().unwrap_or_default().as_bytes();
    if kernel::is_module(debug) {
        return kernel::module_name(main, file_name);
    }
    let uncompressed =
        [&b".xz"[..], b".zst", b".gz"].iter().find_map(|suffix| file_name.strip_suffix(*suffix));
    uncompressed.unwrap_or(file_name).to_vec()
}
