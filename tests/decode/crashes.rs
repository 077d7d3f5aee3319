//! Programs' crashes, whose frames name their own files.

use symidx_test_support::{Sandbox, json_lines};

const LIBRARY: &str = "volatile int v;\nint crash(int *p) {\n  return *p;\n}\nint enter(int *p) { MORE\n  crash(p);\n  return v; }";

/// A stripped library, with its index in the store, and two frames in it.
struct Crash {
    sandbox: Sandbox,
    id: String,
    path: String,
    fault: u64,
    returns_to: u64,
}

const BASE: u64 = 0x7f12_3456_0000;
const BOTH: &str = "foo.c:3 foo.c:6";

impl Crash {
    fn new() -> Self {
        let sandbox = Sandbox::default();
        sandbox
            .write("foo.c", LIBRARY)
            .sh("cc -g -shared -fPIC -DMORE= foo.c -o libfoo.so; symidx store add libfoo.so");
        let start_of = |line| {
            let found = json_lines(&sandbox.sh(&format!("symidx find --json libfoo.so foo.c:{line}")));
            symidx_test_support::address_of(&found[0])
        };
        let (fault, returns_to) = (start_of(3), start_of(7));
        sandbox.sh("strip libfoo.so");
        let path = sandbox.path("libfoo.so").display().to_string();
        Self { id: sandbox.build_id("libfoo.so"), sandbox, path, fault, returns_to }
    }

    /// `frame` gets each one's number, run-time address and offset.
    fn text(&self, frame: impl Fn(usize, u64, u64) -> String) -> String {
        [self.fault, self.returns_to]
            .iter()
            .enumerate()
            .map(|(n, &at)| frame(n, BASE + at, at) + "\n")
            .collect()
    }

    fn of_sanitizer(&self, tail: &str) -> String {
        self.text(|n, pc, at| {
            format!("    #{n} {:#x}  ({}+{:#x}){tail}", pc - n as u64, self.path, at - n as u64)
        })
    }

    fn of_systemd(&self) -> String {
        self.text(|n, pc, at| format!("#{n}  {pc:#018x} n/a (libfoo.so + {at:#x})"))
    }

    /// The lines that it gets, and the warnings.
    fn decode(&self, flags: &str, text: &str) -> (String, String) {
        let script =
            format!(r"symidx decode {flags} <log | grep -oE 'foo\.c:[0-9]+|ambiguous' | xargs || true");
        let (lines, warnings) = self.sandbox.write("log", text).sh_both(&script);
        (lines.trim().into(), warnings)
    }

    fn rebuild(&self) {
        self.sandbox.sh("cc -g -shared -fPIC '-DMORE=v++;' foo.c -o libfoo.so");
    }
}

#[test]
fn each_form_gets_the_fault_and_the_call_however_it_was_passed_on() {
    let crash = Crash::new();
    let Crash { id, path, .. } = &crash;
    let maps = format!("{BASE:x}-{:x} r-xp 00000000 fe:01 77   {path}\n", BASE + 0x2000);
    let forms = [
        crash.of_sanitizer(""),
        crash.of_sanitizer(&format!(" (BuildId: {id})")),
        crash.text(|n, _, at| {
            format!("  #{n} <null> <null> (libfoo.so+{:#x}) (BuildId: {id})", at - n as u64)
        }),
        crash.of_systemd(),
        format!("Module libfoo.so with build-id {id}\n{}", crash.of_systemd()),
        crash.text(|n, _, at| {
            format!(
                "  #{n:02} pc {:016x}  /data/app/base.apk!libfoo.so (offset 0x1000) (BuildId: {id})",
                at - n as u64
            )
        }),
        crash.text(|n, pc, _| format!("#{n}  {pc:#018x} in {} () from {path}", ["crash", "enter"][n])),
        crash.text(|n, pc, _| format!("#{n}  {pc:#018x} in ?? ()")) + &maps,
        crash.text(|n, pc, _| format!("#{n}  {pc:#018x}")) + &maps,
        crash.text(|n, pc, _| format!("{} @     {pc:#x} (unknown)", ["PC:", "   "][n])) + &maps,
    ];
    for text in forms {
        let prefixed =
            |prefix: &str| text.lines().map(|line| format!("{prefix}{line}\n")).collect::<String>();
        for passed_on in [
            text.clone(),
            text.replace('\n', "\r\n"),
            text.replace('\n', "\n[   1.5] eth0: link up\n"),
            text.replace('\n', "#012") + "\n",
            prefixed("> > "),
            prefixed("#12 3.456 "),
            prefixed("Jan 02 10:00:00 host app[7]: "),
            serde_json::json!({ "MESSAGE": text.trim_end() }).to_string(),
        ] {
            assert_eq!(crash.decode("", &passed_on), (BOTH.into(), String::new()), "{passed_on}");
        }
    }
}

#[test]
fn a_wrapped_or_cut_frame_gets_its_own_line_or_none() {
    let crash = Crash::new();
    let text = crash.of_sanitizer(&format!(" (BuildId: {})", crash.id));
    crash.rebuild();
    let (first, second) = text.trim_end().split_once('\n').unwrap();
    for at in (second.find("0x").unwrap() + 2..second.len()).step_by(3) {
        let (head, rest) = second.split_at(at);
        assert_eq!(crash.decode("", &format!("{first}\n{head}\n{rest}\n")).0, BOTH, "{head}");
        let cut = crash.decode("", &format!("{first}\n{head}\n")).0;
        assert!(BOTH.starts_with(&cut), "{head}: {cut}");
    }
}

#[test]
fn a_build_that_does_not_fit_yields_to_one_that_does() {
    let crash = Crash::new();
    crash.rebuild();
    assert_eq!(crash.decode("", &crash.of_sanitizer("")).0, BOTH);
    for flags in ["", "libfoo.so"] {
        crash.sandbox.sh("rm -rf store");
        let (lines, warning) = crash.decode(flags, &crash.of_sanitizer(""));
        assert!(lines.is_empty() && warning.contains("the build that ran"), "{lines}{warning}");
    }
}

#[test]
fn several_builds_that_fit_are_ambiguous() {
    let crash = Crash::new();
    crash.rebuild();
    crash.sandbox.sh("symidx store add libfoo.so; rm libfoo.so");
    let (lines, warning) = crash.decode("", &crash.of_systemd());
    assert!(lines.contains("ambiguous") && warning.contains("2 builds fit"), "{lines}{warning}");
}

#[test]
fn a_bare_address_needs_its_load_address() {
    let crash = Crash::new();
    let text = crash.text(|n, pc, _| format!("#{n}  {pc:#018x} in ?? () from /opt/libfoo.so"));
    let (lines, warning) = crash.decode("", &text);
    assert!(lines.is_empty() && warning.contains("--maps"), "{lines}{warning}");
    crash.sandbox.write(
        "maps",
        format!("\u{feff}{BASE:x}-{:x}\tr-xp  00000000 fe:01 77   /opt/libfoo.so\r\n", BASE + 0x2000),
    );
    crash
        .sandbox
        .sh("mkdir -p root/opt; cc -g -shared -fPIC -DMORE= foo.c -o root/opt/libfoo.so; rm -r store");
    assert_eq!(crash.decode("--maps maps --root root", &text).0, BOTH);
    assert!(crash.sandbox.fails("symidx decode --maps foo.c </dev/null").contains("foo.c"));
}

#[test]
fn the_kernel_s_line_must_have_the_size_of_the_code() {
    let crash = Crash::new();
    let (pc, start) = (BASE + crash.fault, (BASE + crash.fault) & !0xfff);
    for offset in [String::new(), format!("{:x},", crash.fault)] {
        for (size, expected) in [(0x1000, "foo.c:3"), (0x3000, "")] {
            let place = format!("in libfoo.so[{offset}{start:x}+{size:x}]");
            for line in [
                format!(
                    "[ 2.5] app[7]: segfault at 0 ip {pc:016x} sp 00007ffdc3f0d7b0 error 4 {place} likely on CPU 1"
                ),
                format!(
                    "[ 2.5] traps: app[7] general protection fault ip:{pc:x} sp:7ffdc3f0d7b0 error:0 {place}"
                ),
            ] {
                assert_eq!(crash.decode("", &line).0, expected, "{line}");
            }
        }
    }
}

#[test]
fn a_process_s_numbered_frames_are_return_addresses_and_its_other_files_are_left_alone() {
    let sandbox = Sandbox::default();
    let source = "#include <stdio.h>\n#include <unistd.h>\nvoid show(void) { printf(\"#0  %#018lx\\n#1  %#018lx main\\n\", (long)show, (long)__builtin_return_address(0)); fflush(stdout); }\nint main(void) {\nshow();\npause(); }";
    sandbox.write("app.c", source).write("unused.c", "int unused;");
    let (decoded, warning) = sandbox.sh_both(
        r#"cc -shared -s unused.c -o libunused.so; cc -g app.c -Wl,--no-as-needed $PWD/libunused.so -o app
           exec 3< <(exec ./app); trap "kill $!" EXIT; head -2 <&3 | symidx decode pid:$!"#,
    );
    assert!(decoded.ends_with("app.c:5)\n") && warning.is_empty(), "{decoded}{warning}");
}

#[test]
fn a_call_must_be_able_to_lead_to_the_frame_before_it() {
    let sandbox = Sandbox::default();
    let source = "#include <execinfo.h>\n#include <signal.h>\n#include <unistd.h>\nvoid fault(int *);\n\
        void handle(int n) { void *b[9]; backtrace_symbols_fd(b, backtrace(b, 9), 1); _exit(0); }\n\
        int main(void) { signal(SIGSEGV, handle); fault(0); }\nMORE\nvoid fault(int *p) { *p = 1; }";
    sandbox
        .write("app.c", source)
        .sh("mkdir 'my (1)'; cc -g -DMORE= app.c -o 'my (1)/app'; './my (1)/app' >log");
    assert!(sandbox.sh("symidx decode <log").contains("app.c:8"));
    sandbox.sh("cc -g '-DMORE=int other(int n) { return n * n + n / 3; }' app.c -o 'my (1)/app'");
    let (decoded, warning) = sandbox.sh_both("symidx decode <log");
    assert!(!decoded.contains("app.c") && warning.contains("the build that ran"), "{decoded}{warning}");
}
