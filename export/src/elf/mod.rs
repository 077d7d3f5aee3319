//! The sections of a debug file.

use crate::dwarf::DebugSection;
use crate::error::Error;
use crate::image::{Image, Section, c_string};
use crate::machine::Machine;
use file::File;
use object::elf;
use object::write::elf::{Rel, SectionHeader};
use rayon::prelude::*;
use symidx_format::export_note::{self, ExportNote};

mod file;
mod symbols;

const BUILD_ID_SECTION: &[u8] = b".note.gnu.build-id";

pub fn write(image: &Image<'_>, dwarf: Vec<(&str, DebugSection)>) -> Result<Vec<u8>, Error> {
    let (object, machine) = (image.object, image.machine);
    let mut file = File::new(image);
    let id = Some(object.build_id()?).filter(|id| !id.is_empty() && !object.has_content_id());
    let mut id_note = id.map(|id| note(machine, elf::ELF_NOTE_GNU, elf::NT_GNU_BUILD_ID.0, id));
    let note_header = SectionHeader { sh_type: elf::SHT_NOTE, sh_addralign: 4, ..SectionHeader::default() };
    for (at, section) in image.sections.iter().enumerate() {
        let header = placeholder(image, section, section.address - image.bias(at));
        match id_note.take_if(|note| section.name == BUILD_ID_SECTION && note.len() as u64 == header.sh_size)
        {
            Some(note) => file.add(
                &section.name,
                SectionHeader { sh_type: elf::SHT_NOTE, sh_addralign: 4, ..header },
                &note,
            ),
            None => file.add(&section.name, header, &[]),
        };
    }
    if let Some(note) = id_note {
        file.add(BUILD_ID_SECTION, note_header.clone(), &note);
    }
    file.add(export_note::SECTION, note_header, &own_note(image)?);

    let encoder = file.encoder;
    let symbols = symbols::write(image, encoder)?;
    let strtab = file.add(b".strtab", encoder.strtab_section_header(), &symbols.names);
    let symtab =
        file.add(b".symtab", encoder.symtab_section_header(strtab, symbols.local_count), &symbols.entries);
    if !symbols.large_sections.is_empty() {
        file.add(b".symtab_shndx", encoder.symtab_shndx_section_header(symtab), &symbols.large_sections);
    }
    let compressed: Vec<_> =
        dwarf.into_par_iter().map(|(name, it)| (name, compress(machine, it.bytes), it.relocations)).collect();
    for (name, (header, bytes), relocations) in compressed {
        let number = file.add(name.as_bytes(), header, &bytes);
        if relocations.is_empty() {
            continue;
        }
        let (is_rela, r_type, mut entries) =
            (machine.has_explicit_addends(), machine.address_relocation()?, Vec::new());
        for it in relocations {
            let entry =
                Rel { r_offset: it.offset, r_sym: it.section as u32 + 1, r_type, r_addend: it.addend };
            encoder.relocation(&mut entries, is_rela, &entry);
        }
        let header =
            SectionHeader { sh_link: symtab, sh_info: number, ..encoder.relocation_section_header(is_rela) };
        file.add(format!("{}{name}", if is_rela { ".rela" } else { ".rel" }).as_bytes(), header, &entries);
    }
    file.finish()
}

/// One of the original's sections, without its contents.
fn placeholder(image: &Image<'_>, section: &Section, address: u64) -> SectionHeader {
    let mut kept = elf::SHF_WRITE.0 | elf::SHF_ALLOC.0 | elf::SHF_EXECINSTR.0 | elf::SHF_TLS.0;
    if image.object.is_relocatable() {
        // elfutils insists that a module's flags are the same in both files.
        kept |= elf::SHF_MERGE.0 | elf::SHF_STRINGS.0 | elf::SHF_LINK_ORDER.0;
    }
    let flags = section.flags & kept;
    let first_code = || image.sections.iter().position(Section::is_code).map_or(0, |at| at as u32 + 1);
    // perf turns addresses into file offsets by these, if the program has no symbols at all.
    let segment = image.segments.iter().find(|segment| (segment.address..segment.end).contains(&address));
    SectionHeader {
        sh_type: elf::SHT_NOBITS,
        sh_flags: elf::SectionFlags(flags),
        sh_addr: address,
        sh_offset: segment.map_or(0, |segment| segment.file_offset.wrapping_add(address - segment.address)),
        sh_size: section.end - section.address,
        sh_link: if flags & elf::SHF_LINK_ORDER.0 != 0 { first_code() } else { 0 },
        sh_addralign: section.alignment,
        sh_entsize: (flags & elf::SHF_MERGE.0 != 0).into(),
        ..SectionHeader::default()
    }
}

fn note(machine: Machine, owner: &[u8], kind: u32, descriptor: &[u8]) -> Vec<u8> {
    let header = [owner.len() as u64 + 1, descriptor.len() as u64, kind.into()];
    let mut note: Vec<_> = header.into_iter().flat_map(|field| machine.integer(field, 4)).collect();
    for part in [&[owner, b"\0"].concat(), descriptor] {
        note.extend_from_slice(part);
        note.resize(note.len().next_multiple_of(4), 0);
    }
    note
}

fn own_note(image: &Image<'_>) -> Result<Vec<u8>, Error> {
    let object = image.object;
    let [release, version] = [object.kernel_release()?, object.kernel_version()?]
        .map(|text| text.map(c_string).unwrap_or_default());
    let described = ExportNote {
        debug_digest: object.debug_digest(),
        has_all_symbols: object.has_all_symbols(),
        has_columns: object.has_columns(),
        is_incomplete: object.is_incomplete(),
        is_slim: object.is_slim(),
        kernel_release: &release,
        kernel_version: &version,
    };
    Ok(note(image.machine, export_note::OWNER, export_note::TYPE, &described.write()))
}

/// With zlib, which more tools read than zstd, unless that saves nothing.
fn compress(machine: Machine, bytes: Vec<u8>) -> (SectionHeader, Vec<u8>) {
    // The usual 6 takes more than twice as long, and saves 1%.
    const LEVEL: u8 = 4;
    let word = machine.address_size();
    let mut packed: Vec<_> = machine.integer(elf::ELFCOMPRESS_ZLIB.0.into(), 4).collect();
    packed.resize(word.into(), 0);
    packed.extend([bytes.len() as u64, 1].into_iter().flat_map(|field| machine.integer(field, word)));
    packed.extend(miniz_oxide::deflate::compress_to_vec_zlib(&bytes, LEVEL));
    let plain = SectionHeader { sh_type: elf::SHT_PROGBITS, sh_addralign: 1, ..SectionHeader::default() };
    if packed.len() >= bytes.len() {
        return (plain, bytes);
    }
    (SectionHeader { sh_flags: elf::SHF_COMPRESSED, sh_addralign: word.into(), ..plain }, packed)
}
