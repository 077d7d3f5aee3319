//! Measures symidx beside other symbolizers, in one run. Start it with `benches/peers/run`.

mod builders;
mod corpus;
mod files;
mod kernel;
mod measure;
mod process;
mod readers;

use anyhow::Result;
use std::env;

#[global_allocator]
static ALLOCATOR: measure::CountingAllocator = measure::CountingAllocator;

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let names = match arguments[..] {
        // Each build gets a process of its own, so that its peak memory is its own.
        ["--build", peer, input, output] => {
            return builders::build_in_this_process(peer, input.as_ref(), output.as_ref());
        }
        ["--target"] => return process::be_target(),
        [] => &["vmlinux", "ceph-osd", "libc", "kernel", "process"][..],
        _ => &arguments,
    };
    for &name in names {
        let scratch = tempfile::tempdir()?;
        match name {
            "kernel" => kernel::compare(scratch.path())?,
            "process" => process::compare(scratch.path())?,
            _ => files::compare(name, &corpus::file(name)?, scratch.path())?,
        }
    }
    Ok(())
}
