use crate::recorder::{KERNEL_MARK, Recorder, USER_MARK};
use crate::{Places, compile, profile};
use symidx_test_support::Sandbox;

pub const BASE: u64 = 0x5500_0000;

pub fn chain(places: &Places) -> [u64; 3] {
    [USER_MARK, BASE + places.leaf, BASE + places.after_call]
}

pub fn map(recorder: &mut Recorder, sandbox: &Sandbox, pid: u32, file: &str) {
    recorder.map(pid, BASE, sandbox.path(file).to_str().unwrap(), &sandbox.build_id(file));
}

/// Samples at 3, 5, 7, 8, 10 and 12 seconds.
fn eventful(sandbox: &Sandbox, is_big_endian: bool) -> Recorder {
    let (one, two) = (compile(sandbox, "one", "alpha"), compile(sandbox, "two", "omega"));
    let mut recorder = Recorder::default();
    recorder.is_big_endian = is_big_endian;
    recorder.exec(1, "first");
    map(&mut recorder, sandbox, 1, "one");
    recorder.sample(1, &chain(&one), &[]);
    recorder.fork(1, 2);
    recorder.sample(2, &chain(&one), &[]);
    map(&mut recorder, sandbox, 2, "two");
    recorder.sample(2, &chain(&two), &[]);
    recorder.sample(1, &chain(&one), &[]);
    recorder.exec(1, "a;b\n");
    recorder.sample(1, &chain(&one), &[]);
    // The PID is used again.
    recorder.fork(1, 2);
    recorder.sample(2, &chain(&two), &[]);
    recorder
}

#[test]
fn mappings_are_followed_over_time_in_either_form_and_byte_order() {
    let sandbox = Sandbox::default();
    for recorder in [false, true].map(|is_big_endian| eventful(&sandbox, is_big_endian)) {
        for bytes in [recorder.as_file(), recorder.as_pipe()] {
            let (folded, warnings) = profile(&sandbox, bytes, "--format folded");
            assert_eq!(
                folded,
                "a:b\\n;[unknown];[unknown] 2\nfirst;outer;alpha;step 3\nfirst;outer;omega;step 1\n"
            );
            assert!(
                warnings.contains("2 of 6 samples have a frame without a name in [unknown]"),
                "{warnings}"
            );
        }
    }
}

#[test]
fn filters_and_lines() {
    let sandbox = Sandbox::default();
    let bytes = eventful(&sandbox, false).as_file();
    let folded = |arguments| profile(&sandbox, &bytes, arguments).0;
    assert_eq!(folded("--pid 2 --time ,7.0"), "first;outer;alpha;step 1\nfirst;outer;omega;step 1\n");
    assert_eq!(
        folded("--comm first --time 7.5, --lines"),
        "first;outer /src/a.c:4;alpha /src/a.c:3;step /src/a.c:2 1\n"
    );
    let error = String::from_utf8(sandbox.run("symidx profile recording -e cycles").stderr).unwrap();
    assert!(
        error.contains("no sample passes the filter; it has cpu-clock; times from 3.000000 to 12.000000 s"),
        "{error}"
    );
}

#[test]
fn a_recording_that_is_cut_anywhere_gives_its_whole_samples() {
    let sandbox = Sandbox::default();
    let recorder = eventful(&sandbox, false);
    let mut killed = recorder.as_file();
    killed[48..56].fill(0);
    assert_eq!(profile(&sandbox, killed, "").0, profile(&sandbox, recorder.as_file(), "").0);
    for bytes in [recorder.as_file(), recorder.as_pipe()] {
        let (folded, warnings) = profile(&sandbox, &bytes[..bytes.len() - 3], "");
        assert!(
            folded.starts_with("a:b\\n;[unknown];[unknown] 1\nfirst;outer;alpha;step 3\n")
                && warnings.contains("cut off")
        );
        for size in (0..bytes.len()).step_by(29) {
            let output = sandbox.write("cut", &bytes[..size]).run("symidx profile cut");
            assert_eq!(output.status.code(), Some(output.stdout.is_empty().into()), "{size}: {output:?}");
        }
    }
}

#[test]
fn damaged_counts_in_the_list_of_events_cost_no_sample() {
    let sandbox = Sandbox::default();
    let recorder = eventful(&sandbox, false);
    let (mut file, pipe) = (recorder.as_file(), recorder.as_pipe());
    let (whole, counts) = (profile(&sandbox, &file, "").0, [0xff; 8]);
    file[72..80].copy_from_slice(&(1u64 << 12).to_le_bytes());
    let place = [file.len() as u64 + 16, 8].map(u64::to_le_bytes).concat();
    assert_eq!(profile(&sandbox, [&file[..], &place, &counts].concat(), "").0, whole);
    let feature = [80 | 24 << 48, 12].map(u64::to_le_bytes).concat();
    assert_eq!(profile(&sandbox, [&pipe[..16], &feature, &counts, &pipe[16..]].concat(), "").0, whole);
}

#[test]
fn a_file_of_another_build_is_never_used() {
    for is_by_inode in [false, true] {
        let sandbox = Sandbox::default();
        let (places, mut recorder) = (compile(&sandbox, "app", "alpha"), Recorder::default());
        let (id, inode) = (sandbox.build_id("app"), sandbox.sh("stat -c '#%i' app"));
        recorder.exec(1, "app");
        recorder.map(
            1,
            BASE,
            sandbox.path("app").to_str().unwrap(),
            if is_by_inode { inode.trim() } else { &id },
        );
        recorder.sample(1, &chain(&places), &[]);
        assert_eq!(profile(&sandbox, recorder.as_file(), "").0, "app;outer;alpha;step 1\n");

        compile(&sandbox, "new", "omega");
        let run = |script: &str| {
            sandbox.sh_both(&format!("{script}; PERF_BUILDID_DIR=copies symidx profile recording"))
        };
        let (folded, warning) =
            run("rm -r store; touch -d '1 second ago' recording; cp app old; cat new >app");
        assert!(folded == "app;[app];[app] 1\n" && warning.contains("1 of 1 samples"), "{folded}{warning}");
        if !is_by_inode {
            let in_cache = format!("install -D old copies/.build-id/{}/{}/elf", &id[..2], &id[2..]);
            assert_eq!(run(&in_cache).0, "app;outer;alpha;step 1\n");
            assert_eq!(run("rm -r copies app").0, "app;outer;alpha;step 1\n");
        }
    }
}

#[test]
fn the_processor_s_stack_of_calls_and_bpf_programs_that_come_and_go() {
    const CODE: u64 = 0xffff_ffff_c900_0000;
    let sandbox = Sandbox::default();
    let (places, mut recorder) = (compile(&sandbox, "app", "alpha"), Recorder::default());
    recorder.has_calls = true;
    recorder.exec(1, "app");
    map(&mut recorder, &sandbox, 1, "app");
    for name in ["bpf_prog_1_old", "bpf_prog_2_new", ""] {
        recorder.bpf_program(CODE, name);
        recorder.sample(
            1,
            &[KERNEL_MARK, CODE + 4, USER_MARK, BASE + places.leaf],
            &[BASE + places.after_call - 2],
        );
    }
    let expected = ["[kernel]", "bpf_prog_1_old", "bpf_prog_2_new"]
        .map(|leaf| format!("app;outer;alpha;step;{leaf} 1\n"));
    assert_eq!(profile(&sandbox, recorder.as_file(), "").0, expected.concat());
}

#[test]
fn a_chain_as_deep_as_the_kernel_allows_is_marked() {
    let sandbox = Sandbox::default();
    let (places, mut recorder) = (compile(&sandbox, "app", "alpha"), Recorder::default());
    map(&mut recorder, &sandbox, 1, "app");
    for depth in [126, 127, 200] {
        recorder.sample(1, &[&chain(&places)[..], &vec![BASE + places.after_call; depth - 2]].concat(), &[]);
    }
    let (folded, warning) = profile(&sandbox, recorder.as_pipe(), "");
    let starts: Vec<_> = folded.lines().map(|line| line.split(';').nth(1).unwrap()).collect();
    assert!(
        starts == ["[truncated]", "outer", "outer"]
            && warning.contains("1 of 3 samples start at [truncated]"),
        "{warning}"
    );
}

#[test]
fn a_folder_s_files_are_merged_by_time() {
    let sandbox = Sandbox::default();
    let (one, two) = (compile(&sandbox, "one", "alpha"), compile(&sandbox, "two", "omega"));
    let mut recorder = Recorder::default();
    let mut parts = [Vec::new(), Vec::new()];
    // Each processor has the mappings that the other's samples need.
    for (round, (file, places)) in [("one", &one), ("two", &two), ("one", &one)].into_iter().enumerate() {
        map(&mut recorder, &sandbox, 1, file);
        parts[round % 2].extend(recorder.take_records());
        recorder.sample(1, &chain(places), &[]);
        parts[1 - round % 2].extend(recorder.take_records());
    }
    recorder.time = 0;
    recorder.exec(1, "app");
    sandbox.write("perf.data/data", recorder.as_file());
    sandbox.write("perf.data/data.0", &parts[0]).write("perf.data/data.1", &parts[1]);
    assert_eq!(sandbox.sh("symidx profile"), "app;outer;alpha;step 2\napp;outer;omega;step 1\n");
}

#[test]
fn a_file_keeps_its_names_if_it_is_linked_and_loses_them_if_it_is_written() {
    let sandbox = Sandbox::default();
    let (places, mut recorder) = (compile(&sandbox, "app", "alpha"), Recorder::default());
    recorder.map(1, BASE, sandbox.path("app").to_str().unwrap(), sandbox.sh("stat -c '#%i' app").trim());
    recorder.sample(1, &chain(&places), &[]);
    sandbox.write("perf.data", recorder.as_file());
    assert_eq!(
        sandbox.sh("sleep 0.02; ln app other; chmod 700 app; symidx profile"),
        ":1;outer;alpha;step 1\n"
    );
    assert_eq!(sandbox.sh("echo >>app; symidx profile"), ":1;[app];[app] 1\n");
}

#[test]
fn files_are_found_under_a_root_whose_links_stay_within_it() {
    let sandbox = Sandbox::default();
    let (places, mut recorder) = (compile(&sandbox, "app", "alpha"), Recorder::default());
    recorder.map(1, BASE, "/bin/service", &sandbox.build_id("app"));
    recorder.sample(1, &chain(&places), &[]);
    sandbox.sh("install -D app root/usr/bin/service; ln -s /usr/bin root/bin");
    assert_eq!(profile(&sandbox, recorder.as_file(), "").0, ":1;[service];[service] 1\n");
    assert_eq!(profile(&sandbox, recorder.as_file(), "--root root").0, ":1;outer;alpha;step 1\n");
    assert!(sandbox.fails("symidx profile recording --root absent").contains("--root absent: No such"));
}

#[test]
fn a_record_may_come_a_round_after_later_ones() {
    let (sandbox, mut recorder) = (Sandbox::default(), Recorder::default());
    let (one, two) = (compile(&sandbox, "one", "alpha"), compile(&sandbox, "two", "omega"));
    recorder.exec(1, "a");
    for (round, (file, places)) in (1..).zip([("one", &one), ("two", &two), ("one", &one)]) {
        recorder.time = (10 * round + 5) * 1_000_000_000;
        recorder.sample(1, &chain(places), &[]);
        recorder.end_round();
        recorder.time = 10 * round * 1_000_000_000;
        map(&mut recorder, &sandbox, 1, file);
    }
    for bytes in [recorder.as_file(), recorder.as_pipe()] {
        assert_eq!(profile(&sandbox, bytes, "").0, "a;outer;alpha;step 2\na;outer;omega;step 1\n");
    }
}
