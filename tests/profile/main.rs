//! `symidx profile`, on constructed recordings of real programs. The system tests have real ones.

mod formats;
mod jit;
mod outputs;
mod perf_data;
mod recorder;
mod scale;
mod stacks;
mod text;
mod waits;

use symidx_test_support::{Sandbox, hex};

/// Offsets into a program's file.
struct Places {
    /// The first instruction of `NAME`, which is in the inlined `step`.
    leaf: u64,
    /// The return address of the call of `NAME` in `outer`, which is the first byte of the next function.
    after_call: u64,
}

fn compile(sandbox: &Sandbox, file: &str, name: &str) -> Places {
    sandbox.write(
        "a.c",
        "volatile int sink;\n\
         static inline __attribute__((always_inline)) void step(void) { __asm__ volatile(\"nop\"); }\n\
         __attribute__((noipa)) void NAME(void) { step(); sink = 1; }\n\
         __attribute__((noipa)) void outer(void) { NAME(); __builtin_unreachable(); }\n\
         int main(void) { outer(); }\n",
    );
    let flags = "-g -O1 -fcf-protection=none -fno-toplevel-reorder -fdebug-prefix-map=$PWD=/src -fPIE -pie -Wl,--build-id";
    sandbox.sh(&format!("cc {flags} -DNAME={name} a.c -o {file}"));
    let address = |name: &str| hex(sandbox.sh(&format!("nm {file} | sed -n 's/ T {name}$//p'")).trim());
    let code = sandbox.sh(&format!("readelf -lW {file} | awk '$1 == \"LOAD\" && / E / {{ print $2, $3 }}'"));
    let (offset, linked) = code.trim().split_once(' ').unwrap();
    let offset_of = |name| address(name) - hex(linked) + hex(offset);
    Places { leaf: offset_of(name), after_call: offset_of("main") }
}

/// Its output and its warnings.
fn profile(sandbox: &Sandbox, recording: impl AsRef<[u8]>, arguments: &str) -> (String, String) {
    sandbox
        .write("recording", recording)
        .sh_both(&format!("PERF_BUILDID_DIR=$PWD/copies symidx profile recording {arguments}"))
}

#[test]
fn any_other_file_gets_an_error_and_no_output() {
    let sandbox = Sandbox::default();
    sandbox
        .write("empty", "")
        .write("prose", "Dear all,\n  be 1 of us.\n")
        .write("header", "PERFILE2h\0\0\0\0\0\0\0");
    sandbox.write("ftrace", "  bash-7 [000] d..2. 5.000001: sched_switch: prev_comm=bash\n");
    for (file, cause) in [
        ("empty", "not perf.data"),
        ("prose", "not perf.data"),
        ("ftrace", "not perf.data"),
        ("/bin/sh", "not perf.data"),
        ("/dev/zero", "not perf.data"),
        ("header", "its header is cut short"),
        (".", "a folder"),
        ("absent", "No such file"),
    ] {
        let output = sandbox.run(&format!("symidx profile {file} -o out.svg"));
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(1) && error.contains(&format!("{file}: ")) && error.contains(cause),
            "{error}"
        );
        assert!(!sandbox.path("out.svg").exists());
    }
}
