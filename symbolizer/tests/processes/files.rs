//! Programs and libraries, and what may happen to their files.

use crate::subject::*;
use symidx_symbolizer::{Addresses, Symbolizer};
use symidx_test_support::Sandbox;

for_both_users!(
    executables_of_every_layout,
    a_batch_keeps_its_order_and_survives_bad_addresses,
    return_addresses_are_told_from_instructions,
    libraries_linked_and_opened_later,
    a_library_swapped_at_one_address,
    deleted_and_replaced_files,
    a_file_deleted_after_it_was_indexed,
    a_file_replaced_by_its_own_build,
    awkward_paths,
    a_separate_debug_file,
    the_vdso,
    zeroed_data,
);

/// A sandbox with the program `alpha`, and a symbolizer.
pub fn set_up() -> (Sandbox, Symbolizer) {
    let sandbox = Sandbox::default();
    program(&sandbox, "alpha", "");
    let symbolizer = Symbolizer::new(config(&sandbox));
    (sandbox, symbolizer)
}

fn executables_of_every_layout() {
    let sandbox = Sandbox::default();
    let symbolizer = Symbolizer::new(config(&sandbox));
    for (name, flags) in [
        ("moved", "-fPIE -pie"),
        ("fixed", "-fno-PIE -no-pie"),
        ("packed", "-Wl,-z,noseparate-code"),
        ("sparse", "-Wl,-z,max-page-size=0x200000"),
        ("anonymous", "-Wl,--build-id=none"),
    ] {
        program(&sandbox, name, flags);
        let mut subject = Subject::start(&sandbox, &format!("exec ./{name}"));
        let (site, function) = (subject.site("probe"), subject.address("function"));
        subject.expect(&symbolizer, site, name);

        let stack = symbolizer.symbolize_process(subject.pid, &[site.address], RETURNS);
        let answer = stack.iter().next().unwrap();
        let module = answer.module.unwrap();
        assert_eq!(module.name(), sandbox.path(name).canonicalize().unwrap().to_str().unwrap());
        assert_eq!((answer.address, answer.offset), (site.address, Some(site.address - function)));
        assert_eq!(answer.symbol.unwrap().start.0, sandbox.nm(name, name));
        assert!(answer.frames().all(|frame| frame.unwrap().column.is_some()));
        if name != "anonymous" {
            assert_eq!(module.build_id().unwrap().to_string(), sandbox.build_id(name));
        }
    }
}

fn a_batch_keeps_its_order_and_survives_bad_addresses() {
    let (sandbox, symbolizer) = set_up();
    let mut subject = Subject::start(&sandbox, "exec ./alpha");
    let (site, anonymous) = (subject.site("probe"), subject.address("anonymous"));
    let addresses = [0, site.address, u64::MAX, anonymous + 8, 1, site.address];
    let found = &*site.chain("alpha");
    for _ in 0..2 {
        let stack = symbolizer.symbolize_process(subject.pid, &addresses, RETURNS);
        assert_eq!(
            describe_all(&stack),
            ["unmapped", found, "unmapped", "missing_component", "unmapped", found]
        );
        assert!(stack.iter().map(|answer| answer.address).eq(addresses) && stack.unavailable().is_none());
    }
    assert!(symbolizer.symbolize_process(subject.pid, &[], RETURNS).is_empty());
}

fn return_addresses_are_told_from_instructions() {
    let (sandbox, symbolizer) = set_up();
    let mut subject = Subject::start(&sandbox, "exec ./alpha");
    let start = subject.address("function");
    let is_in_function = |kinds| {
        let stack = symbolizer.symbolize_process(subject.pid, &[start, start], kinds);
        stack.iter().map(|answer| answer.symbol.is_some_and(|it| it.name == "alpha")).collect::<Vec<_>>()
    };
    assert_eq!(is_in_function(Addresses::Stack), [true, false]);
    assert_eq!(is_in_function(INSTRUCTIONS), [true, true]);
    assert_eq!(is_in_function(RETURNS), [false, false]);
}

fn libraries_linked_and_opened_later() {
    let (sandbox, symbolizer) = set_up();
    library(&sandbox, "early", "");
    library(&sandbox, "late", "");
    program(&sandbox, "alpha", "-Wl,--no-as-needed ./early.so");
    let mut subject = Subject::start(&sandbox, "exec ./alpha");
    let early = subject.site("call early");
    subject.expect(&symbolizer, early, "early");
    let late = subject.site("open ./late.so");
    subject.expect(&symbolizer, late, "late");

    // The same address, while nothing is there and once something is again.
    subject.ask("close");
    assert_eq!(subject.lookup(&symbolizer, late.address), "unmapped");
    assert_eq!(subject.site("open ./late.so").address, late.address);
    subject.expect(&symbolizer, late, "late");
    subject.expect(&symbolizer, early, "early");
}

fn a_library_swapped_at_one_address() {
    let (sandbox, symbolizer) = set_up();
    ["one", "two", "six"].iter().for_each(|name| library(&sandbox, name, ""));
    let mut subject = Subject::start(&sandbox, "exec ./alpha");
    let own = subject.site("probe");
    let site = subject.site("open ./one.so");
    subject.expect(&symbolizer, site, "one");
    assert_eq!(subject.site("open ./two.so").address, site.address);
    subject.expect(&symbolizer, site, "two");

    // Written in place, it keeps its path, its inode and its line in `maps`.
    subject.ask("close");
    sandbox.sh("cat six.so >two.so");
    assert_eq!(subject.site("open ./two.so").address, site.address);
    // This reads `maps` again without looking at the library.
    subject.expect(&symbolizer, own, "alpha");
    subject.expect(&symbolizer, site, "six");
}

fn deleted_and_replaced_files() {
    for change in ["rm alpha one.so", "mv beta alpha; mv two.so one.so"] {
        let (sandbox, symbolizer) = set_up();
        program(&sandbox, "beta", "");
        ["one", "two"].iter().for_each(|name| library(&sandbox, name, ""));
        let id = sandbox.build_id("one.so");
        let mut subject = Subject::start(&sandbox, "exec ./alpha");
        let (own, site) = (subject.site("probe"), subject.site("open ./one.so"));
        sandbox.sh(change);

        subject.expect(&symbolizer, own, "alpha");
        // Without privileges a deleted library cannot be opened, though its build ID is in memory.
        let stack = symbolizer.symbolize_process(subject.pid, &[site.address], RETURNS);
        let expected = if crate::is_privileged() { site.chain("one") } else { "missing_symbols".into() };
        assert_eq!(describe_all(&stack), [expected]);
        let module = stack.iter().next().unwrap().module.unwrap();
        assert_eq!(module.build_id().unwrap().to_string(), id);
        assert!(module.name().ends_with("/one.so"));
    }
}

fn a_file_deleted_after_it_was_indexed() {
    let (sandbox, symbolizer) = set_up();
    library(&sandbox, "one", "");
    let mut subject = Subject::start(&sandbox, "exec ./alpha");
    let site = subject.site("open ./one.so");
    subject.expect(&symbolizer, site, "one");
    sandbox.sh("rm one.so");
    subject.expect(&symbolizer, site, "one");
    subject.expect(&Symbolizer::new(config(&sandbox)), site, "one");
}

fn a_file_replaced_by_its_own_build() {
    let (sandbox, symbolizer) = set_up();
    library(&sandbox, "one", "");
    let mut subject = Subject::start(&sandbox, "exec ./alpha");
    let site = subject.site("open ./one.so");
    sandbox.sh("cp one.so new; mv new one.so");
    subject.expect(&symbolizer, site, "one");
}

fn awkward_paths() {
    for folder in [r"' with  spaces '", r"$'new\nline'", r"$'latin\xe9'", "'x (deleted)'"] {
        let (sandbox, symbolizer) = set_up();
        library(&sandbox, "one", "-Wl,--build-id=none");
        let script = format!(
            "mkdir {folder}; mv alpha {folder}/'a b'; mv one.so {folder}/'c d'; cd {folder}; exec './a b'"
        );
        let mut subject = Subject::start(&sandbox, &script);
        let (own, site) = (subject.site("probe"), subject.site("open ./c d"));
        subject.expect(&symbolizer, own, "alpha");
        subject.expect(&symbolizer, site, "one");
    }
}

fn a_separate_debug_file() {
    let (sandbox, symbolizer) = set_up();
    sandbox
        .sh("objcopy --only-keep-debug alpha alpha.debug; objcopy -S --add-gnu-debuglink=alpha.debug alpha");
    let mut subject = Subject::start(&sandbox, "exec ./alpha");
    let site = subject.site("probe");
    subject.expect(&symbolizer, site, "alpha");
}

fn the_vdso() {
    let (sandbox, symbolizer) = set_up();
    let mut subject = Subject::start(&sandbox, "exec ./alpha");
    let address = subject.address("vdso");
    for _ in 0..2 {
        let stack = symbolizer.symbolize_process(subject.pid, &[address], INSTRUCTIONS);
        let answer = stack.iter().next().unwrap();
        assert!(answer.symbol.unwrap().name.to_string().ends_with("clock_getres"), "{answer:?}");
        assert_eq!((answer.module.unwrap().name(), answer.offset), ("[vdso]", Some(0)));
        let normalized = symbolizer.normalize(subject.pid, &[address], INSTRUCTIONS).remove(0).unwrap();
        assert_eq!(Some(&normalized.build_id), answer.module.unwrap().build_id());
    }
}

fn zeroed_data() {
    let (sandbox, symbolizer) = set_up();
    let mut subject = Subject::start(&sandbox, "exec ./alpha");
    let start = subject.address("zeroed");
    let stack = symbolizer.symbolize_process(subject.pid, &[start, start + 0xfffff], INSTRUCTIONS);
    assert_eq!(describe_all(&stack), ["zeroed", "zeroed"]);
    assert!(stack.iter().map(|answer| answer.offset).eq([Some(0), Some(0xfffff)]));
}
