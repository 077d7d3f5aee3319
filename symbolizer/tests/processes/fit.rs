//! Files that share a build ID: copies whose code has moved, and other programs.

use crate::subject::*;
use crate::{by_offset, recorded_file};
use symidx_symbolizer::{BuildId, Reason, Symbolizer};
use symidx_test_support::Sandbox;

for_both_users!(
    moved_code_is_found_through_the_original_s_index,
    programs_with_one_id_run_side_by_side,
    a_stripped_program_never_gets_the_other_s_names,
    a_deleted_library_is_checked_in_memory,
);

const FIXED_ID: &str = "-Wl,--build-id=0xabcdef";
const WITHOUT_SECTIONS: &str =
    "zero() { dd if=/dev/zero of=gamma bs=1 seek=$1 count=$2 conv=notrunc; }; zero 40 8; zero 58 6";

/// Moves the code to the end of a 64-bit file and keeps its addresses, as patchelf may.
fn move_code(sandbox: &Sandbox, name: &str) {
    let mut bytes = sandbox.read(name);
    let word = |bytes: &[u8], at: usize| u64::from_ne_bytes(bytes[at..at + 8].try_into().unwrap()) as usize;
    let count = |at: usize| usize::from(u16::from_ne_bytes([bytes[at], bytes[at + 1]]));
    let segments: Vec<_> = (0..count(56)).map(|number| word(&bytes, 32) + number * 56).collect();
    let sections: Vec<_> = (0..count(60)).map(|number| word(&bytes, 40) + number * 64).collect();
    let code = segments.into_iter().find(|&at| bytes[at..at + 5] == [1, 0, 0, 0, 5]).unwrap();
    let (start, size) = (word(&bytes, code + 8), word(&bytes, code + 32));
    let moved = bytes.len().next_multiple_of(1 << 16) + start;
    bytes.resize(moved, 0);
    bytes.extend_from_within(start..start + size);
    for field in sections.into_iter().map(|at| at + 24).chain([code + 8]) {
        if let Some(within) = word(&bytes, field).checked_sub(start).filter(|&within| within < size) {
            bytes[field..field + 8].copy_from_slice(&(moved + within).to_ne_bytes());
        }
    }
    sandbox.write(name, bytes);
}

/// What another symbolizer with the same store makes of a normalized return address.
fn off_box(sandbox: &Sandbox, subject: &Subject, address: u64) -> String {
    let [host, server] = [(); 2].map(|()| Symbolizer::new(config(sandbox)));
    match host.normalize(subject.pid, &[address], RETURNS).remove(0) {
        Ok(it) => describe_all(&server.symbolize_normalized(&[by_offset(&it)])).remove(0),
        Err(reason) => reason.to_string(),
    }
}

fn moved_code_is_found_through_the_original_s_index() {
    let sandbox = Sandbox::default();
    program(&sandbox, "alpha", "-Wl,-z,separate-code");
    sandbox.sh("strip -o moved alpha");
    move_code(&sandbox, "moved");
    let mut subject = Subject::start(&sandbox, "exec ./moved");
    let site = subject.site("probe");
    let early =
        Symbolizer::new(config(&sandbox)).normalize(subject.pid, &[site.address], RETURNS).remove(0).unwrap();
    let symbolizer = Symbolizer::new(config(&sandbox));
    symbolizer.open_index(&sandbox.path("alpha"), &Default::default()).unwrap();

    subject.expect(&symbolizer, site, "alpha");
    subject.expect(&in_background(&sandbox), site, "alpha");
    assert_eq!(off_box(&sandbox, &subject, site.address), site.chain("alpha"));

    let recorded = recorded_file(&symbolizer, &sandbox.path("moved"), &early.build_id);
    let place = recorded.locate(early.offset.0 - 1);
    assert_eq!(describe(place.answer(0, early.kind)), site.chain("alpha"));
    assert_eq!(place.address.unwrap().0 + 1, early.link_address.unwrap().0);
    assert_eq!(sandbox.sh("find store -type f | wc -l"), "1\n");
}

fn programs_with_one_id_run_side_by_side() {
    // The two have the very same code, or differ in one constant.
    for flags in ["", "-g0", "-DMARK=2"] {
        let sandbox = Sandbox::default();
        program(&sandbox, "alpha", FIXED_ID);
        program(&sandbox, "gamma", &format!("{FIXED_ID} {flags}"));
        let mut subjects = ["alpha", "gamma"].map(|name| Subject::start(&sandbox, &format!("exec ./{name}")));
        let [alpha, gamma] = subjects.each_mut().map(|subject| subject.site("probe"));
        let in_gamma = if flags == "-g0" { "gamma".into() } else { gamma.chain("gamma") };

        subjects[0].expect(&Symbolizer::new(config(&sandbox)), alpha, "alpha");
        let (waiting, lock) = (in_background(&sandbox), block(&sandbox, "alpha"));
        assert_eq!(subjects[1].lookup(&waiting, gamma.address), "gamma", "{flags}");
        drop(lock);
        waiting.wait_for_background();
        assert_eq!(subjects[1].lookup(&waiting, gamma.address), in_gamma);

        let inodes = || sandbox.sh("ls -i store/buildid/abcdef");
        let before = inodes();
        for symbolizer in [Symbolizer::new(config(&sandbox)), in_background(&sandbox)] {
            subjects[0].expect(&symbolizer, alpha, "alpha");
            assert_eq!(subjects[1].lookup(&symbolizer, gamma.address), in_gamma);
            symbolizer.wait_for_background();
        }
        assert_eq!((before.lines().count(), &before), (2, &inodes()));
        assert_eq!(off_box(&sandbox, &subjects[1], gamma.address), "build_id_mismatch");

        // Without the files, only a name tells which is meant.
        let (symbolizer, id) = (Symbolizer::new(config(&sandbox)), "abcdef".parse::<BuildId>().unwrap());
        assert_eq!(
            symbolizer
                .open(&symidx_symbolizer::Target::BuildId(id.clone()), &Default::default())
                .unwrap()
                .modules()[0]
                .miss()
                .unwrap()
                .reason,
            Reason::BuildIdMismatch
        );
        for name in ["alpha", "gamma"] {
            let space = recorded_file(&symbolizer, format!("/gone/{name}").as_ref(), &id);
            assert_eq!(space.modules()[0].symbols_named(name).unwrap().len(), 1);
        }
    }
}

fn a_stripped_program_never_gets_the_other_s_names() {
    for strip in ["true", WITHOUT_SECTIONS] {
        let sandbox = Sandbox::default();
        program(&sandbox, "alpha", FIXED_ID);
        program(&sandbox, "gamma", &format!("{FIXED_ID} -DMARK=2"));
        assert_eq!(sandbox.nm("alpha", "main"), sandbox.nm("gamma", "main"));
        sandbox.sh(&format!("strip gamma; {strip}"));
        let symbolizer = Symbolizer::new(config(&sandbox));
        symbolizer.open_index(&sandbox.path("alpha"), &Default::default()).unwrap();
        let mut subject = Subject::start(&sandbox, "exec ./gamma");
        let site = subject.site("probe");
        let found = subject.lookup(&symbolizer, site.address);
        assert!(["unknown_address", "build_id_mismatch"].contains(&&*found), "{found}");
    }
}

fn a_deleted_library_is_checked_in_memory() {
    let sandbox = Sandbox::default();
    program(&sandbox, "alpha", "");
    library(&sandbox, "one", &format!("{FIXED_ID} -Wl,-z,separate-code"));
    library(&sandbox, "two", &format!("{FIXED_ID} -Wl,-z,separate-code -DMARK=2"));
    sandbox.sh("cp one.so moved.so");
    move_code(&sandbox, "moved.so");
    let symbolizer = Symbolizer::new(config(&sandbox));
    symbolizer.open_index(&sandbox.path("one.so"), &Default::default()).unwrap();
    let mut subject = Subject::start(&sandbox, "exec ./alpha");

    let site = subject.site("open ./moved.so");
    sandbox.sh("rm moved.so");
    subject.expect(&symbolizer, site, "one");
    let site = subject.site("open ./two.so");
    sandbox.sh("mv one.so two.so");
    let expected = if crate::is_privileged() { site.chain("two") } else { "build_id_mismatch".into() };
    assert_eq!(subject.lookup(&symbolizer, site.address), expected);
}
