//! Damage costs only itself on first use and with `--keep-going`, and fails any other build.

use crate::{LEAF_CHAIN, SPLIT, app};
use proptest::prelude::{ProptestConfig, any, prop, prop_assert, prop_assert_eq};
use proptest::sample::Index as Pick;
use proptest::test_runner::{RngSeed, TestRunner};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use symidx_builder::{Input, Options, WarningKind};
use symidx_reader::Index;
use symidx_test_support::{Sandbox, chain, hex};

const UNITS: usize = 4;

/// Links `app` from units `u0.c` to `u3.c`. In each, `workN` inlines `stepN` at line 4.
fn units(flags: &str) -> Sandbox {
    let sandbox = Sandbox::default();
    for unit in 0..UNITS {
        let source = format!(
            "volatile int sink{unit};
             static inline __attribute__((always_inline)) void step{unit}(int x) {{ sink{unit} = x; }}
             void work{unit}(int x) {{
                 step{unit}(x);
                 while (x-- > {unit}) step{unit}(x * x); }}"
        );
        sandbox.write(&format!("u{unit}.c"), source);
    }
    sandbox.sh(&format!(
        "cc -O2 -g -fcf-protection=none {flags} -c u?.c; cc -nostdlib -static -Wl,-ework0,--build-id u?.o -o app"
    ));
    sandbox
}

/// Where a section is in its file.
fn section(sandbox: &Sandbox, file: &str, name: &str) -> Range<usize> {
    let listed = sandbox
        .sh(&format!("readelf -SW {file} | sed 's/.*] //' | awk '$1 == \"{name}\" {{ print $4, $5 }}'"));
    let (offset, size) = listed.split_once(' ').unwrap_or_else(|| panic!("{file} has no {name}"));
    hex(offset) as usize..(hex(offset) + hex(size)) as usize
}

/// Where each unit's share of a section is in `app`.
fn shares(sandbox: &Sandbox, name: &str) -> Vec<Range<usize>> {
    let mut end = section(sandbox, "app", name).start;
    let share = |unit| {
        let start = end;
        end += section(sandbox, &format!("u{unit}.o"), name).len();
        start..end
    };
    (0..UNITS).map(share).collect()
}

fn overwrite(sandbox: &Sandbox, file: &str, range: Range<usize>) {
    let mut bytes = sandbox.read(file);
    bytes[range].fill(0xee);
    sandbox.write(file, bytes);
}

/// Checks that `build` refuses `app` for `cause`, and that both ways to go on warn once and say so in the index.
#[track_caller]
fn assert_degrades(sandbox: &Sandbox, cause: &str) {
    let error = sandbox.fails("symidx build app -o index");
    assert!(error.contains(cause) && !sandbox.path("index").exists(), "{error}");
    for command in ["build app --keep-going -o index", "lookup app 0"] {
        let warnings = sandbox.sh_both(&format!("symidx {command}")).1;
        assert!(warnings.lines().count() == 1 && warnings.contains(cause), "{command}: {warnings}");
    }
    for file in ["index".to_owned(), stored(sandbox)] {
        let bytes = sandbox.read(&file);
        let index = Index::parse(&bytes).unwrap();
        assert!(index.main_object().is_incomplete() && index.main_object().is_damaged(), "{file}");
        assert_eq!(index.is_made_on_first_use(), file != "index");
    }
}

fn stored(sandbox: &Sandbox) -> String {
    sandbox.sh("find store -name '*.symidx'").trim().to_owned()
}

fn chain_at(sandbox: &Sandbox, query: &str) -> Vec<String> {
    chain(&sandbox.ask("app", query))
}

#[test]
fn a_bad_unit_or_line_program_costs_only_itself() {
    let without_functions = &["work1 u1.c:2"][..];
    for (name, within, left) in [
        (".debug_info", 0..4, &["work1"][..]),
        (".debug_info", 4..6, &["work1"]),
        (".debug_info", 12..14, &["work1"]),
        (".debug_info", 60..100, without_functions),
        (".debug_abbrev", 0..30, &["work1"]),
        (".debug_line", 4..6, &["step1", "work1"]),
    ] {
        let sandbox = units("");
        let start = shares(&sandbox, name)[1].start;
        overwrite(&sandbox, "app", start + within.start..start + within.end);
        assert_degrades(&sandbox, "app: malformed DWARF");
        assert_eq!(chain_at(&sandbox, "work1"), left, "{name} {within:?}");
        for unit in [0, 2, 3] {
            let whole = [format!("step{unit} u{unit}.c:2"), format!("work{unit} u{unit}.c:4")];
            assert_eq!(chain_at(&sandbox, &format!("work{unit}")), whole, "{name} {within:?}");
        }
    }
}

#[test]
fn no_damage_to_one_unit_changes_the_answers_of_another() {
    let mut options = Options::default();
    options.keep_going = true;
    for flags in ["-gdwarf-4", "-gdwarf-5 -ffunction-sections"] {
        let sandbox = units(flags);
        let sections = [".debug_info", ".debug_line", ".debug_abbrev"].map(|name| shares(&sandbox, name));
        let listing = sandbox.sh("nm -S app | grep ' work'");
        let code: Vec<_> =
            listing.lines().map(|line| Vec::from_iter(line.split(' ').take(2).map(hex))).collect();
        let answers = |bytes: Vec<u8>, left_out: usize| {
            let built = symidx_builder::build(&Input::from_bytes(bytes, "app").unwrap(), &options).unwrap();
            let index = Index::parse(&built.bytes).unwrap();
            let others = code.iter().enumerate().filter(|&(unit, _)| unit != left_out);
            let addresses = others.flat_map(|(_, function)| function[0]..function[0] + function[1]);
            let frames: Vec<_> =
                addresses.map(|address| format!("{:?}", Vec::from_iter(index.frames(address)))).collect();
            (frames, built.warnings)
        };
        let sound = sandbox.read("app");
        let expected: Vec<_> = (0..UNITS).map(|unit| answers(sound.clone(), unit).0).collect();
        assert!(expected[0].iter().any(|frames| frames.contains("step1") && frames.contains("u1.c")));

        let config = ProptestConfig {
            cases: 1000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        };
        let changes = prop::collection::vec((any::<Pick>(), any::<u8>()), 1..5);
        let outcome = TestRunner::new(config).run(
            &(0..UNITS, 0..sections.len(), changes),
            |(unit, section, changes)| {
                let (mut bytes, share) = (sound.clone(), &sections[section][unit]);
                changes
                    .iter()
                    .for_each(|(place, value)| bytes[share.start + place.index(share.len())] = *value);
                let (frames, warnings) = answers(bytes, unit);
                prop_assert_eq!(&frames, &expected[unit]);
                prop_assert!(
                    warnings.iter().filter(|warning| warning.kind == WarningKind::Incomplete).count() <= 1
                );
                Ok(())
            },
        );
        outcome.unwrap();
    }
}

#[test]
fn a_section_that_does_not_decompress_leaves_the_symbols() {
    let (sandbox, leaf) = app("-gz=zlib");
    let start = section(&sandbox, "app", ".debug_info").start;
    overwrite(&sandbox, "app", start + 24..start + 60);
    assert_degrades(&sandbox, "section .debug_info does not decompress");
    assert_eq!(chain_at(&sandbox, &format!("{leaf:x}")), ["outer"]);
}

#[test]
fn a_bad_symbol_table_leaves_the_debug_info_and_its_names() {
    let (sandbox, leaf) = app("");
    overwrite(&sandbox, "app", section(&sandbox, "app", ".symtab"));
    assert_degrades(&sandbox, "app: malformed ELF");
    assert_eq!(chain_at(&sandbox, &format!("{leaf:x}")), LEAF_CHAIN);
    assert_eq!(chain_at(&sandbox, "main"), ["main app.c:15"]);
}

#[test]
fn a_bad_dwo_or_dwp_file_costs_only_its_inlined_calls() {
    let sandbox = units("-gsplit-dwarf");
    sandbox.sh("truncate -s 200 u1.dwo");
    assert_degrades(&sandbox, "u1.dwo: truncated");
    assert_eq!(chain_at(&sandbox, "work1"), ["work1 u1.c:2"]);
    assert_eq!(chain_at(&sandbox, "work2"), ["step2 u2.c:2", "work2 u2.c:4"]);

    let sandbox = units("-gsplit-dwarf");
    sandbox.write("app.dwp", "text");
    assert_degrades(&sandbox, "app.dwp: not an ELF file");
    assert_eq!(chain_at(&sandbox, "work2"), ["step2 u2.c:2", "work2 u2.c:4"]);
}

#[test]
fn a_damaged_debug_file_is_read_once_and_again_when_it_is_repaired() {
    let (sandbox, leaf) = app("");
    let leaf = format!("{leaf:x}");
    sandbox.sh(
        "objcopy --only-keep-debug app good; cp good app.debug; objcopy -g --add-gnu-debuglink=app.debug app",
    );
    overwrite(&sandbox, "app.debug", section(&sandbox, "good", ".debug_info"));
    assert_degrades(&sandbox, "app.debug: malformed DWARF");

    // Time stamps are coarse, so the index is dated to be clearly the later, then the earlier.
    let file = stored(&sandbox);
    let modified = || sandbox.path(&file).metadata().unwrap().mtime();
    sandbox.sh(&format!("touch -d tomorrow {file}"));
    let before = modified();
    assert_eq!((chain_at(&sandbox, &leaf), modified()), (vec!["outer".into()], before));
    sandbox.sh(&format!("touch -d yesterday {file}; cp good app.debug"));
    assert_eq!(chain_at(&sandbox, &leaf), LEAF_CHAIN);
}

#[test]
fn a_link_to_a_cut_debug_file_gives_names_and_one_warning() {
    let (sandbox, leaf) = app("");
    sandbox.sh("objcopy --only-keep-debug app app.debug; objcopy -g --add-gnu-debuglink=app.debug app; truncate -s 900 app.debug");
    for _ in ["built", "stored"] {
        let (answer, warnings) = sandbox.sh_both(&format!("symidx lookup app {leaf:x}"));
        assert!(answer.contains("outer+") && warnings.lines().count() == 1, "{answer}{warnings}");
    }
    assert!(Index::parse(&sandbox.read(&stored(&sandbox))).unwrap().main_object().is_incomplete());

    sandbox.sh("objcopy --remove-section .gnu_debuglink app");
    assert!(sandbox.fails("symidx build app --debug-file app.debug").contains("app.debug: truncated"));
    let warning = sandbox.sh_both("symidx build app --debug-file app.debug --keep-going").1;
    assert!(warning.lines().count() == 1 && warning.contains("app.debug: truncated"), "{warning}");
}

#[test]
fn where_nothing_is_left_the_damage_is_the_error() {
    let sandbox = units("");
    sandbox.sh(&format!("{SPLIT}; objcopy --strip-all --keep-section='.debug_*' app.debug app"));
    overwrite(&sandbox, "app", section(&sandbox, "app", ".debug_info"));
    assert!(sandbox.fails("symidx lookup app 0").contains("app: malformed DWARF"));
}

#[test]
fn padding_and_empty_units_are_no_damage() {
    let sandbox = units("");
    sandbox.write("gap.s", ".section .debug_info\n.skip 5\n.long 7\n.short 4\n.long 0\n.byte 8\n");
    let link = "cc -nostdlib -static -Wl,-ework0,-znoexecstack u0.o gap.s u1.o -o app";
    assert_eq!(sandbox.sh_both(&format!("{link}; symidx build app")).1, "");
    assert_eq!(chain_at(&sandbox, "work1"), ["step1 u1.c:2", "work1 u1.c:4"]);
}
