//! Compares an index with what the addr2line crate reads from the DWARF.

use crate::messages;
use addr2line::Loader;
use anyhow::{Result, anyhow};
use rayon::prelude::*;
use std::ops::Range;
use std::path::Path;
use symidx_builder::Available;
use symidx_builder::Options;
use symidx_reader::{Frame, Object, Text};

const MAX_EXAMPLES: usize = 10;
/// Each thread needs its own reader, with its own copy of the DWARF.
const MAX_THREADS: usize = 2;
const ADDRESSES_PER_STEP: u64 = 1 << 16;

#[derive(Default)]
pub struct Outcome {
    pub addresses: u64,
    pub mismatches: u64,
    pub examples: Vec<String>,
}

/// A frame as the other reader gives it.
struct Expected<'a> {
    function: Option<String>,
    file: Option<&'a str>,
    line: Option<u32>,
    column: Option<u32>,
}

/// Compares every address of `code`.
pub fn compare(
    object: Object<'_>,
    code: &[Range<u64>],
    elf: &Path,
    available: &Available,
    options: &Options<'_>,
) -> Result<Outcome> {
    let path = available.dwarf_file.as_deref().unwrap_or(elf);
    let size = code.iter().fold(0u64, |size, range| size.saturating_add(range.end - range.start));
    if size > symidx_format::limits::MAX_WINDOWS * symidx_format::block::WINDOW_SIZE {
        return Err(anyhow!("{}: too large: its sections claim {size} bytes of code", elf.display()));
    }
    let steps = code.iter().flat_map(|range| {
        range
            .clone()
            .step_by(ADDRESSES_PER_STEP as usize)
            .map(|start| start..range.end.min(start.saturating_add(ADDRESSES_PER_STEP)))
    });
    let steps: Vec<_> = steps.collect();
    messages::start_stage("comparing", steps.len() as u64);
    symidx_builder::start_threads(0);
    let parts = steps.par_chunks(steps.len().div_ceil(MAX_THREADS).max(1)).map(|steps| {
        let failed = |error: &dyn std::fmt::Display| {
            anyhow!("{}: the independent reader failed: {error}", path.display())
        };
        let loader =
            Loader::new_with_sup(path, available.supplement.as_ref()).map_err(|error| failed(&error))?;
        let mut outcome = Outcome::default();
        for step in steps {
            compare_range(object, &loader, step.clone(), options, &mut outcome)
                .map_err(|error| failed(&error))?;
            messages::finish_step();
        }
        Ok(outcome)
    });
    let mut total = Outcome::default();
    for part in parts.collect::<Result<Vec<_>>>()? {
        total.addresses += part.addresses;
        total.mismatches += part.mismatches;
        total.examples.extend(part.examples.into_iter().take(MAX_EXAMPLES - total.examples.len()));
    }
    Ok(total)
}

fn expected_at(loader: &Loader, address: u64) -> Result<Vec<Expected<'_>>, Box<dyn std::error::Error>> {
    let mut frames = loader.find_frames(address)?;
    let mut expected = Vec::new();
    while let Some(frame) = frames.next()? {
        let function = frame.function.map(|name| name.raw_name().map(String::from)).transpose()?;
        let (file, line, column) =
            frame.location.map_or((None, None, None), |at| (at.file, at.line, at.column));
        expected.push(Expected {
            function,
            file,
            line: line.filter(|&line| line != 0),
            column: column.filter(|&column| column != 0),
        });
    }
    Ok(expected)
}

fn compare_range(
    object: Object<'_>,
    loader: &Loader,
    range: Range<u64>,
    options: &Options<'_>,
    outcome: &mut Outcome,
) -> Result<(), Box<dyn std::error::Error>> {
    let mut was_mismatch = false;
    for address in range {
        let found = object.frames(address).collect::<Result<Vec<_>, _>>()?;
        let expected = expected_at(loader, address)?;
        let agrees = match (&found[..], &expected[..]) {
            // A symbol alone; or padding, through which the last line of a function runs on.
            ([] | [Frame { file: None, .. }], []) => true,
            ([] | [Frame { file: None, .. }], [Expected { function: None, .. }]) => {
                let name = found.first().and_then(|frame| frame.function).map(|name| name.to_string());
                name.is_none_or(|name| name.starts_with("__pfx_"))
                    || follows_function(loader, address, &expected[0])?
            }
            _ => {
                found.len() == expected.len()
                    && found.iter().rev().zip(expected.iter().rev()).enumerate().all(
                        |(depth, (found, expected))| {
                            is_same_place(found, expected, object, options)
                                && is_same_function(found, expected, depth == 0)
                        },
                    )
            }
        };
        outcome.addresses += 1;
        outcome.mismatches += u64::from(!agrees);
        if !agrees && !was_mismatch && outcome.examples.len() < MAX_EXAMPLES {
            let found = describe(found.iter().map(|it| (it.function, it.file, it.line, it.column)));
            let expected = describe((expected.iter()).map(|it| {
                (it.function.as_deref().map(Text::from), it.file.map(Text::from), it.line, it.column)
            }));
            outcome
                .examples
                .push(format!("at {address:#x} the index has [{found}], and the DWARF [{expected}]"));
        }
        was_mismatch = !agrees;
    }
    Ok(())
}

/// A chain of functions, files, lines and columns, for a message.
fn describe<'a>(
    frames: impl Iterator<Item = (Option<Text<'a>>, Option<Text<'a>>, Option<u32>, Option<u32>)>,
) -> String {
    let frames = frames.map(|(function, file, line, column)| {
        let [function, file] = [function, file].map(|text| text.unwrap_or("??".into()));
        format!("{function} at {file}:{}:{}", line.unwrap_or(0), column.unwrap_or(0))
    });
    frames.collect::<Vec<_>>().join(", ")
}

/// Whether the line at `address`, which is in no function, began in one.
fn follows_function(
    loader: &Loader,
    address: u64,
    expected: &Expected<'_>,
) -> Result<bool, Box<dyn std::error::Error>> {
    let row = loader.find_location_range(address, address + 1)?.next();
    let Some((start, ..)) = row.filter(|_| expected.file.is_some()) else { return Ok(true) };
    Ok(start < address && expected_at(loader, start)?.last().is_some_and(|frame| frame.function.is_some()))
}

fn is_same_place(
    found: &Frame<'_>,
    expected: &Expected<'_>,
    object: Object<'_>,
    options: &Options<'_>,
) -> bool {
    let column = expected.column.filter(|&column| object.has_columns() && column <= u16::MAX.into());
    // On line 0 the other reader drops the column.
    let is_same_line = found.line == expected.line && (found.column == column || found.line.is_none());
    let is_same_file = |found: Text<'_>, expected: &str| {
        let mut path = expected.as_bytes().to_vec();
        options.map_path(&mut path);
        // In DWARF 5 the other reader puts a relative compilation folder before itself.
        found == *path || !path.starts_with(b"/") && path.ends_with(&found.bytes().collect::<Vec<_>>())
    };
    is_same_line
        && found.file.zip(expected.file).map_or(
            found.file.is_none() == expected.file.is_none(),
            |(found, expected)| {
                found == expected && options.path_maps.is_empty() || is_same_file(found, expected)
            },
        )
}

/// Where DWARF has no linkage name, the index takes the outer function's from its symbol.
fn is_same_function(found: &Frame<'_>, expected: &Expected<'_>, is_outer: bool) -> bool {
    let is_mangled = |name: &str| name.starts_with("_Z") || name.starts_with("_R");
    match (found.function, expected.function.as_deref()) {
        (Some(found), Some(expected)) => {
            found == expected || is_outer && !is_mangled(expected) && is_mangled(&found.to_string())
        }
        (found, None) => is_outer || found.is_none(),
        (None, Some(_)) => false,
    }
}
