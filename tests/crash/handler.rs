use std::os::unix::process::ExitStatusExt;
use std::sync::LazyLock;
use symidx_test_support::{Sandbox, cargo};

const SOURCE: &str = include_str!("subject.c");
const PLUGIN: &str = "void plugin(void) {\n *(volatile int *)8 = 1; }\n";
const FAULT: [&str; 5] = ["store", "fault", "compare", "through_libc", "main"];

/// The folder that has both libraries.
fn libraries() -> &'static str {
    static FOLDER: LazyLock<String> = LazyLock::new(|| {
        cargo::build("crash", "--lib");
        Sandbox::default().sh(r#"dirname "$(command -v symidx)""#).trim().into()
    });
    &FOLDER
}

fn set_up(flags: &str) -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.write("subject.c", SOURCE).write("plugin.c", PLUGIN).sh(&format!(
        "cc -g -O2 -pthread -Wl,--build-id subject.c {flags} -o whole; symidx embed whole --strip -o app
         cc -g -O2 -shared -fPIC -Wl,--build-id plugin.c -o plugin.so; symidx embed plugin.so --strip"
    ));
    sandbox
}

/// The signal or the status that ended it, and what it wrote.
fn run(sandbox: &Sandbox, command: &str) -> (i32, String) {
    let output = sandbox.run(&format!(
        "ulimit -c 0 -n 256; exec 2>&1; PRELOAD={}/libsymidx_crash.so; {command}",
        libraries()
    ));
    (output.status.signal().or(output.status.code()).unwrap(), String::from_utf8(output.stdout).unwrap())
}

fn preloaded(sandbox: &Sandbox, words: &str) -> (i32, String) {
    run(sandbox, &format!("LD_PRELOAD=$PRELOAD exec ./app {words}"))
}

/// The comments on the lines of the subject that `report` names, in order.
fn marks(report: &str) -> Vec<&'static str> {
    let numbers = report
        .split("subject.c:")
        .skip(1)
        .map(|rest| rest.split(|c: char| !c.is_ascii_digit()).next().unwrap());
    let lines = numbers.map(|number| SOURCE.lines().nth(number.parse::<usize>().unwrap() - 1).unwrap());
    lines.filter_map(|line| line.split_once("/* ")?.1.strip_suffix(" */")).collect()
}

#[track_caller]
fn assert_report((status, report): &(i32, String), signal: i32, expected: &[&str]) {
    assert_eq!(
        (*status, marks(report), report.matches("symidx-crash: SIG").count()),
        (signal, expected.to_vec(), 1),
        "{report}"
    );
    assert!(!report.contains("ends early") && !report.contains("missing"), "{report}");
}

#[test]
fn each_way_to_crash_gives_its_frames_and_its_signal() {
    let sandbox = set_up("");
    let crashed = preloaded(&sandbox, "forbid");
    assert_report(&crashed, libc::SIGSEGV, &FAULT);
    assert!(crashed.1.starts_with("symidx-crash: SIGSEGV at address 0x0 in thread "), "{}", crashed.1);
    assert!(crashed.1.contains(" in store (inlined) /"), "{}", crashed.1);
    assert_report(&preloaded(&sandbox, "forbid abort"), libc::SIGABRT, &FAULT[2..]);
    assert_report(&preloaded(&sandbox, "forbid null"), libc::SIGSEGV, &FAULT[2..]);
    assert_report(&preloaded(&sandbox, "forbid trap"), libc::SIGTRAP, &[]);
    assert_eq!(
        run(&sandbox, "ALSO=' syscall ' LD_PRELOAD=$PRELOAD exec ./app forbid"),
        (99, "FORBIDDEN\n".into())
    );
}

#[test]
fn a_library_is_found_after_the_heap_or_the_folder_is_lost() {
    let sandbox = set_up("");
    for words in ["library forbid", "library chdir", "library chdir forbid heap"] {
        let crashed = preloaded(&sandbox, words);
        assert_report(&crashed, libc::SIGSEGV, &FAULT[2..]);
        assert!(crashed.1.contains(" in plugin ") && crashed.1.contains("plugin.c:2"), "{}", crashed.1);
    }
}

#[test]
fn a_stack_overflow_is_reported_in_any_thread() {
    let sandbox = set_up("");
    for words in ["forbid overflow", "thread-overflow"] {
        let (signal, report) = preloaded(&sandbox, words);
        let mut found = marks(&report);
        found.dedup();
        assert_eq!((signal, &found[..]), (libc::SIGSEGV, &["recurse", "overflow"][..]), "{report}");
        assert!(report.contains(" more frames\n") && report.lines().count() < 120, "{report}");
    }
    let (status, mappings) = preloaded(&sandbox, "threads");
    assert!(status == 0 && mappings.trim().parse::<u32>().unwrap() < 100, "{mappings}");
}

#[test]
fn threads_that_crash_together_write_whole_reports() {
    let sandbox = set_up("");
    for _ in 0..10 {
        let (signal, text) = preloaded(&sandbox, "race");
        assert!(signal == libc::SIGSEGV && text.starts_with("symidx-crash: "), "{text}");
        for report in text.split("symidx-crash: ").skip(1) {
            assert_eq!(marks(report), ["store", "fault", "race"], "{text}");
        }
    }
}

#[test]
fn earlier_handlers_still_run() {
    let sandbox = set_up("");
    for (word, status) in [("exits", 11), ("passes-back", libc::SIGSEGV), ("aborts", libc::SIGABRT)] {
        let crashed = preloaded(&sandbox, word);
        assert_report(&crashed, status, &FAULT);
        assert_eq!(crashed.1.ends_with("earlier handler\n"), word != "aborts", "{}", crashed.1);
    }
    // Only the first of the faults that they mend is taken for a crash.
    for (word, signal, last) in
        [("jumps", libc::SIGABRT, &FAULT[2..]), ("unprotects", libc::SIGSEGV, &FAULT[..])]
    {
        let (status, text) = preloaded(&sandbox, word);
        let reports = Vec::from_iter(text.split("symidx-crash: ").skip(1).map(marks));
        assert_eq!((status, reports), (signal, vec![FAULT[..2].to_vec(), last.to_vec()]), "{text}");
    }
}

#[test]
fn a_closed_output_does_not_change_the_signal() {
    let sandbox = set_up("");
    for redirection in ["exec 2>&-", "exec 2> >(:); wait $!", "exec 2>log; ulimit -f 0"] {
        let crashed = run(&sandbox, &format!("{redirection}; LD_PRELOAD=$PRELOAD exec ./app"));
        assert_eq!(crashed, (libc::SIGSEGV, String::new()), "{redirection}");
    }
}

#[test]
fn a_frame_without_an_index_is_completed_by_decode() {
    let sandbox = set_up("");
    let (_, exhausted) = preloaded(&sandbox, "descriptors");
    sandbox.sh("strip -o app whole");
    let (_, bare) = preloaded(&sandbox, "");
    let (_, interrupted) = preloaded(&sandbox, "watchdog");
    sandbox.sh("symidx store add whole");
    assert_report(&preloaded(&sandbox, "forbid"), libc::SIGSEGV, &FAULT);
    sandbox.sh("rm app whole");
    for (report, expected) in
        [(exhausted, &FAULT[..]), (bare, &FAULT), (interrupted, &["watchdog", "raises"])]
    {
        assert!(marks(&report).is_empty(), "{report}");
        let decoded = sandbox.write("report", report).sh("symidx decode <report");
        assert_eq!(marks(&decoded), expected, "{decoded}");
    }
}

#[test]
fn the_index_of_another_build_is_not_used() {
    let sandbox = set_up("");
    sandbox.sh("sed -i '1i\\\\' subject.c plugin.c; sed -i 's/= 1; }/= 2; }/' plugin.c; sed -i 's/sink++/sink--/' subject.c
                cc -g -O2 -pthread -Wl,--build-id subject.c -o new; cc -g -O2 -shared -fPIC -Wl,--build-id plugin.c -o new.so
                symidx embed new; symidx embed new.so");
    let crashed = preloaded(&sandbox, "library upgrade");
    assert_report(&crashed, libc::SIGSEGV, &FAULT[2..]);
    assert!(!crashed.1.contains("plugin.c") && crashed.1.contains("plugin.so+0x"), "{}", crashed.1);

    let id = sandbox.build_id("whole");
    sandbox.sh(&format!("cc -g -O2 -pthread -Wl,--build-id=0x{id} subject.c -o twin; symidx store add twin; strip -o app whole"));
    assert_report(&preloaded(&sandbox, ""), libc::SIGSEGV, &[]);
}

#[test]
fn a_program_can_ask_for_its_stack() {
    let sandbox = set_up("");
    let (status, logged) = preloaded(&sandbox, "logs");
    assert_eq!((status, marks(&logged)), (0, vec!["logs", "compare", "through_libc", "main"]), "{logged}");
    assert!(logged.starts_with("    #0 0x"), "{logged}");
    let (status, watched) = preloaded(&sandbox, "forbid watchdog");
    assert_eq!((status, marks(&watched)), (0, vec!["watchdog", "raises"]), "{watched}");
    assert!(watched.contains("#1 <signal handler called>\n"), "{watched}");
}

#[test]
fn it_can_be_linked_in_each_way() {
    let folder = libraries();
    let archive = format!("-u symidx_crash_install {folder}/libsymidx_crash.a");
    for flags in [
        format!("-Wl,--no-as-needed,-rpath,{folder} -L{folder} -lsymidx_crash"),
        format!("{archive} -no-pie -Wl,--build-id=none"),
        format!("{archive} -fno-asynchronous-unwind-tables"),
    ] {
        let sandbox = set_up(&flags);
        sandbox.sh(&format!("cc -g -O2 -pthread subject.c {flags} -o app; symidx embed app --strip"));
        assert_report(&run(&sandbox, "exec ./app install"), libc::SIGSEGV, &FAULT);
        assert!(
            marks(&run(&sandbox, "exec ./app install thread-overflow").1).contains(&"overflow"),
            "{flags}"
        );
    }
}

#[test]
fn a_rust_program_reports_panics_and_faults() {
    let sandbox = Sandbox::default();
    let source = r#"
        #[inline(always)] fn pick(list: &[u8], at: usize) -> u8 { list[at] }
        #[inline(never)] fn deep(depth: usize) -> usize { std::hint::black_box(deep(std::hint::black_box(depth + 1))) }
        fn main() {
            assert!(symidx_crash::install());
            match std::env::args().count() {
                1 => drop(std::hint::black_box(pick(&[], std::hint::black_box(1)))),
                2 => unsafe { (8 as *mut u8).write_volatile(1) },
                3 => drop(std::thread::spawn(|| deep(0)).join()),
                _ => drop(deep(0)),
            }
        }"#;
    let flags = cargo::library_flags("crash");
    sandbox.write("app.rs", source).sh(&format!(
        "rustc --edition 2024 -Awarnings -g -O app.rs {flags}; symidx embed --strip --slim app"
    ));
    for (words, status, frame) in [
        ("", 101, " in app::pick (inlined) "),
        ("fault", libc::SIGSEGV, "app.rs:8\n"),
        ("stack overflow", libc::SIGABRT, " in app::deep "),
        ("overflow in main", libc::SIGABRT, " in app::deep "),
    ] {
        let (ended, report) = run(&sandbox, &format!("RUST_BACKTRACE=0 exec ./app {words}"));
        assert!(
            ended == status && report.contains(frame) && report.matches("#0 ").count() == 1,
            "{ended}: {report}"
        );
    }
}
