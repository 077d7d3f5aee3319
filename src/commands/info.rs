use crate::style::Style;
use crate::target::{DebugSearch, TARGET_HELP, target_parser};
use anyhow::{Result, bail};
use serde::Serialize;
use std::fmt;
use std::io::{self, BufWriter, Write};
use symidx_format::container::{Container, VERSION};
use symidx_symbolizer::report::Hex;
use symidx_symbolizer::{Indexed, Target, printable};

#[derive(clap::Args)]
pub struct Info {
    #[arg(help = TARGET_HELP, value_parser = target_parser())]
    target: Target,
    /// Print JSON: one line for each index
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    search: DebugSearch,
}

#[derive(Serialize)]
struct IndexReport {
    version: u32,
    builder_revision: u32,
    first_use: bool,
    size: usize,
    sections: Vec<SectionSize>,
    objects: Vec<ObjectReport>,
}

#[derive(Serialize)]
struct SectionSize {
    name: String,
    size: usize,
}

#[derive(Serialize)]
struct ObjectReport {
    name: String,
    build_id: Option<String>,
    content_id: bool,
    kernel_release: Option<String>,
    machine: u16,
    relocatable: bool,
    holds: Vec<&'static str>,
    symbols: usize,
    unwind_rows: usize,
    types: Vec<String>,
    segments: Vec<SegmentReport>,
    sections: Vec<SectionReport>,
}

#[derive(Serialize)]
struct SegmentReport {
    address: Hex,
    memory_size: u64,
    file_offset: u64,
    file_size: u64,
}

#[derive(Serialize)]
struct SectionReport {
    name: String,
    address: Hex,
    size: u64,
    executable: bool,
}

/// What an object holds, in words.
pub fn holds(indexed: &Indexed) -> Vec<&'static str> {
    let object = indexed.object();
    let all = [
        (if object.has_all_symbols() { "symbols" } else { "exported_symbols" }, true),
        ("lines", object.has_lines()),
        ("columns", object.has_columns()),
        ("segments", object.segments().next().is_some()),
        ("unwind_rows", object.has_unwind_rows()),
        ("types", object.has_types()),
        ("calls", object.has_calls()),
        ("slim", object.is_slim()),
        ("incomplete", object.is_incomplete()),
    ];
    all.into_iter().filter_map(|(word, is_held)| is_held.then_some(word)).collect()
}

fn describe_object(indexed: &Indexed) -> Result<ObjectReport> {
    let object = indexed.object();
    let segments = object.segments().map(|segment| SegmentReport {
        address: Hex(segment.address),
        memory_size: segment.memory_size,
        file_offset: segment.file_offset,
        file_size: segment.file_size,
    });
    let sections = object.sections().map(|section| {
        section.map(|section| SectionReport {
            name: section.name.to_string(),
            address: Hex(section.address),
            size: section.size,
            executable: section.executable,
        })
    });
    Ok(ObjectReport {
        name: indexed.name(),
        build_id: indexed.build_id().map(|id| id.to_string()),
        content_id: object.has_content_id(),
        kernel_release: object.kernel_release()?.map(|release| release.to_string()),
        machine: object.machine(),
        relocatable: object.is_relocatable(),
        holds: holds(indexed),
        symbols: object.symbols().count(),
        unwind_rows: object.unwind_rows().try_fold(0, |count, row| row.map(|_| count + 1))?,
        types: object
            .type_layouts()
            .map(|layout| layout.map(|layout| layout.name.to_string()))
            .collect::<Result<_, _>>()?,
        segments: segments.collect(),
        sections: sections.collect::<Result<_, _>>()?,
    })
}

fn describe(indexed: &Indexed) -> Result<IndexReport> {
    let bytes = indexed.file().bytes();
    let sections = Container::parse(bytes)?
        .sections()
        .map(|section| SectionSize { name: section.kind.to_string(), size: section.bytes.len() });
    let objects = indexed.siblings().map(|object| describe_object(&object));
    Ok(IndexReport {
        version: VERSION,
        builder_revision: indexed.file().index().builder_revision(),
        first_use: indexed.file().index().is_made_on_first_use(),
        size: bytes.len(),
        sections: sections.collect(),
        objects: objects.collect::<Result<_>>()?,
    })
}

impl fmt::Display for IndexReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "format version {}, {} bytes", self.version, self.size)?;
        let occasion = if self.first_use { ", on first use" } else { "" };
        writeln!(f, "made by builder revision {}{occasion}", self.builder_revision)?;
        for SectionSize { name, size } in &self.sections {
            writeln!(f, "  {name:<14}{size:>11}{:>7.1}%", 100.0 * *size as f64 / self.size as f64)?;
        }
        write!(f, "objects: {}", self.objects.len())?;
        for object in &self.objects {
            let name = [Some(&*object.name), object.kernel_release.as_deref()]
                .into_iter()
                .flatten()
                .collect::<Vec<_>>()
                .join(" ");
            let kind = if object.content_id { "content ID" } else { "build ID" };
            let (id, machine) = (object.build_id.as_deref().unwrap_or("none"), machine_name(object.machine));
            write!(
                f,
                "\n  {}: {kind} {id}, {machine}, {} names; holds {}",
                printable(&name),
                object.symbols,
                object.holds.join(", ")
            )?;
            if object.unwind_rows > 0 {
                write!(f, "\n    unwind rows: {}", object.unwind_rows)?;
            }
            if !object.types.is_empty() {
                write!(f, "\n    types: {}", printable(&object.types.join(", ")))?;
            }
        }
        Ok(())
    }
}

fn machine_name(machine: u16) -> String {
    let known = [
        (3, "i386"),
        (21, "ppc64"),
        (22, "s390"),
        (40, "arm"),
        (62, "x86-64"),
        (183, "aarch64"),
        (243, "riscv"),
    ];
    known
        .iter()
        .find(|(number, _)| *number == machine)
        .map_or_else(|| format!("machine {machine}"), |(_, name)| (*name).into())
}

impl Info {
    pub fn run(self) -> Result<()> {
        let space = self.search.open(&self.target, None)?;
        space.require_symbols()?;
        let mut indexes: Vec<_> = space.modules().iter().filter_map(|module| module.indexed()).collect();
        indexes.dedup_by(|a, b| std::ptr::eq(a.file(), b.file()));
        if indexes.is_empty() {
            bail!(
                "the store has no bundle for this kernel, so its names come from kallsyms; see `symidx build-kernel`"
            );
        }
        let reports = indexes.into_iter().map(describe).collect::<Result<Vec<_>>>()?;
        let mut out = BufWriter::new(io::stdout().lock());
        reports
            .iter()
            .try_for_each(|report| Style { json: self.json, no_demangle: true }.print(&mut out, report))?;
        Ok(out.flush()?)
    }
}
