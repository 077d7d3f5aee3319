//! Constructed dumps, for the machines and the damage that the system test's real ones lack.

use super::read;
use crate::{Layout, Slide};
use std::io::{self, Cursor, Read, Seek, SeekFrom};

const TEXT: &[u8] = b"OSRELEASE=6.1.0\nBUILD-ID=abcd\nSYMBOL(_stext)=c1200000\nKERNELOFFSET=200000\n";

struct Writer {
    is_big_endian: bool,
    bytes: Vec<u8>,
}

impl Writer {
    fn put(&mut self, at: usize, bytes: &[u8]) -> &mut Self {
        self.bytes.resize(self.bytes.len().max(at + bytes.len()), 0);
        self.bytes[at..][..bytes.len()].copy_from_slice(bytes);
        self
    }

    fn number(&mut self, at: usize, size: usize, value: usize) -> &mut Self {
        let mut bytes = (value as u64).to_le_bytes()[..size].to_vec();
        if self.is_big_endian {
            bytes.reverse();
        }
        self.put(at, &bytes)
    }
}

/// Each note has a name, a type and a body.
fn elf(is_64_bit: bool, is_big_endian: bool, notes: &[(&str, usize, &[u8])]) -> Vec<u8> {
    let mut file = Writer { is_big_endian, bytes: b"\x7fELF".into() };
    let mut at = 200;
    for &(name, kind, body) in notes {
        let body_at = at + 12 + (name.len() + 1).next_multiple_of(4);
        file.number(at, 4, name.len() + 1).number(at + 4, 4, body.len()).number(at + 8, 4, kind);
        at = body_at + body.len().next_multiple_of(4);
        file.put(file.bytes.len(), name.as_bytes()).put(body_at, body).put(at, &[]);
    }
    file.put(4, &[1 + u8::from(is_64_bit), 1 + u8::from(is_big_endian)]).number(16, 2, 4).number(64, 4, 4);
    match is_64_bit {
        true => file.number(32, 8, 64).number(54, 2, 56).number(56, 2, 1).number(72, 8, 200).number(
            96,
            8,
            at - 200,
        ),
        false => file.number(28, 4, 64).number(42, 2, 32).number(44, 2, 1).number(68, 4, 200).number(
            80,
            4,
            at - 200,
        ),
    };
    file.bytes
}

fn kernel_elf(is_64_bit: bool, is_big_endian: bool) -> Vec<u8> {
    elf(is_64_bit, is_big_endian, &[("CORE", 1, &[7; 333]), ("VMCOREINFO", 0, TEXT)])
}

fn kdump([block_size_at, offset_at, width]: [usize; 3], is_big_endian: bool, text: &[u8]) -> Vec<u8> {
    let mut file = Writer { is_big_endian, bytes: b"KDUMP   ".into() };
    file.number(8, 4, 6).number(block_size_at, 4, 4096).number(block_size_at + 4, 4, 1);
    file.number(4096 + offset_at, 8, 4300).number(4104 + offset_at, width, text.len());
    // `offset_note` follows.
    file.number(4096 + if offset_at == 20 { 32 } else { offset_at + 16 }, 8, 4200).put(4300, text);
    file.bytes
}

/// Writes of `size` bytes, in the order that `arrange` leaves them in.
fn flatten(dump: &[u8], size: usize, arrange: fn(&mut [Vec<u8>])) -> Vec<u8> {
    let word = |value: usize| (value as u64).to_be_bytes();
    let write = |(number, bytes): (usize, &[u8])| [&word(number * size), &word(bytes.len()), bytes].concat();
    let mut writes: Vec<_> = dump.chunks(size).enumerate().map(write).collect();
    arrange(&mut writes);
    let mut file = Writer { is_big_endian: true, bytes: b"makedumpfile".into() };
    file.number(16, 8, 1).number(24, 8, 1).put(4096, &[writes.concat(), vec![0xff; 16]].concat());
    file.bytes
}

fn sound_dumps() -> Vec<Vec<u8>> {
    let mut dumps = Vec::new();
    for is_big_endian in [false, true] {
        dumps.extend([false, true].map(|is_64_bit| kernel_elf(is_64_bit, is_big_endian)));
        let machines = [[428, 32, 8], [416, 20, 4], [416, 24, 4], [428, 24, 4]];
        dumps.extend(machines.map(|machine| kdump(machine, is_big_endian, TEXT)));
    }
    let flattened: Vec<_> =
        dumps.iter().map(|dump| flatten(dump, 70, |writes| writes.rotate_left(2))).collect();
    [dumps, flattened].concat()
}

fn outcome(dump: &[u8]) -> Result<Layout, String> {
    let mut layout = Layout::default();
    read(&mut layout, Cursor::new(dump)).map(|()| layout).map_err(|error| error.to_string())
}

#[test]
fn every_form_width_and_byte_order_gives_the_same_layout() {
    for (number, dump) in sound_dumps().iter().enumerate() {
        let layout = outcome(dump).unwrap_or_else(|error| panic!("{number}: {error}"));
        assert_eq!(layout.slide, Some(Slide::Symbol("_stext".into(), 0xc120_0000)));
        assert_eq!(
            (layout.release.unwrap(), layout.build_id.unwrap().to_string()),
            ("6.1.0".into(), "abcd".into())
        );
    }
}

#[test]
fn a_cut_dump_gives_the_whole_one_s_layout_or_says_that_it_is_cut() {
    for dump in sound_dumps() {
        let whole = outcome(&dump);
        for size in (12..dump.len()).step_by(3) {
            let cut = outcome(&dump[..size]);
            assert!(
                cut == whole || cut.as_ref().is_err_and(|why| why.starts_with("cut short")),
                "{size}: {cut:?}"
            );
        }
    }
}

#[test]
fn no_memory_is_read_when_the_headers_come_before_it_in_any_order() {
    let dump = [kdump([428, 32, 8], false, TEXT), vec![1; 1 << 20]].concat();
    let mut file = Cursor::new(flatten(&dump, 100, |writes| writes[..44].reverse()));
    struct Headers<'a>(&'a mut Cursor<Vec<u8>>);
    impl Read for Headers<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            assert!(self.0.position() < 16 << 10);
            self.0.read(buffer)
        }
    }
    impl Seek for Headers<'_> {
        fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
            self.0.seek(to)
        }
    }
    read(&mut Layout::default(), Headers(&mut file)).unwrap();
}

#[test]
fn the_last_write_to_a_program_header_counts() {
    let dump = kernel_elf(true, false);
    let blank = [&dump[..64], &[0; 56], &dump[120..]].concat();
    let mut file = flatten(&blank, 1000, |_| {});
    let rewrite = [&64u64.to_be_bytes(), &56u64.to_be_bytes(), &dump[64..120]].concat();
    file.splice(file.len() - 16..file.len() - 16, rewrite);
    assert_eq!(outcome(&file).unwrap(), outcome(&dump).unwrap());
}

#[test]
fn each_refusal_has_its_cause() {
    let long = [TEXT, &[b'\n'; 1 << 20]].concat();
    let mut program = kernel_elf(true, false);
    program[16] = 2;
    for (dump, cause) in [
        (elf(true, false, &[("CORE", 1, &[0; 8]), ("VMCOREINFO_XEN", 0, TEXT)]), "-device vmcoreinfo"),
        (kdump([428, 32, 8], false, b""), "-device vmcoreinfo"),
        (elf(true, false, &[("CORE", 6, &[0; 8])]), "the core of a process"),
        (program, "no crash dump"),
        (kdump([428, 32, 8], false, b"OSRELEASE=6\nSYMBOL(_stext)=c12"), "neither SYMBOL(_stext) nor"),
        (kdump([428, 32, 8], false, &long), "at most 1 MiB"),
        (elf(true, false, &[("VMCOREINFO", 0, &long)]), "at most 1 MiB"),
        (elf(true, false, &[("A", 1, &vec![0; 64 << 20])]), "at most 64 MiB of notes"),
        (flatten(&[kernel_elf(true, false), vec![0; 1024]].concat(), 1, <[_]>::reverse), "makedumpfile -R"),
        (flatten(&[1; 100], 50, |_| {}), "neither an ELF nor a kdump"),
    ] {
        let error = outcome(&dump).unwrap_err();
        assert!(error.contains(cause), "{cause}: {error}");
    }
}
