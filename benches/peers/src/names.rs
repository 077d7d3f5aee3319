//! Queries by name, where one kind could be much slower than another.

use crate::scores::{Scores, Target};
use crate::{builders, corpus, measure};
use anyhow::Result;
use std::fs;
use std::path::Path;
use symidx_reader::MappedIndex;

const ROUNDS: usize = 7;

/// `count` of the first object's function names, evenly spread.
fn functions(index: &Path, count: usize, keep: impl Fn(&str) -> bool) -> Result<Vec<String>> {
    let index = MappedIndex::open(index)?;
    let symbols = index.index().main_object().symbols().flatten().filter(|symbol| symbol.is_code);
    let names: Vec<_> = symbols.map(|symbol| symbol.name.to_string()).filter(|name| keep(name)).collect();
    Ok(names.iter().step_by(names.len() / count).take(count).cloned().collect())
}

/// The CPU time that the first list takes, over that of the second, in each round.
fn ratios(index: &Path, scratch: &Path, lists: [&[String]; 2]) -> Result<Vec<f64>> {
    let files = [scratch.join("first names"), scratch.join("second names")];
    let mut jobs = Vec::new();
    for (file, list) in files.iter().zip(lists) {
        fs::write(file, list.join("\n"))?;
        jobs.push((corpus::symidx(["lookup".as_ref(), "--name".as_ref(), index])?, Some(file.as_path())));
    }
    Ok(measure::in_turns(&jobs, ROUNDS)?
        .iter()
        .map(|round| round[0].cpu_seconds / round[1].cpu_seconds)
        .collect())
}

pub fn in_bundle(bundle: &Path, scratch: &Path, scores: &mut Scores) -> Result<()> {
    let present = functions(bundle, 20_000, |name| !name.starts_with("__pfx_"))?;
    let missing: Vec<_> = present.iter().map(|name| format!("{name}_absent")).collect();
    let ratios = ratios(bundle, scratch, [&missing, &present])?;
    scores.add("a name that the bundle lacks: time, to one that it has", Target::AtMost(3.0), ratios);
    Ok(())
}

pub fn demangled(scratch: &Path, scores: &mut Scores) -> Result<()> {
    let index = scratch.join("index");
    for (name, package) in
        [("ceph-osd", "ceph-osd-dbg"), ("OpenVDB", "libopenvdb10.0"), ("Qt Quick", "libqt6quick6")]
    {
        measure::command(builders::command("symidx", &corpus::largest(package)?, &index)?, 1)?;
        let mangled = functions(&index, 200, |name| name.starts_with("_ZN") && !name.contains('.'))?;
        let names: Vec<String> =
            mangled.iter().map(|name| symidx_symbolizer::demangle(name).into()).collect();
        let ratios = ratios(&index, scratch, [&names, &names[100..102]])?;
        scores.add(format!("200 demangled names in {name}: time, to 2 of them"), Target::AtMost(2.0), ratios);
    }
    Ok(())
}
