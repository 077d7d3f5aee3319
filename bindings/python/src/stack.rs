//! `stack`.

use crate::arguments::{FilePath, GivenTarget, Many};
use crate::errors::Failure;
use crate::json::to_dict;
use crate::sources::{Sources, root_folder, source_folders};
use pyo3::prelude::*;
use symidx_symbolizer::Spelling;
use symidx_symbolizer::report::to_json;
use symidx_trace::stack::{Options, Threads};

/// The threads of a core or of "pid:N", as `symidx stack --json` gives them: a dict for each, the one that crashed first.
#[pyfunction]
#[pyo3(signature = (target, *, root = None, source = None, context = 0, demangle = true, debug_dirs = None, store = None))]
pub fn stack(
    py: Python<'_>,
    target: GivenTarget,
    root: Option<FilePath>,
    source: Option<Many<FilePath>>,
    context: u32,
    demangle: bool,
    debug_dirs: Option<Many<FilePath>>,
    store: Option<Many<FilePath>>,
) -> PyResult<Bound<'_, PyAny>> {
    let mut options = Options::default();
    options.root = root_folder(root)?;
    options.source = source_folders(source, context)?;
    options.spelling = if demangle { Spelling::Demangled } else { Spelling::Mangled };
    let mut sources = Sources::new(None, debug_dirs, store);
    sources.indexer.wants_calls = true;
    let json = sources.warnings.after(py, || -> Result<_, Failure> {
        let read = Threads::read(&sources.symbolizer(), &target.0, &options)?;
        read.warnings.iter().for_each(|warning| sources.indexer.warn(warning.kind, warning));
        Ok(to_json(&read.threads))
    })?;
    to_dict(py, json)
}
