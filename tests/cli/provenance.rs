//! What an index records of how it was made.

use crate::{SPLIT, app};
use symidx_builder::{Built, Input, Options, REVISION, WarningKind};
use symidx_reader::Index;
use symidx_symbolizer::{Indexed, Store};
use symidx_test_support::Sandbox;

fn build(sandbox: &Sandbox, file: &str, first_use: bool) -> Built {
    let mut options = Options::default();
    options.first_use = first_use;
    symidx_builder::build(&Input::open(sandbox.path(file)).unwrap(), &options).unwrap()
}

fn provenance(bytes: &[u8]) -> (u32, bool) {
    let index = Index::parse(bytes).unwrap();
    (index.builder_revision(), index.is_made_on_first_use())
}

#[test]
fn an_index_that_takes_in_an_added_one_keeps_its_revision_and_counts_as_added() {
    let (sandbox, _) = app("");
    sandbox.sh(SPLIT);
    let (lines, segments) = (build(&sandbox, "app.debug", true).bytes, build(&sandbox, "app", false).bytes);
    assert_eq!([provenance(&lines), provenance(&segments)], [(REVISION, true), (REVISION, false)]);
    let store = Store::new([sandbox.path("store")]);
    let [_, kept] =
        [segments, lines].map(|bytes| store.insert(Indexed::from_bytes(&bytes).unwrap()).unwrap().indexed);
    assert!(kept.object().has_lines() && kept.object().segments().next().is_some());
    assert_eq!(provenance(kept.file().bytes()), (REVISION, false));
}

#[test]
fn an_index_of_release_1_0_has_no_provenance() {
    let bytes = Sandbox::default().run("cat \"$REPO\"/tests/golden/v1/store/buildid/22222222/*").stdout;
    assert_eq!(provenance(&bytes), (0, false));
    assert_eq!(Index::parse(&bytes).unwrap().main_object().kernel_version(), Ok(None));
}

#[test]
fn a_kernel_has_the_version_of_its_final_banner() {
    let sandbox = Sandbox::default();
    let banner = |weak, version| {
        format!(
            "{weak} const char linux_banner[] = \"Linux version 6.1.0 (a@b) (cc (x) 12) {version}\\n\";\n"
        )
    };
    sandbox.write("temporary.c", banner("__attribute__((weak))", "# SMP "));
    sandbox.write(
        "final.c",
        banner("", "#7 SMP Tue Jan 7 2025")
            + "__attribute__((section(\".init.text\"))) void _start(void) {}
               __attribute__((section(\"__param\"))) int parameter = 1;",
    );
    sandbox.sh("cc -nostdlib -static temporary.c final.c -o vmlinux");
    let bytes = build(&sandbox, "vmlinux", false).bytes;
    let index = Index::parse(&bytes).unwrap();
    let version = index.main_object().kernel_version().unwrap().unwrap();
    assert_eq!(version.to_string(), "#7 SMP Tue Jan 7 2025");
}

#[test]
fn a_warning_has_a_kind_and_names_its_file() {
    let (sandbox, _) = app("");
    sandbox.sh("cc -g -gsplit-dwarf app.c -o app; rm *.dwo; strip -g app -o names");
    for (file, kind) in [("app", WarningKind::Incomplete), ("names", WarningKind::NoDebugInfo)] {
        let built = build(&sandbox, file, false);
        let typed: Vec<_> = built.warnings.iter().map(|it| (it.kind, it.message.contains(file))).collect();
        assert_eq!(typed, [(kind, true)]);
    }
}
