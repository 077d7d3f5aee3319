//! The quick ways to ask give what the plain ones do.

use crate::PROGRAM;
use symidx_symbolizer::report::{Printer, Report, to_json};
use symidx_symbolizer::{AddressKind, Addresses, Error, Indexed, Query, Space, Spelling};
use symidx_test_support::{Sandbox, address_of};

/// Functions that the C compiler gives C++'s names, and names and paths that need escaping.
const NAMED: &str = r#"
#define NAMED(name, label) int name(int x) __asm__(label); int name(int x) { return x * __LINE__ + sink; }
NAMED(plain, "_ZN2ns1fEPc")
NAMED(constant, "_ZN2ns1fEPKc")
NAMED(more, "_ZN2ns1fEPci")
NAMED(alone, "_ZNK2ns3Box4sizeEv")
NAMED(literal, "_Zli2_xPKc")
NAMED(accented, "gr\303\266\303\237e")
#line 123456 "back\\slash \"quoted\".c"
NAMED(quoted, "quoted")
#line 7 "bell\a\n\377.c"
NAMED(control, "control")
"#;

fn indexed() -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox
        .write("app.c", [PROGRAM, NAMED].concat())
        .sh("cc -O2 -g -Wl,--build-id app.c -o app; symidx build app");
    sandbox
}

#[test]
fn a_batch_is_printed_as_its_single_reports_are() {
    let sandbox = indexed();
    let space = Space::from(Indexed::open(sandbox.path("app.symidx")).unwrap());
    let addresses: Vec<u64> = (0..sandbox.nm("app", "_end") + 8).collect();
    let mut texts: Vec<_> = addresses.iter().map(|address| format!("{address:x}")).collect();
    texts.extend(["outer+0x1", "ns::f", "ns::Box::size", "absent", "", "quoted\t[app]"].map(String::from));
    let queries: Vec<_> = texts.iter().map(|text| Query::from(text.as_str())).collect();
    for (spelling, is_json) in
        [Spelling::Mangled, Spelling::Demangled].into_iter().flat_map(|it| [(it, false), (it, true)])
    {
        let mut printer = if is_json { Printer::json(spelling) } else { Printer::text(spelling) };
        let mut count = 0;
        let outcome = space.lookup_each::<Error>(&queries, |position, found, frames| {
            let (text, mut printed) = (&texts[position], Vec::new());
            printer.print(text, found, frames, &mut printed)?;
            let report = Report::new(text, &space.lookup(text.as_str())?, spelling)?;
            let expected = if is_json { to_json(&report).unwrap() } else { report.to_string() };
            assert_eq!(String::from_utf8(printed).unwrap(), expected + "\n");
            count += usize::from(position == count);
            Ok(())
        });
        assert!(outcome.is_ok() && count == texts.len());
    }

    let stack = space.lookup_batch(&addresses, Addresses::All(AddressKind::Return));
    let mut singly = stack.iter();
    stack.for_each(|answer, frames| {
        let single = singly.next().unwrap();
        assert_eq!(
            (answer.symbol, answer.offset, answer.reason),
            (single.symbol, single.offset, single.reason)
        );
        assert_eq!(frames.map(<[_]>::to_vec), single.frames().collect());
    });
    assert!(singly.next().is_none());
}

#[test]
fn a_demangled_name_means_the_same_however_many_came_before() {
    let sandbox = indexed();
    let names = [
        "ns::f(char*)",
        "ns::f(char const*)",
        "ns::Box::size",
        "ns::Box::size() const",
        "ns::B*",
        "ns::f",
        "ns::g",
    ];
    let together = sandbox.lookup("app.symidx --name", &[names, names].concat());
    for (position, name) in names.iter().enumerate() {
        let alone = sandbox.ask("app.symidx --name", name);
        assert_eq!([&together[position], &together[position + names.len()]], [&alone; 2]);
    }
    // As a glob, the first would also match the other two overloads.
    let symbols =
        ["_ZN2ns1fEPc", "_ZN2ns1fEPKc", "_ZNK2ns3Box4sizeEv", "_ZNK2ns3Box4sizeEv", "_ZNK2ns3Box4sizeEv"];
    together
        .iter()
        .zip(symbols)
        .for_each(|(answer, symbol)| assert_eq!(address_of(answer), sandbox.nm("app", symbol)));
    assert_eq!(together[5]["candidates"].as_array().unwrap().len(), 3);
    assert_eq!(together[6]["reason"], "unknown_address");
}

#[test]
fn many_names_are_answered_as_a_few_are() {
    let sandbox = Sandbox::default();
    let function = |number: usize| format!("static int f{number}(int x) {{ return x + {number}; }}\n");
    let source = String::from_iter((0..3000).map(function));
    sandbox.write(
        "a.c",
        format!("{source}int lto(void) __asm__(\"lto.llvm.7\"); int lto(void) {{ return 1; }}"),
    );
    sandbox.write("b.c", function(2999));
    sandbox.sh(
        "cc -g -shared -nostdlib a.c b.c -o l.so; symidx store add l.so
         { for offset in 0 1 4 7; do seq -f \"f%g+$offset\" 0 2999; done; echo -e 'lto+1\\nf1.llvm.2+1\\nf3000+1'; } >names
         sed 's/^/    /' names >trace; split -l 2000 names names.; split -l 2000 trace trace.",
    );
    // Names are hashed after 2048 searches, and decode words its notes on another thread after 8192 new sites.
    for (command, input) in
        [("lookup l.so --json", "names"), ("decode l.so", "trace"), ("decode l.so --json", "trace")]
    {
        let unnumbered = "sed -E 's/^\\{\"line\":[0-9]+//'";
        let whole = sandbox.sh(&format!("symidx {command} <{input} | {unnumbered}"));
        let parts =
            sandbox.sh(&format!("for part in {input}.*; do symidx {command} <$part; done | {unnumbered}"));
        assert!(whole == parts, "{command}: {:?}", whole.lines().zip(parts.lines()).find(|(a, b)| a != b));
        assert!(whole.matches("a.c").count() >= 11_996, "{command}");
    }
}
