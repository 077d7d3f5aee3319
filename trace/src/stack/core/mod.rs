//! A program's core, as the kernel or gdb writes it.

// Each module uses only those before it. The blank lines keep rustfmt from sorting them.
mod bytes;

mod headers;

mod memory;

mod files;

use super::naming::Namer;
use super::report::Thread;
use super::signal;
use super::walk::RED_ZONE;
use super::walk::walk;
use bytes::Bytes;
use headers::Headers;
use memory::Memory;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use symidx_base::Cause;
use symidx_symbolizer::process::Provenance;
use symidx_symbolizer::report::Hex;
use symidx_symbolizer::{Error, Symbolizer};

/// Of a compressed core, this much of each stack is kept at the first reading.
const LIKELY_STACK_SIZE: u64 = 1 << 20;

pub fn read(
    symbolizer: &Symbolizer,
    path: &Path,
    root: Option<&Path>,
    namer: &mut Namer,
) -> Result<Vec<Thread>, Error> {
    let open = || -> Result<_, Cause> {
        let file = File::open(path)?;
        let time = file.metadata()?.modified().ok();
        let mut bytes = Bytes::new(file)?;
        Ok((time, Headers::read(&mut bytes)?, bytes))
    };
    let (time, headers, bytes) = open().map_err(|cause| cause.at(path))?;
    let mut memory = Memory::new(bytes, &headers.segments);
    let stacks =
        headers.threads.iter().map(|thread| thread.registers.stack_pointer().saturating_sub(RED_ZONE));
    memory.expect(
        files::wanted(&headers).chain(stacks.map(|start| start..start.saturating_add(LIKELY_STACK_SIZE))),
    );
    let (mappings, vdso) = files::mappings(&headers, &mut memory);
    let provenance =
        Provenance { time, root: root.map(Into::into), is_core: true, vdso, ..Provenance::default() };
    let space = symbolizer.open_recorded(&Arc::new(provenance), None, mappings);

    let mut threads = Vec::new();
    for (position, dumped) in headers.threads.iter().enumerate() {
        let name = headers.name.clone().filter(|_| Some(dumped.tid) == headers.pid);
        // The kernel gives every thread the signal, and lists the one that got it first.
        let signal = Some(dumped.signal).filter(|&it| position == 0 && it != 0 && !signal::is_stop(it));
        let fault_address = headers.fault_address.filter(|_| signal.is_some()).map(Hex);
        let mut thread = Thread { tid: dumped.tid, name, signal, fault_address, ..Thread::default() };
        let walk = walk(&space, dumped.registers, |address| memory.word(address));
        namer.add(&mut thread, &space, walk, |address| memory.explain(address))?;
        if headers.files.is_empty() {
            let why = "the core does not list the program's files, as those of qemu-user do not; give it to gdb with the program";
            thread.truncated = true;
            thread.why_truncated = Some(why.into());
        }
        threads.push(thread);
    }
    memory.finish().map_err(|error| Cause::Io(error).at(path))?;
    threads.sort_by_key(|thread| (thread.signal.is_none(), Some(thread.tid) != headers.pid, thread.tid));
    Ok(threads)
}
