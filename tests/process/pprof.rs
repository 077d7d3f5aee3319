//! `symidx pprof`.

use crate::protobuf::{FUNCTION, LOCATION, MAPPING, Message, STRING, Value};
use crate::subject::{Site, Subject, library, program};
use symidx_test_support::{Sandbox, hex};

/// A site in `one.so`, and the library's mapping, from a process that is gone.
fn record(sandbox: &Sandbox) -> (Site, [u64; 3]) {
    program(sandbox, "alpha", "");
    library(sandbox, "one", "");
    let mut subject = Subject::start(sandbox, "exec ./alpha");
    let site = subject.site("open ./one.so");
    (site, subject.range_of(site.address))
}

/// The completed profile, and the warnings.
fn complete(sandbox: &Sandbox, profile: &Message, flags: &str) -> (Message, String) {
    sandbox.write("in.pb", profile.encode());
    let (_, warnings) =
        sandbox.sh_both(&format!("symidx pprof in.pb -o out.gz {flags}; gzip -d <out.gz >out.pb"));
    (Message::decode(&sandbox.read("out.pb")), warnings)
}

#[test]
fn it_adds_lines_and_changes_nothing_else() {
    let sandbox = Sandbox::default();
    let (site, [start, limit, offset]) = record(&sandbox);
    let extend = |message: Message| {
        message
            .with(90, Value::Number(u64::MAX))
            .with(91, Value::Fixed(vec![1; 4]))
            .with(5000, Value::Bytes(vec![0xff]))
    };
    let mut profile =
        extend(Message::profile()).with(9, Value::Number(1 << 62)).with(92, Value::Fixed(vec![2; 8]));
    let [path, old] = ["one.so", "named by hand"].map(|text| profile.string(text));
    profile.add(MAPPING, extend(Message::of(&[70, start, limit, offset, path, 0, 0])));
    profile.add(FUNCTION, extend(Message::of(&[1, old])));
    profile.add(FUNCTION, Message::of(&[u64::MAX, old, old]));
    profile.add(LOCATION, extend(Message::of(&[1, 70, site.address - 1])));
    profile.add(
        LOCATION,
        Message::of(&[2, 70, site.address - 1]).with(4, Value::Bytes(Message::of(&[1]).encode())),
    );
    profile.location(70, site.address - 2);
    profile.location(70, limit + 1);
    profile.location(0, 0x1234);
    profile.sample(&[1, 2, 3, 4, 5]);

    let (completed, warnings) = complete(&sandbox, &profile, "");
    assert_eq!(completed.chains(), [&site.chain("one"), "named by hand", &site.chain("one"), "", ""]);
    assert!(warnings.contains("one.so: 1 location left without a name: unmapped"), "{warnings}");
    assert!((7..=10).all(|flag| completed.messages(MAPPING)[0].number(flag) == 1));
    assert!(completed.messages(LOCATION)[0].messages(4).iter().all(|line| line.number(3) > 0));
    assert_eq!(completed.all(FUNCTION).count(), 4);

    let (kept, added) = completed.0.split_at(profile.0.len());
    assert!(added.iter().all(|(field, _)| [FUNCTION, STRING].contains(field)));
    for (before, after) in profile.0.iter().zip(kept).filter(|(before, after)| before != after) {
        let ((field, Value::Bytes(before)), (_, Value::Bytes(after))) = (before, after) else {
            panic!("{after:?}")
        };
        let allowed = if *field == MAPPING { 7..=10 } else { 4..=4 };
        let more = Message::decode(after.strip_prefix(&before[..]).unwrap());
        assert!(
            [MAPPING, LOCATION].contains(field) && more.0.iter().all(|(field, _)| allowed.contains(field))
        );
    }

    // Compressed, in place, and with nothing left to do.
    sandbox.sh("cp out.gz again.gz; symidx pprof again.gz -o again.gz; cmp out.gz again.gz");
}

#[test]
fn a_line_in_a_nameless_function_counts_as_none() {
    let sandbox = Sandbox::default();
    let (site, range) = record(&sandbox);
    let mut profile = Message::profile();
    let mapping = profile.mapping(range, "one.so", "");
    profile.add(FUNCTION, Message::of(&[1]));
    for (id, address) in [(1, site.address - 1), (2, range[1])] {
        let line = Value::Bytes(Message::of(&[1]).encode());
        profile.add(LOCATION, Message::of(&[id, mapping, address]).with(4, line).with(90, Value::Number(7)));
    }
    let (completed, _) = complete(&sandbox, &profile, "");
    assert_eq!(completed.chains(), [&site.chain("one"), ""]);
    assert_eq!(completed.messages(LOCATION)[0].number(90), 7);
    assert_eq!(completed.messages(LOCATION)[1], profile.messages(LOCATION)[1]);
}

#[test]
fn the_build_id_decides_which_file_is_believed() {
    let sandbox = Sandbox::default();
    let (site, range) = record(&sandbox);
    library(&sandbox, "two", "");
    let id = sandbox.build_id("one.so");
    let mut profile = Message::profile();
    for (path, id) in
        [("two.so", &*id), ("/gone/\x1b.so", &id), ("/gone.so", ""), ("/dev/zero", ""), ("in.pb", "")]
    {
        let mapping = profile.mapping(range, path, id);
        profile.location(mapping, site.address - 1);
    }
    let (completed, warnings) = complete(&sandbox, &profile, "");
    assert_eq!(completed, profile);
    assert!(warnings.contains("of another build") && !warnings.contains('\x1b'), "{warnings}");
    assert_eq!(warnings.lines().count(), 5, "{warnings}");

    sandbox.sh("symidx store add one.so; rm one.so");
    let found = &*site.chain("one");
    assert_eq!(complete(&sandbox, &profile, "").0.chains(), [found, found, "", "", ""]);
}

#[test]
fn padded_ids_link_addresses_and_mangled_names() {
    let sandbox = Sandbox::default();
    library(&sandbox, "_ZN2ns4workEv", "-Wl,--build-id=md5 -o work.so");
    let mut profile = Message::profile();
    let mapping = profile.mapping([0, 0, 0], "work.so", &(sandbox.build_id("work.so") + "00000000"));
    profile.location(mapping, sandbox.nm("work.so", "_ZN2ns4workEv"));
    for (flags, name) in [("", "ns::work()"), ("--no-demangle", "_ZN2ns4workEv")] {
        let (completed, _) = complete(&sandbox, &profile, flags);
        let function = completed.messages(FUNCTION).pop().unwrap();
        assert_eq!([2, 3].map(|field| completed.text(function.number(field))), [name, "_ZN2ns4workEv"]);
        assert_eq!(
            function.number(5).to_string(),
            sandbox.sh("grep -n 'void NAME' probe.c | cut -d: -f1").trim()
        );
    }
}

#[test]
fn return_addresses_are_those_of_callers() {
    let sandbox = Sandbox::default();
    library(&sandbox, "one", "");
    let mut profile = Message::profile();
    let mapping = profile.mapping([0, 0, 0], "one.so", "");
    let locations = [(); 2].map(|()| profile.location(mapping, sandbox.nm("one.so", "one")));
    profile.sample(&locations);
    for (flags, expected) in [("", [true, true]), ("--return-address", [true, false])] {
        let chains = complete(&sandbox, &profile, flags).0.chains();
        assert!(chains.iter().map(|chain| chain.contains("one ")).eq(expected), "{chains:?}");
    }
}

#[test]
fn kernel_mappings_are_placed_by_the_profile_or_a_layout() {
    const STEXT: u64 = 0xffff_ffff_9a00_0000;
    const BASE: u64 = 0xffff_ffff_c010_0000;
    let sandbox = Sandbox::default();
    sandbox.write("k.c", "void _stext(void) {}\nint work(int n) { return n * 3; }\n");
    sandbox.write("m.c", "\n\nint extra(int n) { return n + 1; }\n");
    sandbox.sh("cc -g -O0 -static -nostdlib -Wl,--build-id,-e,work,-Ttext=0x1000000 k.c -o vmlinux
                cc -g -O0 -r -nostdlib -Wl,--build-id m.c -o my-module.ko
                symidx store add vmlinux my-module.ko");
    let (id, work) = (sandbox.build_id("vmlinux"), sandbox.nm("vmlinux", "work") - 0x100_0000 + STEXT);
    let profile_with = |range: [u64; 3], name: &str| {
        let mut profile = Message::profile();
        let image = profile.mapping(range, name, &id);
        let module = profile.mapping(
            [BASE, BASE + 4096, 0],
            "/lib/my-module.ko.xz",
            &sandbox.build_id("my-module.ko"),
        );
        for (mapping, address) in [(image, work), (module, BASE), (0, work)] {
            profile.location(mapping, address);
        }
        profile
    };
    let expected = ["work k.c:2", "extra m.c:3", "work k.c:2"];
    for (range, name) in [
        ([STEXT - 4096, u64::MAX, STEXT], "[kernel.kallsyms]_stext"),
        ([STEXT, STEXT + 4096, 0], "[kernel.kallsyms]_stext"),
        ([STEXT, STEXT + 4096, 0], "/boot/vmlinux"),
    ] {
        let (completed, warnings) = complete(&sandbox, &profile_with(range, name), "");
        assert_eq!((completed.chains(), &*warnings), (expected.map(String::from).into(), ""));
    }

    let unplaced = profile_with([0, u64::MAX, 0], "[kernel.kallsyms]");
    let (completed, warnings) = complete(&sandbox, &unplaced, "");
    assert!(completed == unplaced && warnings.contains("--layout"), "{warnings}");
    assert_eq!(complete(&sandbox, &unplaced, &format!("--layout _stext={STEXT:x}")).0.chains(), expected);
}

#[test]
fn a_bad_profile_is_an_error_and_leaves_the_output_alone() {
    let sandbox = Sandbox::default();
    let broken = |field: u64, message: Message| {
        Message::profile().with(field, Value::Bytes(message.encode())).encode()
    };
    let sound = Message::profile().encode();
    let dangling = Message::of(&[1]).with(4, Value::Bytes(Message::of(&[7]).encode()));
    sandbox.write("sound", &sound).write("out", "precious");
    for (bytes, cause) in [
        (Vec::new(), "string table"),
        ([0u64, 3, 0, 10_000, 0].map(u64::to_le_bytes).concat(), "pprof -proto"),
        ([0u32, 3, 0, 10_000, 0].map(u32::to_be_bytes).concat(), "pprof -proto"),
        (b"heap profile: 1: 8 [1: 8] @ heapprofile\n".to_vec(), "pprof -proto"),
        (b"not a profile".to_vec(), "not protobuf"),
        (sound[..sound.len() - 1].to_vec(), "cut short"),
        (vec![0x32, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1], "cut short"),
        (sandbox.run("gzip <sound | head -c -5").stdout, "cannot decompress"),
        (broken(MAPPING, Message::of(&[1, 0, 0, 0, 3])), "no string 3"),
        (broken(LOCATION, Message::of(&[1, 9])), "mapping 9"),
        (broken(LOCATION, dangling), "function 7"),
        (Message::profile().with(LOCATION, Value::Number(1)).encode(), "wrong type"),
    ] {
        let error = sandbox.write("bad", bytes).fails("symidx pprof bad -o out");
        assert!(error.contains("bad: not a pprof profile") && error.contains(cause), "{error}");
    }
    assert!(sandbox.fails("symidx pprof absent -o out").contains("absent"));
    assert!(sandbox.fails("symidx pprof sound -o no/folder").contains("no/folder"));
    assert_eq!(sandbox.run("symidx pprof sound").status.code(), Some(2));
    assert_eq!(sandbox.read("out"), b"precious");
}

#[test]
fn a_file_without_a_build_id_must_be_older_than_the_profile() {
    let sandbox = Sandbox::default();
    library(&sandbox, "one", "");
    let mut profile = Message::profile();
    let mapping = profile.mapping([0, 0, 0], "one.so", "");
    profile.location(mapping, sandbox.nm("one.so", "one"));
    assert!(complete(&sandbox, &profile, "").0.chains()[0].starts_with("one "));
    // Without a time of its own, a profile is as old as its file.
    sandbox.sh("touch -d 2017-03-20 in.pb; symidx pprof in.pb -o out.gz; gzip -d <out.gz | cmp - in.pb");
    let old = profile.with(9, Value::Number(1_490_000_000_000_000_000));
    assert_eq!(complete(&sandbox, &old, "").0.chains(), [""]);
}

#[test]
fn a_mapping_may_leave_out_its_offset() {
    let sandbox = Sandbox::default();
    let functions: String = (0..400).map(|n| format!("void f{n}(void) {{ v += {n}; }}\n")).collect();
    sandbox.write("a.c", format!("volatile int v;\n{functions}int main(void) {{}}"));
    for (flags, load) in [("-no-pie", 0), ("-fPIE -pie", 0x5555_0000_0000)] {
        let code = sandbox.sh(&format!(
            "cc -g {flags} a.c -o app; readelf -lW app | awk '/LOAD.* R E/ {{ print $3, $6 }}'"
        ));
        let [start, size] = [0, 1].map(|column| hex(code.split(' ').nth(column).unwrap()));
        let range = [load + start / 4096 * 4096, load + (start + size).next_multiple_of(4096), 0];
        let mut profile = Message::profile();
        let mapping = profile.mapping(range, "app", "");
        profile.location(mapping, load + sandbox.nm("app", "f390") + 4);
        assert_eq!(complete(&sandbox, &profile, "").0.chains(), ["f390 a.c:392"], "{flags}");
    }
}

#[test]
fn an_address_that_is_sampled_and_returned_to_gets_both_its_lines() {
    let sandbox = Sandbox::default();
    sandbox.write(
        "a.c",
        "void leaf(void) {}\nint main(void) {\nleaf();\n__asm__(\".globl after; after: nop\");\n}",
    );
    sandbox.sh("cc -g a.c -o app");
    let mut profile = Message::profile();
    let mapping = profile.mapping([0, 0, 0], "app", "");
    let [leaf, after] = ["leaf", "after"].map(|name| profile.location(mapping, sandbox.nm("app", name)));
    profile.sample(&[leaf, after]);
    let chains = |profile: &Message, flags| complete(&sandbox, profile, flags).0.chains();
    assert_eq!(chains(&profile, ""), ["leaf a.c:1", "main a.c:3"]);
    assert_eq!(chains(&profile, "--exact-addresses"), ["leaf a.c:1", "main a.c:4"]);

    profile.sample(&[after]);
    let (completed, _) = complete(&sandbox, &profile, "");
    assert_eq!(completed.chains(), ["leaf a.c:1", "main a.c:4", "main a.c:3"]);
    let copy = completed.messages(LOCATION)[2].number(1) as u8;
    let samples = completed.messages(2);
    assert_eq!(samples[0].all(1).collect::<Vec<_>>(), [[leaf as u8, copy]]);
    assert_eq!(samples[1], profile.messages(2)[1]);
}

#[test]
fn a_path_that_has_led_elsewhere_since_names_nothing() {
    for change in ["ln -sfn next current", "mv first old; mv next first", "touch first/one.so"] {
        let sandbox = Sandbox::default();
        let (site, range) = record(&sandbox);
        sandbox.sh("mkdir first next; cp one.so first; cp one.so next; ln -s first current; sleep 0.02");
        let mut profile = Message::profile();
        let mapping = profile.mapping(range, "current/one.so", "");
        profile.location(mapping, site.address - 1);
        assert_eq!(complete(&sandbox, &profile, "").0.chains(), [site.chain("one")]);
        // Nor does completing it make it any younger.
        for before in [change, "true"] {
            let (_, warning) =
                sandbox.sh_both(&format!("sleep 0.02; {before}; sleep 0.02; symidx pprof in.pb -o in.pb"));
            assert!(warning.contains("has changed since"), "{change}: {warning}");
        }
    }
}

#[test]
fn a_root_has_the_code_that_shows_whether_an_address_follows_a_call() {
    let sandbox = Sandbox::default();
    sandbox.write("a.c", "void leaf(void) {}\nvoid other(void) {}\nint main(void) {}");
    sandbox.sh("mkdir -p root/vmlinux; cc -g -Wl,--build-id a.c -o root/vmlinux/app");
    let mut profile = Message::profile();
    let mapping = profile.mapping([0, 0, 0], "/vmlinux/app", &sandbox.build_id("root/vmlinux/app"));
    let stack = ["leaf", "other"].map(|name| profile.location(mapping, sandbox.nm("root/vmlinux/app", name)));
    profile.sample(&stack);
    sandbox.write("in.pb", profile.encode());
    let folded = sandbox.sh("symidx profile in.pb --root root");
    assert!(folded.contains("other;leaf "), "{folded}");
    // The folder's name does not make it a kernel.
    let table = sandbox.sh("symidx profile in.pb --root root --format top");
    assert!(table.contains(" app ") && !table.contains("kernel"), "{table}");
}

#[test]
fn a_build_id_is_read_without_indexing() {
    let sandbox = Sandbox::default();
    sandbox.write("a.c", "int main(void) {}").sh("cc -Wl,--build-id=0x0123456789abcdef a.c -o app");
    let symbolizer = symidx_symbolizer::Symbolizer::new(Default::default());
    let ids = ["app", "a.c"].map(|name| symbolizer.build_id_of(&sandbox.path(name)).map(|id| id.to_string()));
    assert_eq!(ids, [Some("0123456789abcdef".into()), None]);
}
