//! One ELF file: index size, build cost, and lookups.

use crate::builders::{self, BUILDERS, map};
use crate::measure::{self, least};
use crate::readers::{self, Lookup, Sink};
use crate::scores::{Scores, Target};
use crate::{command_line, corpus, first_answer};
use anyhow::{Context, Result};
use std::fs;
use std::path::Path;
use symidx_reader::{Index, MappedIndex};

const ADDRESSES: usize = 200_000;
pub const BATCH: usize = 64;
const BUILD_ROUNDS: usize = 5;
pub const LOOKUP_ROUNDS: usize = 7;
const DATA_LIMIT: usize = 256 << 20;

/// Addresses drawn uniformly from the bytes of functions, the same in every run.
fn sample(index: &Index<'_>) -> Result<Vec<u64>> {
    let mut functions = index.main_object().symbols().collect::<Result<Vec<_>, _>>()?;
    functions
        .retain(|symbol| symbol.is_code && symbol.size > 0 && !symbol.name.to_string().starts_with("__pfx_"));
    functions.dedup_by_key(|symbol| symbol.start);
    let ends: Vec<u64> = functions
        .iter()
        .scan(0, |total, symbol| {
            *total += symbol.size;
            Some(*total)
        })
        .collect();
    let total = *ends.last().context("no functions")?;
    let mut state = 0x9e37_79b9_7f4a_7c15_u64;
    let addresses = (0..ADDRESSES).map(|_| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        let byte = (state >> 24) % total;
        let function = ends.partition_point(|&end| end <= byte);
        functions[function].start + functions[function].size - (ends[function] - byte)
    });
    Ok(addresses.collect())
}

/// An input, and how far its figures have targets.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub name: &'a str,
    pub elf: &'a Path,
    pub scratch: &'a Path,
}

impl Subject<'_> {
    /// Only the two large inputs have targets for the builder and the reader.
    fn target(self, target: Target) -> Target {
        if matches!(self.name, "vmlinux" | "ceph-osd") { target } else { Target::None }
    }
}

pub fn compare(subject: Subject<'_>, scores: &mut Scores) -> Result<()> {
    println!("\n## {}, {:.0} MB\n", subject.name, fs::metadata(subject.elf)?.len() as f64 / 1e6);
    compare_builds(subject, scores)?;
    let path = subject.scratch.join("symidx");
    let index = MappedIndex::open(&path)?;
    let addresses = sample(index.index())?;
    compare_lookups(subject, index.index(), &addresses, scores)?;
    first_answer::compare(subject, &path, &addresses, scores)?;
    command_line::compare(subject, &path, &addresses, scores)
}

/// What stands on the reader for a large C++ program, beside the reader.
/// Gives `work` the subject's index, and the addresses to ask for.
pub fn with_addresses(
    subject: Subject<'_>,
    work: impl FnOnce(&Index<'_>, &[u64]) -> Result<()>,
) -> Result<()> {
    let path = subject.scratch.join("symidx");
    measure::command(builders::command("symidx", subject.elf, &path)?, 1)?;
    let index = MappedIndex::open(&path)?;
    work(index.index(), &sample(index.index())?)
}

fn compare_builds(subject: Subject<'_>, scores: &mut Scores) -> Result<()> {
    let Subject { name, elf, scratch } = subject;
    let jobs =
        BUILDERS.iter().map(|builder| Ok((builders::command(builder, elf, &scratch.join(builder))?, None)));
    let rounds = measure::in_turns(&jobs.collect::<Result<Vec<_>>>()?, BUILD_ROUNDS)?;
    println!("| builder | index, MB | build, s | peak RSS, MB |\n| --- | --- | --- | --- |");
    for (position, builder) in BUILDERS.iter().enumerate() {
        let (size, cost) =
            (fs::metadata(scratch.join(builder))?.len() as f64 / 1e6, measure::typical(&rounds, position));
        println!("| {builder} | {size:.2} | {:.2} | {:.0} |", cost.seconds, cost.peak_megabytes);
    }
    let speeds =
        rounds.iter().map(|round| least(round[1..].iter().map(|peer| peer.seconds)) / round[0].seconds);
    scores.add(
        format!("building {name}: speed, to the fastest peer's"),
        subject.target(Target::AtLeast(5.0)),
        speeds,
    );
    let peaks = rounds
        .iter()
        .map(|round| round[0].peak_megabytes / least(round[1..].iter().map(|it| it.peak_megabytes)));
    scores.add(
        format!("building {name}: peak RSS, to the leanest peer's"),
        subject.target(Target::AtMost(0.35)),
        peaks,
    );

    if let target @ Target::AtLeast(_) = subject.target(Target::AtLeast(100.0)) {
        let (output, expected) = (scratch.join("limited"), fs::read(scratch.join("symidx"))?);
        let build = builders::command("symidx", elf, &output)?;
        let mut limited = corpus::command("prlimit", [format!("--data={DATA_LIMIT}")]);
        limited.arg(build.get_program()).args(build.get_args());
        let mut is_same = || {
            limited.output().is_ok_and(|it| it.status.success())
                && fs::read(&output).is_ok_and(|it| it == expected)
        };
        let share = 100.0 * (0..BUILD_ROUNDS).filter(|_| is_same()).count() as f64 / BUILD_ROUNDS as f64;
        scores.add(
            format!("building {name} in {} MiB of data: runs with the same bytes, %", DATA_LIMIT >> 20),
            target,
            [share],
        );
    }
    Ok(())
}

fn compare_lookups(
    subject: Subject<'_>,
    index: &Index<'_>,
    addresses: &[u64],
    scores: &mut Scores,
) -> Result<()> {
    let Subject { name, elf, scratch } = subject;
    let (gsym, symcache) = (map(&scratch.join("gsym-rs"))?, map(&scratch.join("symbolic-symcache"))?);
    let load_address = symbolic_debuginfo::Object::parse(&map(elf)?)?.load_address();
    let mut readers: [(&str, Lookup<'_>); 5] = [
        ("symidx", readers::symidx(index)),
        ("blazesym, on llvm-gsymutil's file", readers::blazesym(&scratch.join("llvm-gsymutil"))),
        ("gsym-rs", readers::gsym_rs(&gsym)?),
        ("symbolic-symcache", readers::symcache(&symcache, load_address)?),
        ("addr2line, on the DWARF, warm", readers::addr2line(elf)?),
    ];
    // Contenders take turns, so that a busy moment on the machine slows them alike.
    let mut times = vec![[Vec::new(), Vec::new()]; readers.len()];
    let mut frames = vec![0; readers.len()];
    for round in 0..=LOOKUP_ROUNDS {
        for (position, (_, lookup)) in readers.iter_mut().enumerate() {
            for (times, size) in times[position].iter_mut().zip([1, BATCH]) {
                let mut sink = Sink::default();
                let seconds = measure::seconds(|| {
                    addresses.chunks(size).for_each(|addresses| lookup(addresses, &mut sink))
                });
                // The first round faults pages in and fills the peers' caches.
                times.extend((round > 0).then_some(seconds * 1e9 / addresses.len() as f64));
                frames[position] = sink.frames;
            }
        }
    }

    println!(
        "\n| reader | one lookup, ns | in a batch of {BATCH}, ns | frames an address |\n| --- | --- | --- | --- |"
    );
    for (((name, _), times), frames) in readers.iter().zip(&times).zip(frames) {
        let [single, batch] = times.clone().map(measure::median);
        println!("| {name} | {single:.0} | {batch:.0} | {:.2} |", frames as f64 / addresses.len() as f64);
    }
    for (column, how, target) in [(0, "one address at a time", 6.0), (1, "in a batch", 15.0)] {
        let ratio =
            |round: usize| least(times[1..].iter().map(|peer| peer[column][round])) / times[0][column][round];
        let what = format!("the bare reader on {name}, {how}: speed, to the fastest peer's");
        scores.add(what, subject.target(Target::AtLeast(target)), (0..LOOKUP_ROUNDS).map(ratio));
    }
    Ok(())
}
