//! Frames that tail calls hide, and sites for probes.

use symidx_symbolizer::{Addresses, Indexed, Query, Space};
use symidx_test_support::{Sandbox, Value, chain, hex, json_lines};

const SOURCE: &str = include_str!("calls.c");

fn at(mark: &str) -> usize {
    SOURCE.lines().position(|line| line.contains(&format!("/* {mark} */"))).unwrap() + 1
}

fn set_up() -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.write("app.c", SOURCE).sh("cc -g -O2 -no-pie -Wl,--build-id app.c -o app");
    sandbox
}

/// What the program's first two frames return to.
fn returns(sandbox: &Sandbox) -> Vec<u64> {
    sandbox
        .sh("./app c")
        .lines()
        .take(2)
        .map(|line| hex(line.rsplit('[').next().unwrap().trim_end_matches(']')))
        .collect()
}

#[test]
fn decode_adds_the_frames_of_the_only_chain() {
    let sandbox = set_up();
    let hidden = |word: &str| {
        let lines = json_lines(&sandbox.sh(&format!("./app {word} | symidx decode --json")));
        let tail_calls = lines[1]["sites"][0]["tail_calls"].as_array().cloned().unwrap_or_default();
        Vec::from_iter(tail_calls.iter().flat_map(chain))
    };
    assert_eq!(hidden("c"), [""; 0]);
    sandbox.sh("symidx store add --calls app");
    let expected = [("pass_on", "inlined jump"), ("second", "second"), ("first", "first")];
    assert_eq!(hidden("c"), expected.map(|(name, mark)| format!("{name} app.c:{}", at(mark))));
    assert_eq!([hidden("either"), hidden("pointer")], [[""; 0]; 2]);
    assert_eq!(sandbox.sh("./app c | symidx decode").matches("; then a tail call in ").count(), 2);
}

#[test]
fn a_profile_and_a_stream_of_samples_have_them() {
    let sandbox = set_up();
    let frames = returns(&sandbox)
        .iter()
        .map(|it| format!("\t{it:16x} [unknown] ({})\n", sandbox.path("app").display()))
        .collect::<String>();
    sandbox
        .write("script", format!("app 7 1.000000: 1 cycles:\n{frames}\n"))
        .sh("symidx store add --calls app");
    let folded = sandbox.sh("symidx profile script --format folded --no-inline");
    assert_eq!(folded, "app;main;first [tail call];second [tail call];leaf 1\n");
    assert_eq!(sandbox.sh("symidx decode app <script").matches("; then a tail call in ").count(), 2);
}

#[test]
fn a_batch_keeps_one_answer_for_each_address() {
    let sandbox = set_up();
    sandbox.sh("symidx build --calls app -o app.symidx");
    let (space, addresses) =
        (Space::from(Indexed::open(sandbox.path("app.symidx")).unwrap()), returns(&sandbox));
    let stack = space.lookup_batch(&addresses, Addresses::Stack);
    let hidden = stack.tail_calls(0);
    assert_eq!(
        Vec::from_iter(hidden.iter().map(|it| it.symbol.unwrap().name.to_string())),
        ["second", "first"]
    );
    assert!(stack.len() == 2 && hidden.iter().all(|it| it.address == it.link_address.unwrap().0));
    assert!(
        space
            .lookup_batch(&addresses, Addresses::All(symidx_symbolizer::AddressKind::Return))
            .tail_calls(0)
            .is_empty()
    );

    let (mut queries, mut counts) = (Vec::from_iter(addresses.into_iter().map(Query::from)), Vec::new());
    space.read_as_stack(&mut queries);
    let count = |_, found: &symidx_symbolizer::Found<'_>, _: &[_]| {
        counts.push(found.tail_calls.len());
        Ok::<_, symidx_symbolizer::Error>(())
    };
    space.lookup_each(&queries, count).unwrap();
    assert_eq!(counts, [2, 0]);
}

#[test]
fn a_probe_has_one_site_for_each_call() {
    let sandbox = set_up();
    let sites =
        |arguments: &str| json_lines(&sandbox.sh(&format!("symidx find {arguments} --probe uprobe --json")));
    let symbols =
        |sites: &[Value]| Vec::from_iter(sites.iter().map(|it| it["symbol"].as_str().unwrap().to_owned()));
    let inlined = sites("app pass_on --inlined");
    assert_eq!(symbols(&inlined), ["main", "second"]);
    assert_eq!(symbols(&sites(&format!("app app.c:{}", at("counted")))), ["main", "second"]);
    let line = |it: &Value| {
        format!(
            "p:symidx/pass_on {}:{}\n",
            sandbox.path("app").display(),
            it["file_offset"].as_str().unwrap()
        )
    };
    assert_eq!(
        sandbox.sh("symidx find app pass_on --inlined --probe uprobe"),
        inlined.iter().map(line).collect::<String>()
    );
    let entry = format!("uprobe:{}:{:#x}\n", sandbox.path("app").display(), sandbox.nm("app", "first"));
    assert_eq!(sandbox.sh("symidx find app first --probe bpftrace"), entry);
    assert!(sandbox.sh_both("symidx find app pass_on --probe uprobe").1.contains("is always inlined"));
    assert!(sandbox.fails("symidx find app first --probe kprobe").contains("use --probe uprobe"));

    sandbox.sh("symidx build app -o plain.symidx; symidx build app --calls -o calls.symidx; rm app");
    assert_eq!(sites("calls.symidx pass_on --inlined"), inlined);
    assert!(sandbox.fails("symidx find plain.symidx pass_on --inlined --probe uprobe").contains("--calls"));
}

#[test]
fn calls_on_demand_are_read_once_and_leave_an_added_index_alone() {
    let sandbox = set_up();
    let find = "symidx find app pass_on --inlined --probe uprobe; find store -type f -name '*.symidx' -printf '%i\\n'";
    let before =
        sandbox.sh(r#"symidx store add app --strip-prefix "$PWD" >/dev/null; symidx lookup app first"#);
    let found = sandbox.sh(find);
    assert_eq!((found.matches("p:symidx/").count(), sandbox.sh(find)), (2, found));
    assert!(before.contains(" at app.c:") && sandbox.sh("symidx lookup app first") == before, "{before}");
}

#[test]
fn a_site_that_calls_do_not_pass_just_once_is_left_out() {
    let sandbox = Sandbox::default();
    sandbox.write(
        "odd.c",
        r#"volatile int sink;
        static void picked(void) { sink++; }
        static void (*pick(void))(void) { return picked; }
        void indirect(void) __attribute__((ifunc("pick")));
        void _ZN1SD1Ev(void) { sink--; }
        void _ZN1SD0Ev(void) { _ZN1SD1Ev(); sink = 0; }"#,
    );
    sandbox.sh("cc -g -shared -fPIC odd.c -o odd.so");
    assert!(sandbox.fails("symidx find odd.so indirect --probe uprobe").contains("an indirect function"));
    let site = format!(":{:#x}\n", sandbox.nm("odd.so", "_ZN1SD1Ev"));
    let sites = sandbox.sh("symidx find odd.so 'S::~S' --probe bpftrace");
    assert!(sites.ends_with(&site) && sites.lines().count() == 1, "{sites}");
}
