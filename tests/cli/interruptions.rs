//! A full disk, a kill or a closed pipe leaves no broken file and causes no panic.

use crate::kernel::kernel;
use crate::{LEAF_CHAIN, app};
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use symidx_test_support::{chain, json_lines};

/// Makes every write to a file fail, as on a full disk.
const DISK_FULL: &str = "trap '' XFSZ; ulimit -f 0;";
/// The kernel kills the process in the middle of its first large write, with no chance to clean up.
const KILLED_WHILE_WRITING: &str = "ulimit -c 0 -f 1;";

#[test]
fn a_full_disk_keeps_each_old_output() {
    let sandbox = kernel();
    sandbox.write("profile", b"\x32\x00").sh("echo old >out");
    let before = sandbox.sh("ls -A");
    for command in [
        "build tree/vmlinux",
        "build-kernel tree",
        "snapshot --root root",
        "snapshot --root root --binary",
        "pprof profile",
    ] {
        let error = sandbox.fails(&format!("{DISK_FULL} symidx {command} -o out"));
        assert!(error.contains("out: File too large"), "{command}: {error}");
        assert_eq!((sandbox.read("out"), sandbox.sh("ls -A")), (b"old\n".into(), before.clone()));
    }
}

#[test]
fn a_full_store_stays_empty_and_lookups_go_on() {
    let (sandbox, leaf) = app("");
    let (answer, warning) = sandbox.sh_both(&format!("{DISK_FULL} symidx lookup --json app {leaf:x}"));
    assert_eq!(chain(&json_lines(&answer)[0]), LEAF_CHAIN);
    assert!(warning.contains("File too large"), "{warning}");
    let adding = sandbox.run(&format!("{DISK_FULL} symidx store add app"));
    assert_eq!(adding.status.code(), Some(1));
    assert_eq!(sandbox.sh("find store -type f"), "");
}

#[test]
fn a_kill_while_writing_leaves_the_old_index_or_none() {
    let (sandbox, leaf) = app("");
    sandbox.sh("symidx build app --no-columns -o out; cp out old");
    for command in ["build app -o out", "store add app"] {
        let killed = sandbox.run(&format!("{KILLED_WHILE_WRITING} exec symidx {command}"));
        assert_eq!(killed.status.code(), None, "{command}");
    }
    assert_eq!(sandbox.sh("cmp out old; symidx store list; find store -path '*/buildid/*' -type f"), "");

    assert_eq!(chain(&sandbox.ask("app", &format!("{leaf:x}"))), LEAF_CHAIN);
    let files = sandbox.sh("symidx verify store/buildid/*/v1.symidx >&2; find store -type f -printf '%f\\n'");
    assert_eq!(files, "v1.symidx\n");
}

#[test]
fn every_command_takes_a_closed_or_full_output() {
    let sandbox = kernel();
    sandbox.write("trace", "vfs_read+0x4/0x20\n").sh("symidx store add k");
    for command in [
        "lookup k vfs_read",
        "lookup k --json <trace",
        "find k '*'",
        "info k",
        "info k --json",
        "verify k",
        "decode k <trace",
        "export k --format nm",
        "snapshot --root root",
        "store list",
        "addr2line -e k 0",
        "llvm-symbolizer --obj k 0",
        "completions bash",
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let closed = sandbox.command(&format!("symidx {command}")).stdout(writer).output().unwrap();
        assert!(closed.status.success() && closed.stderr.is_empty(), "{command}: {closed:?}");
        let error = sandbox.fails(&format!("symidx {command} >/dev/full"));
        assert!(error.contains("No space left"), "{command}: {error}");
    }
    // Nor does an error that cannot be reported cause a panic.
    assert_eq!(sandbox.run("symidx info absent 2>/dev/full").status.code(), Some(1));
}

#[test]
fn a_mapped_index_outlives_its_replacement_and_removal() {
    let (sandbox, leaf) = app("");
    sandbox.sh("symidx build app -o index; echo 'int main(void) {}' | cc -xc - -o other");
    let mut command = sandbox.command("symidx lookup --json index");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut queries = child.stdin.take().unwrap();
    let mut answers = BufReader::new(child.stdout.take().unwrap()).lines();
    for change in ["true", "symidx build other -o index", "rm index"] {
        sandbox.sh(change);
        writeln!(queries, "{leaf:x}").unwrap();
        assert_eq!(chain(&json_lines(&answers.next().unwrap().unwrap())[0]), LEAF_CHAIN, "{change}");
    }
    drop(queries);
    assert!(child.wait().unwrap().success());
}
