//! Indexes one ELF file.

use crate::error::{At, Cause, Error};
use crate::input::Input;
use crate::options::{Options, Progress};
use crate::{Built, encode, load, model, walker_data};

/// Indexes an ELF file with whatever debug info can be found.
pub fn build(input: &Input, options: &Options<'_>) -> Result<Built, Error> {
    // First, so that a misspelt type costs no build.
    let walker_data = walker_data::read(input, options)?;
    let loaded = match load::load(input, options) {
        // A stripped static program keeps its `.eh_frame`.
        Err(error @ Error { cause: Cause::NoSymbols(_), .. })
            if options.unwind || !options.types.is_empty() =>
        {
            load::Loaded { object: walker_data::bare_object(input)?, warnings: vec![error.to_string()] }
        }
        loaded => loaded?,
    };
    finish(input, loaded, walker_data, options)
}

/// As [`build`], with only the unwind rows and types that `options` asks for: no symbols or lines.
pub fn build_walker_data(input: &Input, options: &Options<'_>) -> Result<Built, Error> {
    let loaded = load::Loaded { object: walker_data::bare_object(input)?, warnings: Vec::new() };
    finish(input, loaded, walker_data::read(input, options)?, options)
}

fn finish(
    input: &Input,
    loaded: load::Loaded,
    (walker_data, warnings): (model::WalkerData, Vec<String>),
    options: &Options<'_>,
) -> Result<Built, Error> {
    options.report(Progress::Stage { name: "encoding", steps: 0 });
    let mut encoder = encode::Encoder::default();
    encoder.add_with(&loaded.object, &walker_data).at(input.path())?;
    drop(loaded.object);
    Ok(Built { bytes: encoder.finish().at(input.path())?, warnings: [loaded.warnings, warnings].concat() })
}
