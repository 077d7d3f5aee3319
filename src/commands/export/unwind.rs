//! `export --format unwind`: text, JSON and the flat table.

use super::Export;
use super::source::Source;
use crate::report::print_json;
use anyhow::{Context, Result, bail};
use serde::Serialize;
use std::io::Write;
use symidx_format::unwind::flat;
use symidx_reader::unwind::{Architecture, Cfa, Saved, UnwindRow};
use symidx_trace::internal::Hex;

pub fn write(export: &Export, out: &mut impl Write) -> Result<()> {
    let sources = export.sources()?;
    let (name, machine) = (sources[0].indexed.name(), sources[0].indexed.object().machine());
    let architecture = Architecture::of_machine(machine)
        .with_context(|| format!("{name}: unwind rows of machine {machine} need a newer symidx"))?;
    let mut rows = Vec::new();
    for source in sources.iter().filter(|source| source.indexed.object().machine() == machine) {
        place_rows(source, &mut rows).with_context(|| source.indexed.name())?;
    }
    if rows.is_empty() {
        bail!(
            "{name}: no unwind row has a known address; check --section, or give a kernel's slide in --layout"
        );
    }
    rows.sort_by_key(|row| row.start);
    if let Some(pair) = rows.windows(2).find(|pair| pair[0].end > pair[1].start) {
        bail!("{name}: two modules or sections claim {:#x}", pair[1].start);
    }
    if export.binary {
        let table = flat::write(rows.iter().map(|row| (row.start..row.end, row.rule)), machine)
            .with_context(|| {
                format!("{name}: too large: a flat table has at most {} rows", flat::MAX_ROWS)
            })?;
        return Ok(out.write_all(&table)?);
    }
    let spelling = Spelling(architecture);
    for row in rows {
        if export.json {
            print_json(out, &spelling.report(&row))?;
        } else {
            let [ra, fp] = [row.rule.return_address, row.rule.frame_pointer].map(saved_text);
            writeln!(out, "{:x} {:x} {} {ra} {fp}", row.start, row.end, spelling.cfa_text(row.rule.cfa))?;
        }
    }
    Ok(())
}

fn place_rows(source: &Source, placed: &mut Vec<UnwindRow>) -> Result<(), symidx_reader::Error> {
    let rows = source.indexed.object().unwind_rows().collect::<Result<Vec<_>, _>>()?;
    for (range, shown) in source.placements.iter().filter(|(range, _)| !range.is_empty()) {
        let from_start = &rows[rows.partition_point(|row| row.end <= range.start)..];
        for mut row in from_start.iter().copied().take_while(|row| row.start < range.end) {
            [row.start, row.end] = [row.start, row.end]
                .map(|address| shown.saturating_add(address.clamp(range.start, range.end) - range.start));
            placed.push(row);
        }
    }
    Ok(())
}

/// As readelf spells it, less the name that it puts in brackets after `r5`.
fn saved_text(saved: Saved) -> String {
    match saved {
        Saved::Unspecified | Saved::Undefined => "u".into(),
        Saved::Same => "s".into(),
        Saved::AtCfa(offset) => format!("c{offset:+}"),
        Saved::CfaPlus(offset) => format!("v{offset:+}"),
        Saved::InRegister(register) => format!("r{register}"),
        Saved::UnsupportedValue => "vexp".into(),
        _ => "exp".into(),
    }
}

#[derive(Serialize)]
struct RowReport {
    start: Hex,
    end: Hex,
    cfa: Place,
    ra: Place,
    fp: Place,
    sp: Place,
    signal_frame: bool,
    outermost: bool,
    ra_signed: bool,
    derived: bool,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Place {
    Unsupported,
    Undefined,
    Register { register: String, offset: i32 },
    AtRegister { register: String, offset: i32, addend: u32 },
    Plt { offset: i32, threshold: u8 },
    Cfa { offset: i32 },
    AtCfa { offset: i32 },
}

#[derive(Clone, Copy)]
struct Spelling(Architecture);

impl Spelling {
    fn register(self, register: u8) -> String {
        const X86_64: [&str; 8] = ["rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp"];
        match (self.0, register) {
            (Architecture::X86_64, 0..8) => X86_64[usize::from(register)].into(),
            (Architecture::X86_64, 16) => "rip".into(),
            (Architecture::Aarch64, 0..31) => format!("x{register}"),
            (Architecture::Aarch64, 31) => "sp".into(),
            _ => format!("r{register}"),
        }
    }

    fn cfa_text(self, cfa: Cfa) -> String {
        match cfa {
            Cfa::Register { register, offset } => format!("{}{offset:+}", self.register(register)),
            _ => "exp".into(),
        }
    }

    /// Where the caller's value of `own` is.
    fn place(self, own: u8, saved: Saved) -> Place {
        match saved {
            Saved::Unspecified if own == self.0.stack_pointer() => Place::Cfa { offset: 0 },
            Saved::Unspecified | Saved::Same => Place::Register { register: self.register(own), offset: 0 },
            Saved::Undefined => Place::Undefined,
            Saved::AtCfa(offset) => Place::AtCfa { offset },
            Saved::CfaPlus(offset) => Place::Cfa { offset },
            Saved::InRegister(other) => Place::Register { register: self.register(other), offset: 0 },
            Saved::AtRegister { register, offset } => {
                Place::AtRegister { register: self.register(register), offset, addend: 0 }
            }
            _ => Place::Unsupported,
        }
    }

    fn report(self, &UnwindRow { start, end, rule, .. }: &UnwindRow) -> RowReport {
        RowReport {
            start: Hex(start),
            end: Hex(end),
            cfa: match rule.cfa {
                Cfa::Register { register, offset } => {
                    Place::Register { register: self.register(register), offset }
                }
                Cfa::AtRegister { register, offset, addend } => {
                    Place::AtRegister { register: self.register(register), offset, addend }
                }
                Cfa::Plt { offset, threshold } => Place::Plt { offset, threshold },
                _ => Place::Unsupported,
            },
            ra: self.place(rule.return_register, rule.return_address),
            fp: self.place(self.0.frame_pointer(), rule.frame_pointer),
            sp: self.place(self.0.stack_pointer(), rule.stack_pointer),
            signal_frame: rule.is_signal_frame,
            outermost: rule.is_outermost(),
            ra_signed: rule.is_return_address_signed,
            derived: rule.is_derived,
        }
    }
}
