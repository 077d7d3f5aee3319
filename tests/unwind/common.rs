//! What this suite shares with the system tests: the oracles, and walking samples.

use std::collections::HashMap;
use symidx_reader::Index;
use symidx_reader::unwind::{Registers, Rule, StackCopy, Stop, Unwinder};
use symidx_test_support::{Sandbox, Value, hex, json_lines};

/// A sandbox that holds the fixtures.
pub fn sandbox() -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.sh("cp \"$REPO\"/tests/unwind/fixtures/* .");
    sandbox
}

/// A range, and its rules as `CFA RA FP`.
pub type Row = (u64, u64, String);

pub fn parse_rows(text: &str) -> Vec<Row> {
    let parse = |line: &str| {
        let [start, end, cfa, ra, fp] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
        (hex(start), hex(end), format!("{cfa} {ra} {fp}"))
    };
    text.lines().map(parse).collect()
}

fn joined(mut rows: Vec<Row>) -> Vec<Row> {
    rows.retain(|(start, end, _)| start < end);
    rows.sort();
    rows.dedup_by(|next, last| {
        let continues = last.1 == next.0 && last.2 == next.2;
        last.1 = if continues { next.1 } else { last.1 };
        continues
    });
    rows
}

fn readelf_rows(sandbox: &Sandbox, file: &str) -> Vec<Row> {
    let text = sandbox.sh(&format!("readelf --debug-dump=frames-interp,no-follow-links {file}"));
    let (mut rows, mut initial) = (Vec::new(), HashMap::new());
    for entry in text.split("\n\n") {
        let words =
            |line| str::split_whitespace(line).filter(|word| !word.starts_with('(')).collect::<Vec<_>>();
        let mut lines = entry.trim().lines().map(words);
        let (title, columns) = (lines.next().unwrap_or_default(), lines.next().unwrap_or_default());
        let mut table: Vec<_> = lines
            .map(|cells| {
                let cell = |names: &[&str]| {
                    columns.iter().position(|name| names.contains(name)).map_or("u", |at| cells[at])
                };
                (hex(cells[0]), format!("{} {} {}", cells[1], cell(&["ra"]), cell(&["rbp", "x29"])))
            })
            .collect();
        match title[..] {
            [offset, _, _, "CIE", ..] => drop(initial.insert(offset, table.pop())),
            [_, _, _, "FDE", cie, range] => {
                let (start, end) =
                    range[3..].split_once("..").map(|(start, end)| (hex(start), hex(end))).unwrap();
                // readelf prints no table for a function that keeps the initial rules.
                if table.is_empty() {
                    table.push((start, initial[&cie[4..]].clone().unwrap().1));
                }
                let ends = table.iter().skip(1).map(|row| row.0.min(end)).chain([end]);
                rows.extend(table.iter().zip(ends).map(|((start, rules), end)| (*start, end, rules.clone())));
            }
            _ => {}
        }
    }
    joined(rows)
}

/// Checks that `target` has readelf's rules for `file` at every address, and no others but derived
/// ones. Returns how many rows it has, and how many of those are derived.
#[track_caller]
pub fn assert_rows_equal_readelf(sandbox: &Sandbox, target: &str, file: &str) -> (usize, usize) {
    let rows = parse_rows(&sandbox.sh(&format!("symidx export {target} --format unwind")));
    let details = json_lines(&sandbox.sh(&format!("symidx export {target} --format unwind --json")));
    assert!(rows.len() == details.len() && rows.is_sorted());
    let stated: Vec<_> = rows.iter().zip(&details).filter(|(_, row)| row["derived"] == false).collect();
    let (ours, theirs) =
        (joined(stated.iter().map(|(row, _)| (*row).clone()).collect()), readelf_rows(sandbox, file));
    ours.iter().zip(&theirs).for_each(|(ours, theirs)| assert_eq!(ours, theirs, "{file}: {:x}", ours.0));
    assert!(
        ours.len() == theirs.len() && !ours.is_empty(),
        "{file}: {} rows, not {}",
        ours.len(),
        theirs.len()
    );
    (rows.len(), rows.len() - stated.len())
}

/// The indexes of a process's files, each with its load bias.
pub struct Modules(Vec<(u64, Vec<u8>)>);

impl Modules {
    pub fn index<'a>(sandbox: &Sandbox, files: impl Iterator<Item = (u64, &'a str)>) -> Self {
        let index = |(bias, path)| {
            sandbox.sh(&format!("symidx build --unwind --no-columns {path} -o module.symidx"));
            (bias, sandbox.read("module.symidx"))
        };
        let mut modules: Vec<_> = files.map(index).collect();
        modules.sort_by_key(|module| module.0);
        Self(modules)
    }

    pub fn rule(&self, address: u64) -> Result<Option<Rule>, symidx_reader::Error> {
        let Some((bias, bytes)) = self.0.iter().rfind(|(bias, _)| *bias <= address) else { return Ok(None) };
        Index::parse(bytes)?.unwind_rule(address - bias)
    }

    /// The program counters of a stack, and why the walk ended early if it did.
    pub fn walk(&self, registers: Registers, stack: StackCopy<'_>) -> (Vec<u64>, Option<Stop>) {
        let frames: Vec<_> = Unwinder::new(registers, &[stack], |address| self.rule(address)).collect();
        (frames.iter().flatten().map(|frame| frame.pc).collect(), frames.last().unwrap().err())
    }
}

/// How the samples of `sampler.c` went.
#[derive(Debug, Default)]
pub struct Tally {
    pub complete: usize,
    /// Of the complete ones: those that start in a PLT stub, and those that cross a signal frame.
    pub in_plt: usize,
    pub through_signal: usize,
    /// Those that stopped in the lazy binder, whose frame hangs on `rbx`.
    pub in_binder: usize,
}

/// Runs a build of `sampler.c`, and checks that each copy of its stack unwinds to libgcc's frames.
#[track_caller]
pub fn assert_samples_unwind(sandbox: &Sandbox, command: &str) -> Tally {
    let output = sandbox.sh(command);
    let files = output.lines().filter_map(|line| line.strip_prefix("module ")?.split_once(' '));
    let modules = Modules::index(sandbox, files.map(|(bias, path)| (hex(bias), path)));
    let numbers = |part: &str| {
        part.split_whitespace().map(|word| if word == "(nil)" { 0 } else { hex(word) }).collect()
    };
    let (mut tally, mut next_callers, mut unchecked) = (Tally::default(), Vec::new(), None);
    for line in output.lines().rev().filter_map(|line| line.strip_prefix("sample ")) {
        let [pc, values, expected, stack] = &line.split(';').map(numbers).collect::<Vec<Vec<u64>>>()[..]
        else {
            panic!()
        };
        let registers = match values.len() {
            16 => Registers::x86_64(pc[0], values[7], values[6]),
            _ => Registers::aarch64(pc[0], values[31], values[29], values[30]),
        };
        let registers =
            values.iter().zip(0..).fold(registers, |all, (&value, number)| all.with(number, value));
        let bytes: Vec<_> = stack[1..].iter().flat_map(|word| word.to_le_bytes()).collect();
        let (frames, stop) = modules.walk(registers, StackCopy { address: stack[0], bytes: &bytes });

        let first = modules.rule(pc[0]).unwrap().unwrap_or_else(|| panic!("no rule at {:x}", pc[0]));
        // libgcc knows such a trampoline only at its first instruction, which has the same callers.
        if first.is_derived && first.is_signal_frame && expected.len() == 1 {
            unchecked = Some((frames[1..].to_vec(), stop));
            continue;
        }
        if let Some(walk) = unchecked.take() {
            assert_eq!(walk, (expected[1..].to_vec(), None));
        }
        let is_derived_stub = first.is_derived && !first.is_signal_frame;
        // libgcc is lost in a stub without unwind info, which has the callers of the code that it jumps to.
        let expected = if is_derived_stub { [pc, &next_callers[..]].concat() } else { expected.clone() };
        next_callers = expected[1..].to_vec();
        if stop == Some(Stop::UnknownRegister(3)) {
            assert!(expected.starts_with(&frames), "{frames:x?} does not start {expected:x?}");
            tally.in_binder += 1;
            continue;
        }
        assert!(frames == expected && stop.is_none(), "{frames:x?} ({stop:?}) is not {expected:x?}");
        let is_signal_frame =
            |&pc: &u64| modules.rule(pc - 1).unwrap().is_some_and(|rule| rule.is_signal_frame);
        tally.complete += 1;
        tally.in_plt +=
            usize::from(is_derived_stub || matches!(first.cfa, symidx_reader::unwind::Cfa::Plt { .. }));
        tally.through_signal += usize::from(frames[1..].iter().any(is_signal_frame));
    }
    tally
}

/// The types that `symidx export ARGUMENTS --format types` gives.
#[track_caller]
pub fn export_types(sandbox: &Sandbox, arguments: &str) -> Vec<Value> {
    let report = json_lines(&sandbox.sh(&format!("symidx export {arguments} --format types"))).remove(0);
    report["types"].as_array().unwrap().clone()
}

pub fn field_names(layout: &Value) -> Vec<&str> {
    layout["fields"].as_array().unwrap().iter().map(|field| field["name"].as_str().unwrap()).collect()
}

/// Has `compiler` check every size and offset of `types`, which `prelude` defines, and returns how many fields
/// that was. `runner` runs the program that finds the bit fields.
#[track_caller]
pub fn assert_compiler_agrees(
    sandbox: &Sandbox,
    types: &[Value],
    prelude: &str,
    compiler: &str,
    runner: &str,
) -> usize {
    let (mut checks, mut count) = (String::new(), 0);
    for layout in types {
        let name = layout["name"].as_str().unwrap();
        checks += &format!("CHECK(sizeof({name}) == {});\n", layout["size"]);
        for (path, field) in field_names(layout).into_iter().zip(layout["fields"].as_array().unwrap()) {
            let [offset, size, first, width] =
                ["offset", "size", "bit_offset", "bit_size"].map(|key| &field[key]);
            count += 1;
            checks += &match (width.is_null(), size == 0) {
                (false, _) => format!(
                    "{{ static {name} object; memset(&object, 0, sizeof object); object.{path}--;
                        CHECK(has_only_bits(&object, sizeof object, {first}, {width}));
                        CHECK({offset} == {first} / 8 && {offset} + {size} == ({first} + {width} + 7) / 8); }}\n"
                ),
                // A flexible array has no `sizeof`.
                (true, true) => format!("CHECK(OFFSET({name}, {path}) == {offset});\n"),
                (true, false) => format!("CHECK(OFFSET({name}, {path}) == {offset} && sizeof((({name} *)0)->{path}) == {size});\n"),
            };
        }
    }
    let program = format!(
        r#"{prelude}
        #include <stddef.h>
        #include <stdio.h>
        #include <string.h>
        #define CHECK(fact) if (!(fact)) return puts("false: " #fact), 1
        #ifdef __cplusplus
        #define OFFSET(type, path) ((char *)&((type *)4096)->path - (char *)4096)
        #else
        #define OFFSET offsetof
        #endif
        static int has_only_bits(const void *object, size_t size, size_t first, size_t width) {{
            for (size_t bit = 0; bit < size * 8; bit++) {{
                int shift = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? 7 - bit % 8 : bit % 8;
                if ((((const unsigned char *)object)[bit / 8] >> shift & 1) != (bit >= first && bit < first + width))
                    return 0;
            }}
            return 1;
        }}
        int main(void) {{ {checks} return 0; }}"#
    );
    sandbox.write("check.c", program).sh(&format!("{compiler} -w check.c -o check && {runner} ./check"));
    count
}

/// The arguments that ask for every kind of type in `shapes.h`.
pub const SHAPES: &str =
    "--type 'struct shape' --type fixed_point --type unnamed_t --type port_t --type 'union word'";
