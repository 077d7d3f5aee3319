//! `export --format unwind`: text and JSON.

use crate::style::print_json;
use anyhow::{Context, Result};
use serde::Serialize;
use std::io::Write;
use symidx_reader::unwind::{Architecture, Cfa, Saved, UnwindRow};
use symidx_symbolizer::UnwindRows;
use symidx_symbolizer::report::Hex;

pub fn write_lines(
    UnwindRows { name, machine, rows, .. }: &UnwindRows,
    is_json: bool,
    out: &mut impl Write,
) -> Result<()> {
    let architecture = Architecture::of_machine(*machine)
        .with_context(|| format!("{name}: unwind rows of machine {machine} need a newer symidx"))?;
    let notation = Notation(architecture);
    for row in rows {
        if is_json {
            print_json(out, &notation.report(row))?;
        } else {
            let [ra, fp] = [row.rule.return_address, row.rule.frame_pointer].map(saved_text);
            writeln!(out, "{:x} {:x} {} {ra} {fp}", row.start, row.end, notation.cfa_text(row.rule.cfa))?;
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
    cfa: RuleReport,
    ra: RuleReport,
    fp: RuleReport,
    sp: RuleReport,
    signal_frame: bool,
    outermost: bool,
    ra_signed: bool,
    derived: bool,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum RuleReport {
    Unsupported,
    Undefined,
    Register { register: String, offset: i32 },
    AtRegister { register: String, offset: i32, addend: u32 },
    Plt { offset: i32, threshold: u8 },
    Cfa { offset: i32 },
    AtCfa { offset: i32 },
}

#[derive(Clone, Copy)]
struct Notation(Architecture);

impl Notation {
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
    fn rule(self, own: u8, saved: Saved) -> RuleReport {
        match saved {
            Saved::Unspecified if own == self.0.stack_pointer() => RuleReport::Cfa { offset: 0 },
            Saved::Unspecified | Saved::Same => {
                RuleReport::Register { register: self.register(own), offset: 0 }
            }
            Saved::Undefined => RuleReport::Undefined,
            Saved::AtCfa(offset) => RuleReport::AtCfa { offset },
            Saved::CfaPlus(offset) => RuleReport::Cfa { offset },
            Saved::InRegister(other) => RuleReport::Register { register: self.register(other), offset: 0 },
            Saved::AtRegister { register, offset } => {
                RuleReport::AtRegister { register: self.register(register), offset, addend: 0 }
            }
            _ => RuleReport::Unsupported,
        }
    }

    fn report(self, &UnwindRow { start, end, rule, .. }: &UnwindRow) -> RowReport {
        RowReport {
            start: Hex(start),
            end: Hex(end),
            cfa: match rule.cfa {
                Cfa::Register { register, offset } => {
                    RuleReport::Register { register: self.register(register), offset }
                }
                Cfa::AtRegister { register, offset, addend } => {
                    RuleReport::AtRegister { register: self.register(register), offset, addend }
                }
                Cfa::Plt { offset, threshold } => RuleReport::Plt { offset, threshold },
                _ => RuleReport::Unsupported,
            },
            ra: self.rule(rule.return_register, rule.return_address),
            fp: self.rule(self.0.frame_pointer(), rule.frame_pointer),
            sp: self.rule(self.0.stack_pointer(), rule.stack_pointer),
            signal_frame: rule.is_signal_frame,
            outermost: rule.is_outermost(),
            ra_signed: rule.is_return_address_signed,
            derived: rule.is_derived,
        }
    }
}
