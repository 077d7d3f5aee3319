//! Damaged indexes and inputs give errors or answers, never a panic or a hang.

use crate::common::sandbox;
use symidx_builder::{Input, Options};
use symidx_format::container::{self, Container, Kind, Section};
use symidx_reader::Index;
use symidx_reader::unwind::{Registers, StackCopy, Unwinder};
use symidx_test_support::hex;

/// Calls `check` with each byte of `range` changed in several ways, and counts the times that it is false.
fn failures_when_damaged(
    bytes: &mut [u8],
    range: std::ops::Range<usize>,
    check: impl Fn(&[u8]) -> bool,
) -> usize {
    let mut failures = 0;
    for position in range {
        let original = bytes[position];
        for value in [0, 0xff, original ^ 1, original ^ 0x80] {
            bytes[position] = value;
            failures += usize::from(!check(bytes));
        }
        bytes[position] = original;
    }
    failures
}

#[test]
fn the_reader_takes_any_bytes() {
    let sandbox = sandbox();
    sandbox
        .sh("cc -g -O2 sampler.c other.c -o program && symidx build program --unwind --type point -o index");
    let (mut bytes, main) = (sandbox.read("index"), sandbox.nm("program", "main"));
    let words: Vec<_> = (0..64).flat_map(|step| (main + 7 * step).to_le_bytes()).collect();
    let read_all = |bytes: &[u8]| {
        let Ok(index) = Index::parse(bytes) else { return false };
        let (object, stack) = (index.main_object(), [StackCopy { address: 0x7000, bytes: &words }]);
        for pc in (main - 0x100..main + 0x400).step_by(37) {
            let frames = Unwinder::new(Registers::x86_64(pc, 0x7000, 0x7040), &stack, |address| {
                index.unwind_rule(address)
            });
            assert!(frames.count() < 200);
        }
        let are_types_sound = object
            .type_layouts()
            .all(|layout| layout.is_ok_and(|layout| layout.fields().all(|field| field.is_ok())));
        object.unwind_rows().filter(Result::is_err).count() == 0 && are_types_sound
    };
    assert!(read_all(&bytes));
    let all = 0..bytes.len();
    assert!(failures_when_damaged(&mut bytes, all, read_all) > 100);
}

#[test]
fn verify_finds_damage_behind_good_checksums_and_lookups_go_on() {
    let sandbox = sandbox();
    sandbox.sh("cc -g -O2 shapes.c -o program && symidx build program --unwind --type point -o index");
    let bytes = sandbox.read("index");
    for kind in (15..=21).map(Kind) {
        let sections = Container::parse(&bytes).unwrap().sections();
        let cut = sections.map(|section| Section {
            bytes: &section.bytes[..section.bytes.len() - usize::from(section.kind == kind)],
            ..section
        });
        sandbox.write("damaged", container::write(&cut.collect::<Vec<_>>()));
        let format = if kind.0 < Kind::TYPE_OBJECTS.0 { "unwind" } else { "types" };
        assert!(sandbox.fails("symidx verify damaged").contains("corrupt"), "{kind}");
        assert!(
            sandbox.fails(&format!("symidx export damaged --format {format}")).contains("corrupt"),
            "{kind}"
        );
        assert_eq!(sandbox.ask("damaged", "main")["symbol"], "main");
    }
}

#[test]
fn the_builder_takes_any_bytes() {
    let sandbox = sandbox();
    sandbox.sh("cc -g -O2 shapes.c -o program");
    let mut bytes = sandbox.read("program");
    for name in [".eh_frame", ".debug_info", ".debug_abbrev"] {
        let place = sandbox.sh(&format!("objdump -h program | awk '$2 == \"{name}\" {{ print $6, $3 }}'"));
        let (start, size) =
            place.split_once(' ').map(|(start, size)| (hex(start) as usize, hex(size) as usize)).unwrap();
        let mut options = Options::default();
        options.unwind = name == ".eh_frame";
        options.types.extend((!options.unwind).then(|| "shape".to_owned()));
        let build = |bytes: &[u8]| {
            symidx_builder::build_walker_data(
                &Input::from_bytes(bytes.to_vec(), "program").unwrap(),
                &options,
            )
            .is_ok()
        };
        assert!(
            build(&bytes) && failures_when_damaged(&mut bytes, start..start + size, build) > 10,
            "{name}"
        );
    }
}

#[test]
fn a_type_that_multiplies_without_end_is_refused() {
    let sandbox = sandbox();
    let levels: String =
        (1..40).map(|level| format!("union u{level} {{ union u{} a, b; }};", level - 1)).collect();
    sandbox.write("a.c", format!("union u0 {{ char c; }}; {levels} union u39 *top;")).sh("cc -g -c a.c");
    assert!(sandbox.fails("symidx build a.o --type u39").contains("too large"));
}
