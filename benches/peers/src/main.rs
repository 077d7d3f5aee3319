//! Measures symidx beside other symbolizers, in one run. Start it with `benches/peers/run`.

mod agent;
mod builders;
mod callers;
mod command_line;
mod corpus;
mod decode;
mod demangling;
mod files;
mod first_answer;
mod kernel;
mod live;
mod measure;
mod names;
mod process;
mod readers;
mod scores;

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
        ["--demangle"] => return demangling::be_filter(),
        [] => &[
            "vmlinux",
            "ceph-osd",
            "callers",
            "agent",
            "libstdc++",
            "libc",
            "kernel",
            "process",
            "demangling",
            "names",
            "decode",
        ][..],
        _ => &arguments,
    };
    let mut scores = scores::Scores::default();
    for &name in names {
        let folder = tempfile::tempdir()?;
        let scratch = folder.path();
        match name {
            "kernel" => kernel::compare(scratch, &mut scores)?,
            "process" => process::compare(scratch)?,
            "callers" | "agent" => {
                let subject = files::Subject { name: "ceph-osd", elf: &corpus::file("ceph-osd")?, scratch };
                files::with_addresses(subject, |index, linked| match name {
                    "callers" => live::compare(subject, index, linked, &mut scores),
                    _ => agent::measure(subject.elf, index, linked, scratch, &mut scores),
                })?;
            }
            "demangling" => demangling::compare(scratch, &mut scores)?,
            "names" => names::demangled(scratch, &mut scores)?,
            "decode" => decode::measure(scratch, &mut scores)?,
            _ => files::compare(files::Subject { name, elf: &corpus::file(name)?, scratch }, &mut scores)?,
        }
    }
    scores.print();
    Ok(())
}
