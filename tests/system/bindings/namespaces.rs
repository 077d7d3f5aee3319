//! Other mount and PID namespaces, and reused PIDs.

use super::subject::{RETURNS, Subject, block, config, describe_all, library, program};
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use std::{env, fs};
use symidx_symbolizer::process::{Backing, Mapping, Mappings, Provenance};
use symidx_symbolizer::{Mode, Symbolizer};
use symidx_test_support::Sandbox;

/// Runs the calling test again as the first process of a PID namespace: once as root, and
/// once as the root of a user namespace, who cannot follow `/proc/PID/map_files`.
fn in_namespaces(test: fn(&Sandbox, &Symbolizer)) {
    if let Ok(mode) = env::var("SYMIDX_TEST_MODE") {
        let link = fs::read_dir("/proc/self/map_files").unwrap().next().unwrap().unwrap();
        assert_eq!(fs::metadata(link.path()).is_ok(), mode == "root");
        let sandbox = Sandbox::default();
        return test(&sandbox, &Symbolizer::new(config(&sandbox)));
    }
    let thread = std::thread::current();
    for (mode, flags) in [("root", ""), ("user", "--user --map-root-user")] {
        let as_root = if mode == "root" { "as_root" } else { "" };
        let output = Sandbox::default().sh(&format!(
            "source \"$REPO/scripts/lib.sh\"
             {as_root} unshare {flags} --pid --fork --mount-proc env SYMIDX_TEST_MODE={mode} '{}' --exact {} 2>&1",
            env::current_exe().unwrap().display(),
            thread.name().unwrap()
        ));
        assert!(output.contains("1 passed"), "{output}");
    }
}

#[test]
fn a_path_means_what_it_does_to_the_process() {
    in_namespaces(|sandbox, symbolizer| {
        ["alpha", "decoy"].iter().for_each(|name| program(sandbox, name, ""));
        ["one", "two"].iter().for_each(|name| library(sandbox, name, "-Wl,--build-id=none"));
        // Outside, the paths lead to other files, and each has the inode number of the one inside.
        sandbox.sh(
            "objcopy --only-keep-debug alpha alpha.debug; objcopy -S --add-gnu-debuglink=alpha.debug alpha
                    mkdir app; mount -t tmpfs none app; cp decoy app/program; cp two.so app/lib.so",
        );
        let mut subject = Subject::start(
            sandbox,
            "exec unshare --mount sh -ec 'mount -t tmpfs none app; cp alpha app/program; cp one.so app/lib.so
                                          mkdir app/.debug; mv alpha.debug app/.debug; exec app/program'",
        );
        let [own, site] = ["probe", "open app/lib.so"].map(|command| subject.site(command));
        subject.expect(symbolizer, own, "alpha");
        subject.expect(symbolizer, site, "one");

        sandbox.sh(&format!("rm /proc/{}/root$PWD/app/lib.so", subject.pid));
        let expected = if env::var("SYMIDX_TEST_MODE").unwrap() == "root" {
            site.chain("one")
        } else {
            "no_build_id".into()
        };
        assert_eq!(subject.lookup(symbolizer, site.address), expected);
    });
}

#[test]
fn a_container_on_overlayfs_with_its_own_pids_and_jit_map() {
    in_namespaces(|sandbox, symbolizer| {
        program(sandbox, "alpha", "");
        library(sandbox, "one", "");
        let mut subject = Subject::start(
            sandbox,
            r#"mkdir image changes root; mv alpha one.so image; mkdir image/tmp image/old
               ldd image/alpha | grep -o '/[^ ]*' | xargs cp -L --parents -t image
               exec unshare --mount --pid --kill-child sh -ec '
                   mount -t tmpfs none changes; mkdir changes/upper changes/work
                   mount -t overlay -o lowerdir=image,upperdir=changes/upper,workdir=changes/work,xino=on none root
                   cd root; pivot_root . old; exec /alpha'"#,
        );
        let parent = subject.pid;
        let children =
            sandbox.sh(&format!("grep -ls '^PPid:.{parent}$' /proc/[0-9]*/status | cut -d/ -f3 || true"));
        subject.pid = children.trim().parse().unwrap();
        assert_eq!(subject.own_pid, 1);
        let [own, site] = ["probe", "open /one.so"].map(|command| subject.site(command));
        subject.expect(symbolizer, own, "alpha");
        subject.expect(symbolizer, site, "one");

        let (code, path) =
            (subject.address("anonymous"), format!("/proc/{}/root/tmp/perf-1.map", subject.pid));
        fs::write(path, format!("{code:x} 10 compiled\n")).unwrap();
        assert_eq!(subject.lookup(symbolizer, code + 1), "compiled");

        // A recording of it finds the same files.
        let mut mappings = Mappings::default();
        for (address, name, id) in
            [(site.address, "/one.so", Some(sandbox.build_id("image/one.so"))), (code, "//anon", None)]
        {
            let [start, end, offset] = subject.range_of(address);
            let backing =
                Backing::new(name.as_bytes(), &(start..end), id.map(|id| id.parse().unwrap()), None);
            mappings.insert(Mapping {
                range: start..end,
                offset,
                is_executable: true,
                file: Arc::new(backing.into()),
            });
        }
        sandbox.sh("rm -r store");
        let provenance =
            Arc::new(Provenance { is_local: true, time: Some(SystemTime::now()), ..Provenance::default() });
        let recorded =
            Symbolizer::new(config(sandbox)).open_recorded(&provenance, Some(subject.pid), mappings);
        assert_eq!(
            describe_all(&recorded.lookup_batch(&[site.address, code + 1], RETURNS)),
            [&site.chain("one"), "compiled"]
        );
    });
}

/// Starts `image/alpha`, which is stripped, with a copy of `image` in memory as its root. `script` puts `alpha.debug` there.
fn start_container(sandbox: &Sandbox, script: &str) -> Subject {
    program(sandbox, "alpha", "");
    let id = sandbox.build_id("alpha");
    sandbox.sh(&format!(
        "rm -rf store image; mkdir -p root image/old image/usr/lib/debug/{{.dwz,.build-id/{0}}}
         ldd alpha | grep -o '/[^ ]*' | xargs cp -L --parents -t image
         objcopy --only-keep-debug alpha alpha.debug; strip alpha -o image/alpha
         debug=image/usr/lib/debug; by_id=$debug/.build-id/{0}/{1}.debug; {script}",
        &id[..2],
        &id[2..]
    ));
    Subject::start(
        sandbox,
        "exec unshare --mount sh -ec 'mount -t tmpfs none root; cp -a image/. root; cd root; pivot_root . old; exec /alpha'",
    )
}

#[test]
fn a_container_s_links_lead_to_its_own_files_and_never_to_the_host_s() {
    in_namespaces(|sandbox, _| {
        let with_dwz = |link: &str| {
            format!(
                "cp alpha.debug twin; dwz -m $debug/.dwz/common -M {link} alpha.debug twin
                 mkdir $debug/bin; cp alpha.debug $debug/bin; ln -s /usr/lib/debug/bin/alpha.debug $by_id"
            )
        };
        for (script, has_lines) in [
            ("cp alpha.debug image; ln -s /alpha.debug $by_id", true),
            ("cp alpha.debug $by_id; mv $debug image/moved; ln -s /moved $debug", true),
            ("cp alpha.debug image; ln -s ../../../../../../../../alpha.debug $by_id", true),
            (&with_dwz("../.dwz/common"), true),
            (&with_dwz("/usr/lib/debug/.dwz/common"), true),
            ("ln -s $PWD/alpha.debug $by_id", false),
            ("mkfifo $by_id", false),
        ] {
            let mut subject = start_container(sandbox, script);
            let site = subject.site("probe");
            let answer = subject.lookup(&Symbolizer::new(config(sandbox)), site.address);
            assert_eq!(answer == site.chain("alpha"), has_lines, "{script}: {answer}");
        }
    });
}

#[test]
fn a_container_s_debug_file_is_held_while_its_build_waits() {
    in_namespaces(|sandbox, _| {
        for mode in [Mode::InProcess, Mode::InChild] {
            let mut subject = start_container(sandbox, "cp alpha.debug $by_id");
            let (site, mut config) = (subject.site("probe"), config(sandbox));
            config.background = true;
            config.indexer.mode = mode;
            config.indexer.budget.child_program = env!("CARGO_BIN_EXE_symidx").into();
            let (symbolizer, lock) = (Symbolizer::new(config), block(sandbox, "alpha"));
            assert_eq!(subject.lookup(&symbolizer, site.address), "alpha");
            sandbox.sh(&format!("rm -r /proc/{}/root/usr/lib/debug alpha.debug", subject.pid));
            drop((subject, lock));
            symbolizer.wait_for_background();
            assert!(sandbox.sh("symidx store list").contains("columns"), "{mode:?}");
        }
    });
}

#[test]
fn a_reused_pid_inherits_nothing() {
    in_namespaces(|sandbox, symbolizer| {
        ["alpha", "gamma"].iter().for_each(|name| program(sandbox, name, "-fno-PIE -no-pie"));
        let start = |name: &str| {
            // Without ASLR, both have all their mappings at the same addresses.
            let mut command = Command::new("setarch");
            command.args(["-R", "unshare", "--mount", "sh", "-ec", "mount --bind tmp /tmp; exec ./program"]);
            sandbox.sh(&format!("mkdir -p tmp; rm -f program; cp {name} program"));
            command.current_dir(sandbox.path(""));
            fs::write("/proc/sys/kernel/ns_last_pid", "4999").unwrap();
            Subject::spawn(command)
        };
        let mut first = start("alpha");
        let (site, code) = (first.site("probe"), first.address("anonymous"));
        sandbox.write("tmp/perf-5000.map", format!("{code:x} 10 compiled\n"));
        first.expect(symbolizer, site, "alpha");
        assert_eq!((first.pid, &*first.lookup(symbolizer, code + 1)), (5000, "compiled"));
        drop(first);

        // A JIT map is told to be stale by its age, which is known to a few ticks.
        let map = fs::File::open(sandbox.path("tmp/perf-5000.map")).unwrap();
        map.set_modified(SystemTime::now() - Duration::from_secs(1)).unwrap();
        let mut second = start("gamma");
        assert_eq!(
            (second.pid, second.site("probe").address, second.address("anonymous")),
            (5000, site.address, code)
        );
        assert_eq!(second.lookup(symbolizer, code + 1), "missing_component");
        second.expect(symbolizer, site, "gamma");
    });
}
