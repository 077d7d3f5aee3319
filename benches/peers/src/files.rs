//! One ELF file: index size, build cost, and lookups.

use crate::builders::{self, BUILDERS, map};
use crate::corpus;
use crate::measure::{self, Cost};
use crate::readers::{self, Lookup, Sink};
use anyhow::{Context, Result};
use std::fs;
use std::path::Path;
use std::process::Command;
use symidx_reader::{Index, MappedIndex};

const ADDRESSES: usize = 200_000;
const BATCH: usize = 64;
const BUILD_RUNS: usize = 3;
const LOOKUP_ROUNDS: usize = 7;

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

pub fn compare(name: &str, elf: &Path, scratch: &Path) -> Result<()> {
    println!("\n## {name}, {:.0} MB\n", fs::metadata(elf)?.len() as f64 / 1e6);
    compare_builds(elf, scratch)?;
    let index = MappedIndex::open(scratch.join("symidx"))?;
    let addresses = sample(index.index())?;
    compare_lookups(elf, scratch, index.index(), &addresses)?;

    let address = format!("{:#x}", addresses[0]);
    let ours = measure::command(
        Command::new(corpus::symidx()?).arg("lookup").arg(scratch.join("symidx")).arg(&address),
        21,
    )?;
    let llvm = measure::command(Command::new("llvm-symbolizer-22").arg("--obj").arg(elf).arg(&address), 5)?;
    let show = |cost: Cost| format!("{:.1} ms and {:.1} MB", cost.seconds * 1e3, cost.peak_megabytes);
    println!(
        "\nOne address, whole process: symidx {}, llvm-symbolizer {}: {:.0}x.",
        show(ours),
        show(llvm),
        llvm.seconds / ours.seconds
    );
    Ok(())
}

fn least(values: impl Iterator<Item = f64>) -> f64 {
    values.fold(f64::INFINITY, f64::min)
}

fn compare_builds(elf: &Path, scratch: &Path) -> Result<()> {
    println!("| builder | index, MB | build, s | peak RSS, MB |\n| --- | --- | --- | --- |");
    let mut results = Vec::new();
    for builder in BUILDERS {
        let output = scratch.join(builder);
        let cost = measure::command(&builders::command(builder, elf, &output)?, BUILD_RUNS)?;
        let size = fs::metadata(output)?.len() as f64 / 1e6;
        println!("| {builder} | {size:.2} | {:.2} | {:.0} |", cost.seconds, cost.peak_megabytes);
        results.push((size, cost));
    }
    let ((size, cost), peers) = (results[0], &results[1..]);
    println!(
        "\nSize {:.3} of llvm-gsymutil's; build {:.2}x the fastest peer, in {:.2} of the leanest's memory.\n",
        size / peers[0].0,
        least(peers.iter().map(|(_, peer)| peer.seconds)) / cost.seconds,
        cost.peak_megabytes / least(peers.iter().map(|(_, peer)| peer.peak_megabytes)),
    );
    Ok(())
}

fn compare_lookups(elf: &Path, scratch: &Path, index: &Index<'_>, addresses: &[u64]) -> Result<()> {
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
        "| reader | one lookup, ns | in a batch of {BATCH}, ns | frames an address |\n| --- | --- | --- | --- |"
    );
    let medians: Vec<[f64; 2]> = times.into_iter().map(|times| times.map(measure::median)).collect();
    for (((name, _), [single, batch]), frames) in readers.iter().zip(&medians).zip(frames) {
        println!("| {name} | {single:.0} | {batch:.0} | {:.2} |", frames as f64 / addresses.len() as f64);
    }
    let ratio = |column: usize| least(medians[1..].iter().map(|peer| peer[column])) / medians[0][column];
    println!("\nOne lookup {:.2}x the fastest peer; a batch {:.2}x.", ratio(0), ratio(1));
    Ok(())
}
