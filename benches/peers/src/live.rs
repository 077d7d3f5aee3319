//! A live C++ process from Rust, C and Go, with their defaults, beside the bare reader.

use crate::callers::{Caller, start_stopped, write_addresses};
use crate::files::{BATCH, LOOKUP_ROUNDS, Subject};
use crate::readers::{self, Sink};
use crate::scores::{Scores, Target};
use crate::{corpus, measure};
use anyhow::{Context, Result, ensure};
use symidx_reader::Index;
use symidx_symbolizer::{AddressKind, Addresses, Config, Indexer, Spelling, Store, Symbolizer};

/// As the programs in `callers/` do, it reads the first byte of each name and path.
fn from_rust(symbolizer: &Symbolizer, pid: u32, addresses: &[u64]) -> (f64, usize) {
    let mut checksum = 0;
    let seconds = measure::seconds(|| {
        for stack in addresses.chunks(BATCH) {
            symbolizer.symbolize_process(pid, stack, Addresses::All(AddressKind::Instruction)).for_each(
                |answer, frames| {
                    let module = answer.module.expect("every address is in the program");
                    for frame in frames.expect("the index is sound") {
                        let name = frame
                            .function
                            .and_then(|name| module.spell(name, Spelling::Demangled).bytes().next());
                        let path = frame.file.and_then(|path| path.bytes().next());
                        checksum += usize::from(name.unwrap_or(0))
                            + usize::from(path.unwrap_or(0))
                            + frame.line.unwrap_or(0) as usize;
                    }
                },
            );
        }
    });
    (seconds, checksum)
}

pub fn compare(subject: Subject<'_>, index: &Index<'_>, linked: &[u64], scores: &mut Scores) -> Result<()> {
    let program = corpus::executable_of(subject.elf)?.context("no executable")?;
    let (store, list) = (subject.scratch.join("store"), subject.scratch.join("addresses"));
    let mut add = corpus::symidx(["store", "add"])?;
    add.arg(&program).arg("--debug-file").arg(subject.elf).env("SYMIDX_STORE", &store);
    ensure!(add.output()?.status.success(), "{add:?} failed");
    let (process, start) = start_stopped(&program)?;
    let (pid, addresses) = (process.0.id(), Vec::from_iter(linked.iter().map(|address| start + address)));
    write_addresses(&list, start, linked)?;

    let (mut c, mut go) = (Caller::start("c", &store)?, Caller::start("go", &store)?);
    let (symbolizer, mut bare) =
        (Symbolizer::new(Config::new(Indexer::new(Store::new([&store])))), readers::symidx(index));
    let mut rounds = Vec::new();
    for _ in 0..=LOOKUP_ROUNDS {
        let mut sink = Sink::default();
        let bare = measure::seconds(|| linked.chunks(BATCH).for_each(|batch| bare(batch, &mut sink)));
        let callers =
            [from_rust(&symbolizer, pid, &addresses), c.ask(&process, &list)?, go.ask(&process, &list)?];
        ensure!(
            callers.iter().all(|it| it.1 == callers[0].1 && it.1 > 0),
            "the callers' answers differ: {callers:?}"
        );
        rounds.push(
            [bare, callers[0].0, callers[1].0, callers[2].0]
                .map(|seconds| seconds * 1e9 / linked.len() as f64),
        );
    }

    println!(
        "\n| a live process, demangled | first round, ns an address | later rounds |\n| --- | --- | --- |"
    );
    for (position, caller) in ["the bare reader, mangled", "Rust", "C", "Go"].into_iter().enumerate() {
        let later = measure::median(rounds[1..].iter().map(|round| round[position]).collect());
        println!("| {caller} | {:.0} | {later:.0} |", rounds[0][position]);
    }
    for (position, language, most) in [(1, "Rust", 2.0), (2, "C", 3.0), (3, "Go", 5.0)] {
        let what = format!("a live {}, demangled, from {language}: time, to the bare reader's", subject.name);
        scores.add(what, Target::AtMost(most), rounds[1..].iter().map(|round| round[position] / round[0]));
    }
    Ok(())
}
