use crate::{Places, compile, profile};
use symidx_test_support::Sandbox;

fn script(sandbox: &Sandbox, Places { leaf, after_call }: &Places, names: [&str; 2]) -> String {
    let path = sandbox.path("app").display().to_string();
    format!(
        "# captured on: today\nmy app  7 [001] 5.000001:  1000 cpu-clock: \n\
         \tffffffff81000010 vfs_read+0x10 ([kernel.kallsyms])\n\t{leaf:16x} {} ({path})\n\t{after_call:16x} {} ({path})\n\n",
        names[0], names[1]
    )
}

#[test]
fn perf_s_text_gains_inlined_calls_however_it_was_saved() {
    let sandbox = Sandbox::default();
    let text = script(&sandbox, &compile(&sandbox, "app", "alpha"), ["alpha+0x0", "main+0x0"]).repeat(2);
    let utf16: Vec<_> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let others = [
        text.replace('\n', "\r\n"),
        text.replace('\n', "\r"),
        text.replace('\t', "        "),
        text.trim_end().into(),
    ];
    for bytes in others.map(String::into_bytes).into_iter().chain([text.clone().into_bytes(), utf16]) {
        assert_eq!(profile(&sandbox, bytes, "").0, "my app;outer;alpha;step;vfs_read 2\n");
    }
    let (folded, warning) = profile(&sandbox, &text[..text.len() - 9], "");
    assert!(
        folded == "my app;outer;alpha;step;vfs_read 1\n" && warning.contains("cut off"),
        "{folded}{warning}"
    );
}

#[test]
fn perf_s_own_names_stand_if_the_file_here_has_others() {
    let sandbox = Sandbox::default();
    let places = compile(&sandbox, "app", "alpha");
    let folded = |names| profile(&sandbox, script(&sandbox, &places, names), "").0;
    assert_eq!(folded(["omega+0x0", "[unknown]"]), "my app;[app];omega;vfs_read 1\n");
    assert_eq!(folded(["alpha+0x8", "main+0x8"]), "my app;main;alpha;vfs_read 1\n");
    // One function that has moved outweighs any number that have not.
    let agreeing =
        script(&sandbox, &Places { after_call: places.leaf + 1, ..places }, ["alpha+0x0", "alpha+0x1"]);
    let text = agreeing + &script(&sandbox, &places, ["alpha+0x0", "main+0x5"]);
    assert!(!profile(&sandbox, text, "").0.contains("step"));
}

#[test]
fn another_boot_s_layout_names_none_of_the_kernel_s_frames() {
    let sandbox = Sandbox::default();
    sandbox.write("kallsyms", "ffffffff81000000 T _stext\nffffffff81000100 T vfs_read\nffffffff81000200 T ksys_read\nffffffff81000300 T _etext\n");
    let folded = |leaf: &str| {
        let frames = format!(
            "\tffffffff81000110 {leaf} ([kernel.kallsyms])\n\tffffffff81000210 [unknown] ([kernel.kallsyms])\n"
        );
        profile(&sandbox, format!("app 7 1.5: cycles:\n{frames}"), "--layout kallsyms")
    };
    assert_eq!(folded("vfs_read+0x10"), ("app;ksys_read;vfs_read 1\n".into(), String::new()));
    let (stacks, warnings) = folded("schedule+0x10");
    assert!(stacks == "app;[kernel];schedule 1\n" && warnings.contains("other names"), "{stacks}{warnings}");
}

#[test]
fn bpftrace_s_maps_with_names_and_with_build_ids() {
    let sandbox = Sandbox::default();
    let (Places { leaf, after_call }, id) = (compile(&sandbox, "app", "alpha"), sandbox.build_id("app"));
    sandbox.sh("symidx store add app; rm app");
    let text = format!(
        "Attaching 1 probe...\n^C\n\n@[app, \n{id} {leaf:#x}\n{id} {after_call:#x}\n, \n    vfs_read+16\n    entry_SYSCALL_64_after_hwframe+110\n]: 7\n\
         @[app, \n    _ZN2ns4workIiEEvT_+4\n    0x7f0000001000\n, ]: 2\n@calls[read]: 90\n@other[\n    idle+0\n]: 1\n"
    );
    let (folded, warnings) = profile(&sandbox, &text, "");
    assert_eq!(
        folded,
        "app;[unknown];ns::work 2\napp;outer;alpha;step;entry_SYSCALL_64_after_hwframe;vfs_read 7\n"
    );
    assert!(warnings.contains("this shows @; --event picks another: @other"), "{warnings}");
    assert!(profile(&sandbox, &text, "-e @ -e @other").0.ends_with("vfs_read 7\nidle 1\n"));
    assert!(
        profile(&sandbox, &text, "-e @ --full-names")
            .0
            .starts_with("app;[unknown];void ns::work<int>(int) 2\n")
    );

    let svg = profile(&sandbox, &text, "--format flamegraph").0;
    let fill_of = |name: &str| {
        let fill =
            svg.split_once(&format!("<title>{name} (")).unwrap().1.split_once("fill=\"rgb(").unwrap().1;
        fill.split([',', ')']).take(3).map(|part| part.parse::<i32>().unwrap()).collect::<Vec<_>>()
    };
    let distance = |a, b| fill_of(a).iter().zip(fill_of(b)).map(|(a, b)| (a - b).abs()).max().unwrap();
    assert!(
        distance("outer", "alpha") < 25
            && distance("alpha", "step") > 50
            && distance("alpha", "vfs_read") > 50
    );
}

#[test]
fn files_that_lack_names_for_one_cause_share_a_warning() {
    let frame = |file: &str| format!("\t1000 [unknown] (/absent/{file})\n");
    let sample = |files: &str| {
        format!("app 7 [001] 5.1: 1 cpu-clock: \n{}\n", String::from_iter(files.split(' ').map(frame)))
    };
    let (_, warnings) = profile(&Sandbox::default(), ["e a b", "e c d", "e"].map(sample).concat(), "");
    assert!(
        warnings.contains("3 of 3 samples have a frame without a name in e, a, b, c and 1 more: "),
        "{warnings}"
    );
    assert_eq!(warnings.lines().count(), 1, "{warnings}");
}

#[test]
fn one_event_is_shown_and_weighed_by_its_periods() {
    let sandbox = Sandbox::default();
    let samples = [
        (10, "cpu_core/cycles/", "light"),
        (3, "faults", "touch"),
        (990, "cpu_atom/cycles/", "heavy"),
        (10, "cpu_core/cycles/", "light"),
        (3, "faults", "touch"),
    ];
    let sample = |((period, event, name), time)| {
        format!("app 7 {time}.5: {period} {event}: \n\t1140 {name}+0x4 (/absent/app)\n\n")
    };
    let text = String::from_iter(samples.into_iter().zip(1..).map(sample));
    for (flags, expected) in [
        ("", "app;heavy 990\napp;light 20\n"),
        ("-e cycles --weight samples", "app;heavy 1\napp;light 2\n"),
        ("-e cpu_core/cycles/", "app;light 2\n"),
        ("-e faults", "app;touch 2\n"),
        ("-e faults --weight period", "app;touch 6\n"),
    ] {
        assert_eq!(profile(&sandbox, &text, flags).0, expected, "{flags}");
    }
    let (svg, warning) = profile(&sandbox, &text, "--format flamegraph");
    assert!(
        svg.contains("cycles: 1010 events in 3 samples over 4.00 s") && svg.contains("(990 events, 98.02%)")
    );
    assert!(warning.contains("this shows cycles; --event picks another: faults"), "{warning}");
    let error = sandbox.write("text", text).fails("symidx profile text -e cycles -e faults");
    assert!(error.contains("faults cannot be added to cpu_core/cycles/"), "{error}");
}

#[test]
fn frames_may_lack_indentation_or_a_path_and_may_have_source_lines() {
    let sandbox = Sandbox::default();
    for (text, expected) in [
        (
            "dd 7 cycles:\n1234 leaf (/absent/dd)\n5678 main+0x4 (/absent/dd)\ndd 7 cycles: 1234 leaf (/absent/dd)\n",
            "dd;leaf 1\ndd;main;leaf 1\n",
        ),
        (
            "a 7 1.5: 1 cycles: \n\tffffffffc0401024 bpf_prog_01_f+0x24 (bpf_prog_01_f)\n\n",
            "a;bpf_prog_01_f 1\n",
        ),
        (
            "@[\n  [inlined] step@/a@2/a.c:5\n  spin+41@/a@2/a.c:15\n  read@plt+4\n]: 4\n",
            "read@plt;spin;step 4\n",
        ),
    ] {
        assert_eq!(profile(&sandbox, text, "").0, expected);
    }
}

#[test]
fn a_limit_and_a_missing_temporary_folder_are_named() {
    let sandbox = Sandbox::default();
    sandbox.write(
        "long",
        format!("a 1 1.0: cycles:\n\t12345 main (/a)\n\t12345 {} (/a)\n", "x".repeat(1 << 20)),
    );
    assert!(sandbox.fails("symidx profile long").contains("long: a line is longer than 1 MiB"));
    let error = sandbox.fails(r"printf 'PERFILE2\x68\0\0\0\0\0\0\0' | TMPDIR=/absent symidx profile -");
    assert!(error.contains("cannot keep a copy in /absent"), "{error}");
}

#[test]
fn a_layout_of_another_boot_than_the_recording_is_refused() {
    let sandbox = Sandbox::default();
    sandbox.write("root/proc/kallsyms", "ffffffff82000000 T _text\nffffffff82000100 T _stext\nffffffff82000200 T work\nffffffff82000300 T _etext\n");
    let run = |text: u64| {
        let mapping = format!(
            "a 0 0.0: PERF_RECORD_MMAP -1/0: [{text:#x}(0x900000) @ {text:#x}]: x [kernel.kallsyms]_text"
        );
        sandbox.write(
            "text",
            format!("{mapping}\na 7 1.5: 1 cycles: \n\tffffffff82000204 [unknown] ([kernel.kallsyms])\n\n"),
        );
        sandbox.sh("symidx profile text --layout root/proc/kallsyms 2>&1 || true")
    };
    assert_eq!(run(0xffff_ffff_8200_0000), "a;work 1\n");
    assert!(run(0xffff_ffff_81e0_0000).contains("the layout is of another boot"));
}

#[test]
fn a_text_without_names_is_checked_by_its_calls_and_no_text_takes_a_newer_file() {
    let sandbox = Sandbox::default();
    let places = compile(&sandbox, "app", "alpha");
    let folded = |places| profile(&sandbox, script(&sandbox, places, ["[unknown]"; 2]), "").0;
    let moved = Places { after_call: places.leaf + 1, ..places };
    assert_eq!(folded(&moved), "my app;[app];[app];vfs_read 1\n");
    assert_eq!(folded(&places), "my app;outer;alpha;step;vfs_read 1\n");
    sandbox.write("text", script(&sandbox, &places, ["alpha+0x0", "main+0x0"]));
    assert_eq!(
        sandbox.sh("touch -d '1 minute ago' text; symidx profile text"),
        "my app;main;alpha;vfs_read 1\n"
    );
    assert_eq!(sandbox.sh("symidx profile text --root /"), "my app;outer;alpha;step;vfs_read 1\n");
}

#[test]
fn run_time_addresses_are_placed_by_names_by_offsets_or_by_mappings() {
    const BIAS: u64 = 0x55e6_f5bc_d000;
    let sandbox = Sandbox::default();
    let Places { leaf, after_call } = compile(&sandbox, "app", "alpha");
    let [own, caller] = ["alpha", "main"].map(|name| BIAS + sandbox.nm("app", name));
    let path = sandbox.path("app").display().to_string();
    let mapping =
        format!("app 7 1.0: PERF_RECORD_MMAP2 7/7: [{:#x}(0x9000) @ 0 fe:00 1 1]: r-xp {path}\n", own - leaf);
    let chain = |first: &str, second: &str| {
        format!("app 7 1.5: cycles:\n\t{own:x} {first}\n\t{caller:x} {second}\n\n")
    };
    let unnamed = format!("[unknown] ({path})");
    for text in [
        chain(&format!("alpha+0x0 ({path})"), &unnamed),
        chain(&format!("alpha ({path})"), &format!("main ({path})")),
        chain(&format!("({path}+{leaf:#x})"), &format!("({path}+{after_call:#x})")),
        mapping + &chain(&unnamed, &unnamed),
    ] {
        assert_eq!(profile(&sandbox, &text, "").0, "app;outer;alpha;step 1\n", "{text}");
    }
    let flat = format!("             app {own:16x} alpha ({path})\n").repeat(2);
    assert_eq!(profile(&sandbox, flat, "").0, "app;alpha;step 2\n");
    assert_eq!(
        profile(&sandbox, format!(" {own:16x} a\n {own:16x} a\n {caller:16x} b\n"), "").0,
        "a 2\nb 1\n"
    );
}

#[test]
#[cfg(target_arch = "x86_64")]
fn in_a_large_program_at_a_fixed_address_the_other_frames_show_what_an_address_is() {
    let sandbox = Sandbox::default();
    sandbox.write(
        "a.c",
        "void hot(void) {}\nvoid large(void) { __asm__(\".fill 0x500000, 1, 0x90\"); }\nint main(void) {}\n",
    );
    sandbox.sh("cc -g -O0 -no-pie a.c -o app");
    let frame = format!(
        "app 7 1.5: 1 cycles: \n\t{:16x} [unknown] ({})\n",
        sandbox.nm("app", "hot"),
        sandbox.path("app").display()
    );
    for (library, expected) in [("", "hot"), ("7f000002724a", "hot"), ("2724a", "large")] {
        let caller = if library.is_empty() {
            String::new()
        } else {
            format!("\t{library:>16} start+0x1 (/absent/libc.so.6)\n")
        };
        let folded = profile(&sandbox, format!("{frame}{caller}\n"), "").0;
        assert!(folded.ends_with(&format!(";{expected} 1\n")), "{folded}");
        assert!(sandbox.sh("symidx decode app <recording").contains(&format!("({expected}")), "{library}");
    }
}

#[test]
fn a_recorder_s_names_and_inlined_calls_are_spelled_and_kept() {
    let sandbox = Sandbox::default();
    let text = "a 7 1.5: cycles:\n\t11 get<int>+0x1\n  b.h:3 (inlined)\n\t11 Box<int>::fill(long)+0x1 (/absent)\n  a.cc:9\n\
                \t22 a::T$LT$K$GT$::f::h0123456789abcdef+0x2 (/absent)\n\t33 read@@GLIBC_2.2.5+0x3 (/absent)\n\n";
    assert_eq!(profile(&sandbox, text, "--lines").0, "a;read;a::T<K>::f;Box::fill a.cc:9;get b.h:3 1\n");
    assert_eq!(profile(&sandbox, text, "--no-inline").0, "a;read;a::T<K>::f;Box::fill 1\n");
}

#[test]
fn events_that_overlap_are_not_added_up() {
    let sandbox = Sandbox::default();
    let text = |events: &str| {
        String::from_iter(
            events
                .split(' ')
                .zip('a'..)
                .map(|(event, name)| format!("app 7 1.5: 1 {event}: \n\t1140 {name}+0x4 (/absent)\n\n")),
        )
    };
    for (events, flags, expected, warning) in [
        ("cycles:k cycles", "", "a", "this shows cycles:k; --event picks another: cycles"),
        ("cycles:k cycles", "-e cycles", "b", ""),
        (
            "cycles:u cycles:uk cycles:kP",
            "",
            "a c",
            "this shows cycles:u, cycles:kP; --event picks another: cycles:uk",
        ),
        ("cpu-clock/freq=9/ cpu-clock/freq=99/", "", "a", "picks another: cpu-clock/freq=99/"),
        ("cpu_core/cycles/u cpu_core/cycles/k cpu_atom/cycles/", "", "a b c", ""),
    ] {
        let (folded, said) = profile(&sandbox, text(events), flags);
        assert_eq!(
            folded,
            String::from_iter(expected.split(' ').map(|name| format!("app;{name} 1\n"))),
            "{events}"
        );
        assert!(said.contains(warning) && said.is_empty() == warning.is_empty(), "{said}");
    }
    let error =
        sandbox.write("text", text("cycles:k cycles")).fails("symidx profile text -e cycles -e cycles:k");
    assert!(error.contains("cycles:k cannot be added to cycles"), "{error}");
}

#[test]
fn a_thread_s_name_may_look_like_any_other_field() {
    let sandbox = Sandbox::default();
    for rest in [" ", "  1298 ", " 14578.563095: ", "     250000 ", " cpu-clock: "] {
        let names = ["n", "#io", "Worker 1", "tmux: server"];
        let text =
            String::from_iter(names.map(|name| format!("{name}{rest}\n\t{:16x} f (/absent)\n\n", 0x1140)));
        assert_eq!(
            profile(&sandbox, text, "").0,
            "#io;f 1\nWorker 1;f 1\nn;f 1\ntmux: server;f 1\n",
            "{rest}"
        );
    }
    let error = sandbox.fails("symidx profile recording --pid 5");
    assert!(error.contains("it has cpu-clock; no times; threads such as n (no ID), #io"), "{error}");
}

#[test]
fn a_map_that_is_printed_again_is_added_only_if_it_was_cleared() {
    let sandbox = Sandbox::default();
    let run = |prints: &[&[(&str, u32)]]| {
        let entry = |(name, count): &(&str, u32)| format!("@[\n    {name}+1\n    7\n]: {count}\n");
        let text =
            String::from_iter(prints.iter().map(|print| String::from_iter(print.iter().map(entry)) + "\n"));
        let (folded, warnings) = profile(&sandbox, text, "");
        (folded.replace("[unknown];", ""), warnings.contains("only its last print is used"))
    };
    assert_eq!(run(&[&[("f", 1), ("f", 2)], &[("g", 1), ("f", 5)]]), ("f 5\ng 1\n".into(), true));
    assert_eq!(run(&[&[("f", 3)], &[("g", 1), ("f", 2)]]), ("f 5\ng 1\n".into(), false));
    assert_eq!(run(&[&[("f", 3)], &[("g", 4)]]), ("f 3\ng 4\n".into(), false));
}

#[test]
fn lost_records_and_missing_files_are_explained() {
    let text =
        "a 7 1.4: PERF_RECORD_LOST lost 8\na 7 1.5: cycles:\n\t401140\n\na 7 1.6: PERF_RECORD_LOST lost 5\n";
    let warnings = profile(&Sandbox::default(), text, "").1;
    assert!(warnings.contains("perf lost 13 records") && warnings.contains("-F +sym,+dso"), "{warnings}");
}

#[test]
fn a_stray_frame_in_data_shows_no_other_build() {
    let sandbox = Sandbox::default();
    let places = compile(&sandbox, "app", "alpha");
    let stray = Places { after_call: sandbox.nm("app", "sink"), ..places };
    assert!(
        profile(&sandbox, script(&sandbox, &stray, ["alpha+0x0", "sink+0x0"]), "").0.contains("alpha;step")
    );
}

#[test]
fn a_system_call_has_its_native_name() {
    let sandbox = Sandbox::default();
    sandbox.write("kallsyms", "ffffffff81000000 T _stext\nffffffff81000100 T __ia32_sys_getpid\nffffffff81000100 T __x64_sys_getpid\nffffffff81000200 T __ia32_sys_read\nffffffff81000280 T __x64_sys_read\nffffffff81000300 T _etext\n");
    let text = "a 7 1.5: cycles:\n\tffffffff81000104\n\tffffffff81000204\n\n";
    assert_eq!(profile(&sandbox, text, "--layout kallsyms").0, "a;__ia32_sys_read;__x64_sys_getpid 1\n");
}

#[test]
fn a_cpp_function_s_bare_name_shows_where_its_file_was_loaded() {
    let sandbox = Sandbox::default();
    sandbox.write("a.cc", "void count(int) {}\nint main() {}\n").sh("c++ -g -fPIE -pie a.cc -o app");
    let address = 0x55e6_f5bc_d000 + sandbox.nm("app", "_Z5counti");
    let text = format!("app 7 1.5: cycles: {address:16x} count+0x0 ({})\n", sandbox.path("app").display());
    assert_eq!(profile(&sandbox, text, "--full-names").0, "app;count(int) 1\n");
}
