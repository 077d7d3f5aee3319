//! Code whose file `maps` does not name: moved onto other memory, or inside a zip.

use crate::files::set_up;
use crate::subject::*;
use crate::{by_offset, recorded_file};
use symidx_symbolizer::{OpenOptions, Symbolizer, Target};
use symidx_test_support::Sandbox;

for_both_users!(
    code_moved_onto_other_memory_keeps_its_names,
    other_code_in_a_library_s_place_gets_none_of_its_names,
    libraries_inside_a_zip,
);

fn code_moved_onto_other_memory_keeps_its_names() {
    let sandbox = Sandbox::default();
    for flags in ["-Wl,-z,separate-code", "-Wl,-z,noseparate-code"] {
        program(&sandbox, "alpha", flags);
        library(&sandbox, "one", flags);
        for how in ["anonymous page", "anonymous code", "memfd code", "anonymous all"] {
            sandbox.sh(&format!("rm -rf store/buildid/{}", sandbox.build_id("alpha")));
            let mut subject = Subject::start(&sandbox, "exec ./alpha");
            let mut sites = vec![("alpha", subject.site("probe"))];
            // Only the program can be found when nothing of its file is left.
            sites.extend((how != "anonymous all").then(|| ("one", subject.site("open ./one.so"))));
            let early = Symbolizer::new(config(&sandbox));
            for (name, site) in sites {
                let before = early.normalize(subject.pid, &[site.address], RETURNS);
                subject.ask(&format!("move {how} {:x}", site.address));
                let symbolizer = Symbolizer::new(config(&sandbox));
                for symbolizer in [&symbolizer, &symbolizer, &early] {
                    assert_eq!(subject.lookup(symbolizer, site.address), site.chain(name), "{how} {flags}");
                    assert_eq!(symbolizer.normalize(subject.pid, &[site.address], RETURNS), before);
                }
                let space = symbolizer.open(&Target::Process(subject.pid), &OpenOptions::default()).unwrap();
                let offset = space.lookup(site.address).unwrap().answer.offset.unwrap();
                assert_eq!(space.lookup(name).unwrap().address, Some(site.address - offset), "{how} {flags}");
            }
        }
    }
}

fn other_code_in_a_library_s_place_gets_none_of_its_names() {
    let (sandbox, symbolizer) = set_up();
    library(&sandbox, "one", "-Wl,-z,separate-code");
    let mut subject = Subject::start(&sandbox, "exec ./alpha");
    let (site, beside) = (subject.site("open ./one.so"), subject.address("anonymous"));
    subject.expect(&symbolizer, site, "one");
    for address in [beside + 1, beside + 0x1100, beside + 0xffff] {
        assert_eq!(subject.lookup(&symbolizer, address), "missing_component");
    }
    subject.ask(&format!("move blank code {:x}", site.address));
    assert_eq!(subject.lookup(&symbolizer, site.address), "missing_component");
}

/// Writes `app.apk`, whose members are stored at multiples of 64 KiB, and returns their offsets.
fn zip<const N: usize>(sandbox: &Sandbox, members: [&str; N]) -> [usize; N] {
    let (mut zip, mut directory) = (Vec::new(), Vec::new());
    let short = |number: usize| u16::try_from(number).unwrap().to_le_bytes();
    let long = |number: usize| u32::try_from(number).unwrap().to_le_bytes();
    let offsets = members.map(|member| {
        let (name, contents, header) = (format!("lib/{member}"), sandbox.read(member), zip.len());
        let padding = (header + 30 + name.len()).wrapping_neg() % (1 << 16);
        let common =
            [&[10, 0][..], &[0; 12], &long(contents.len()), &long(contents.len()), &short(name.len())]
                .concat();
        directory
            .extend([&b"PK\x01\x02\x0a\0"[..], &common, &[0; 12], &long(header), name.as_bytes()].concat());
        zip.extend(
            [&b"PK\x03\x04"[..], &common, &short(padding), name.as_bytes(), &vec![0; padding], &contents]
                .concat(),
        );
        zip.len() - contents.len()
    });
    let end =
        [&b"PK\x05\x06\0\0\0\0"[..], &short(N), &short(N), &long(directory.len()), &long(zip.len()), &[0, 0]]
            .concat();
    sandbox.write("app.apk", [zip, directory, end].concat());
    offsets
}

fn libraries_inside_a_zip() {
    let (sandbox, symbolizer) = set_up();
    library(&sandbox, "one", "-Wl,-z,noseparate-code");
    library(&sandbox, "two", "-Wl,-z,noseparate-code,--build-id=none");
    let [text, one, two] = zip(&sandbox, ["probe.c", "one.so", "two.so"]);
    let mut subject = Subject::start(&sandbox, "exec ./alpha");
    let whole = subject.address("map app.apk 0");
    assert_eq!(subject.lookup(&symbolizer, whole + text as u64 + 8), "missing_component");

    for (name, offset) in [("one", one), ("two", two)] {
        let linked = sandbox.nm(&format!("{name}.so"), name);
        for address in [subject.address(&format!("map app.apk {offset:x}")), whole + offset as u64] {
            let stack = symbolizer.symbolize_process(subject.pid, &[address + linked], INSTRUCTIONS);
            let (answer, path) = (stack.iter().next().unwrap(), format!("app.apk!/lib/{name}.so"));
            assert!(answer.symbol.unwrap().name == name && answer.module.unwrap().name().ends_with(&path));

            let it = symbolizer.normalize(subject.pid, &[address + linked], INSTRUCTIONS).remove(0).unwrap();
            assert!(it.offset.0 == linked && it.path.ends_with(&path));
            let off_box = symbolizer.symbolize_normalized(&[by_offset(&it)]);
            assert_eq!(describe_all(&off_box), describe_all(&stack));

            // A profile has the zip's path and offsets, and the member's ID.
            let recorded = recorded_file(&symbolizer, &sandbox.path("app.apk"), &it.build_id);
            let place = recorded.locate(offset as u64 + linked);
            assert_eq!(describe(place.answer(0, it.kind)), describe(answer));
        }
    }
}
