//! The command, on files that the C compiler makes as the tests run.

use symidx_test_support::Sandbox;

mod bad_input;
mod batches;
mod calls;
mod damage;
mod debug_files;
mod drop_ins;
mod evidence;
mod example;
mod export;
mod fetch;
mod flags;
mod healing;
mod interruptions;
mod keeping;
mod kernel;
mod kernel_layouts;
mod limits;
mod outputs;
mod packages;
mod partial;
mod pitfalls;
mod provenance;
mod queries;
mod sharing;
mod slim;
mod stack;
mod store;

/// `outer` calls `middle` at 12:12, which calls `leaf` at 8:5, which stores at 4:10.
const PROGRAM: &str = "volatile int sink;
int table[8] = {1};
static inline __attribute__((always_inline)) void leaf(int x) {
    sink = x;
}
static inline __attribute__((always_inline)) int middle(int x) {
    x *= 3;
    leaf(x);
    return x;
}
__attribute__((noinline)) int outer(int x) {
    return middle(x) + table[x & 7];
}
int add(int x) { return x + 1; }
int main(int count, char **words) { return outer(count) + !words; }
";

const LEAF_CHAIN: [&str; 3] = ["leaf app.c:4", "middle app.c:8", "outer app.c:12"];

/// A sandbox with `PROGRAM` compiled as `app`, and the address of the store in `leaf`.
fn app(flags: &str) -> (Sandbox, u64) {
    let sandbox = Sandbox::default();
    sandbox.write("app.c", PROGRAM).sh(&format!("cc -O2 -g -Wl,--build-id {flags} app.c -o app"));
    let start = sandbox.nm("app", "outer");
    let lines = sandbox.sh(&format!("printf '%x\\n' $(seq {start} {}) | addr2line -e app", start + 40));
    let offset = lines.lines().position(|line| line.ends_with("app.c:4")).expect("leaf has code");
    (sandbox, start + offset as u64)
}

/// Caps a script at 1 GB of memory, and 20 s of CPU time.
const CAPS: &str = "export RAYON_NUM_THREADS=2; ulimit -d 1000000 -t 20;";

/// Strips `app`, and keeps its debug info as `app.debug`.
const SPLIT: &str = "objcopy --only-keep-debug app app.debug && strip app";

/// Where the byte at `address` in `app`'s `.text` is in the file.
fn file_offset(sandbox: &Sandbox, address: u64) -> u64 {
    let text = sandbox.sh("objdump -h app | awk '$2 == \".text\" { print $4, $6 }'");
    let (start, offset) = text.split_once(' ').unwrap();
    address - symidx_test_support::hex(start) + symidx_test_support::hex(offset)
}
