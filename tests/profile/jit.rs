//! Jitdumps, written as perf's `jitdump-specification.txt` describes them.

use crate::perf_data::BASE;
use crate::profile;
use crate::recorder::{Recorder, USER_MARK};
use symidx_test_support::Sandbox;

const SECOND: u64 = 1_000_000_000;

fn words(values: &[u64]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

fn record(kind: u64, seconds: u64, body: &[u8]) -> Vec<u8> {
    [&words(&[kind | (16 + body.len() as u64) << 32, seconds * SECOND]), body].concat()
}

/// A function of 32 bytes, with a line for each half. `shift` is added to the lines' addresses.
fn function(seconds: u64, address: u64, name: &str, file: &[u8], shift: u64) -> Vec<u8> {
    let line = |number: u64| [&words(&[address + shift + 16 * (number - 1), number]), file, &[0]].concat();
    let load = [&words(&[0, address, address, 32, seconds]), name.as_bytes(), &[0; 33]].concat();
    [record(2, seconds, &[words(&[address, 2]), line(1), line(2)].concat()), record(0, seconds, &load)]
        .concat()
}

fn folded(is_v8: bool, is_monotonic: bool, records: &[Vec<u8>], addresses: &[u64]) -> (String, String) {
    let sandbox = Sandbox::default();
    let header = words(&[1 << 32 | 0x4a69_5444, 62 << 32 | 40, if is_v8 { 0xdead_beef } else { 0 }, 0, 0]);
    sandbox.write("jit-1.dump", [header, records.concat()].concat());
    let mut recorder = Recorder::default();
    recorder.is_monotonic = is_monotonic;
    recorder.map(
        1,
        2 * BASE,
        sandbox.path("jit-1.dump").to_str().unwrap(),
        sandbox.sh("stat -c '#%i' jit-1.dump").trim(),
    );
    recorder.map(1, BASE, "//anon", "#0");
    addresses.iter().for_each(|address| recorder.sample(1, &[USER_MARK, BASE + address], &[]));
    profile(&sandbox, recorder.as_file(), "--lines")
}

#[test]
fn an_address_has_the_code_of_its_time_or_without_the_clock_only_code_that_has_no_rival() {
    let records = [
        function(1, BASE, "old", b"a.js", 0),
        function(2, BASE + 0x100, "steady", b"b.js", 0),
        function(4, BASE, "new", b"c.js", 0),
        record(1, 6, &words(&[0, BASE + 0x200, BASE, BASE + 0x200, 32, 4])),
        // It is being written.
        function(7, BASE, "cut", b"d.js", 0)[..120].into(),
    ];
    // At 3, 4, 5, 6 and 7 seconds.
    let addresses = [4, 20, 0x104, 0x204, 0x300];
    let timed = folded(false, true, &records, &addresses).0;
    assert_eq!(timed, ":1;[jit] 1\n:1;new c.js:1 1\n:1;new c.js:2 1\n:1;old a.js:1 1\n:1;steady b.js:1 1\n");
    let (untimed, warning) = folded(false, false, &records, &addresses);
    assert_eq!(untimed, ":1;[jit] 3\n:1;new c.js:1 1\n:1;steady b.js:1 1\n");
    assert!(warning.contains("-k mono"), "{warning}");
}

#[test]
fn v8_shifts_its_lines_and_may_garble_their_file() {
    for file in [b"/a.js", b"\xf7\x0e\0\0\x01"] {
        let records = [function(1, BASE, "JS:*f /a.js:1:9", file, 0x40)];
        assert_eq!(folded(true, true, &records, &[20]).0, ":1;JS:*f /a.js:1:9 /a.js:2 1\n");
    }
}
