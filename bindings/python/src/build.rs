//! `build` and `build_kernel`.

use crate::arguments::{FilePath, Many, refuse, wrong_type};
use crate::call::Warnings;
use pyo3::prelude::*;
use pyo3::types::PyMapping;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use symidx_base::Warning;
use symidx_builder::{Error, Options, PathMap};

const MAX_THREADS: usize = 256;

/// Indexes one ELF file, as `symidx build` does, and returns the index's path.
///
/// By default, that is the input's name plus .symidx, in the current folder.
#[pyfunction]
#[pyo3(signature = (
    input, output = None, *, debug_file = None, debug_dirs = None, unwind = false, types = None,
    keep_going = false, columns = true, strip_prefixes = None, remap_paths = None, jobs = None, slim = false, release = None,
    calls = false
))]
pub fn build(
    py: Python<'_>,
    input: FilePath,
    output: Option<FilePath>,
    debug_file: Option<FilePath>,
    debug_dirs: Option<Many<FilePath>>,
    unwind: bool,
    types: Option<Many<String>>,
    keep_going: bool,
    columns: bool,
    strip_prefixes: Option<Many<FilePath>>,
    remap_paths: Option<&Bound<'_, PyAny>>,
    jobs: Option<isize>,
    slim: bool,
    release: Option<String>,
    calls: bool,
) -> PyResult<PathBuf> {
    let FilePath(input) = input;
    let mut options = shared_options(debug_dirs, keep_going, columns, strip_prefixes, remap_paths, jobs)?;
    options.slim = slim;
    options.release = release;
    options.calls = calls;
    options.debug_file = debug_file.map(|path| path.0);
    options.unwind = unwind;
    options.types = Many::or_none(types);
    refuse(options.types.iter().any(String::is_empty), "a type's name cannot be empty")?;
    write_index(py, || symidx_store::build_file(&input, output.map(|path| path.0), &options))
}

/// Indexes vmlinux and its modules, as `symidx build-kernel` does, and returns the bundle's path.
///
/// `root` is a build tree or a debug package, or a list of them. The output is kernel.symidx by default.
#[pyfunction]
#[pyo3(signature = (
    root, output = None, *, debug_dirs = None, keep_going = false, columns = true, strip_prefixes = None,
    remap_paths = None, jobs = None, slim = false, release = None,
    calls = false
))]
pub fn build_kernel(
    py: Python<'_>,
    root: Many<FilePath>,
    output: Option<FilePath>,
    debug_dirs: Option<Many<FilePath>>,
    keep_going: bool,
    columns: bool,
    strip_prefixes: Option<Many<FilePath>>,
    remap_paths: Option<&Bound<'_, PyAny>>,
    jobs: Option<isize>,
    slim: bool,
    release: Option<String>,
    calls: bool,
) -> PyResult<PathBuf> {
    let mut options = shared_options(debug_dirs, keep_going, columns, strip_prefixes, remap_paths, jobs)?;
    options.slim = slim;
    options.release = release;
    options.calls = calls;
    let roots: Vec<_> = root.paths().collect();
    refuse(roots.is_empty(), "root cannot be empty")?;
    write_index(py, || symidx_store::build_kernel(&roots, output.map(|path| path.0), &options))
}

fn shared_options(
    debug_dirs: Option<Many<FilePath>>,
    keep_going: bool,
    columns: bool,
    strip_prefixes: Option<Many<FilePath>>,
    remap_paths: Option<&Bound<'_, PyAny>>,
    jobs: Option<isize>,
) -> PyResult<Options<'static>> {
    refuse(jobs.is_some_and(|jobs| jobs < 1), "jobs must be 1 or more")?;
    let bytes = |path: FilePath| path.0.into_os_string().into_vec();
    let mut options = Options::default();
    // A pool that outlived the build would have no threads in a forked child.
    options.threads = Some(jobs.map_or(0, |jobs| jobs.unsigned_abs().min(MAX_THREADS)));
    options.keep_going = keep_going;
    options.no_columns = !columns;
    options.debug_dirs.extend(debug_dirs.into_iter().flat_map(Many::paths));
    if let Some(given) = remap_paths {
        let mapping =
            given.cast::<PyMapping>().map_err(|_| wrong_type("a mapping for remap_paths", given))?;
        for item in mapping.items()? {
            let (from, to) = item.extract()?;
            options.path_maps.push(PathMap::new(bytes(from), bytes(to)));
        }
    }
    let stripped = Many::or_none(strip_prefixes).into_iter().map(|prefix| PathMap::new(bytes(prefix), ""));
    options.path_maps.extend(stripped);
    Ok(options)
}

fn write_index(
    py: Python<'_>,
    make: impl FnOnce() -> Result<(PathBuf, Vec<Warning>), Error> + Send,
) -> PyResult<PathBuf> {
    let warnings = Warnings::default();
    warnings.after(py, || {
        let (output, given) = make()?;
        given.iter().for_each(|warning| warnings.add(warning.kind.as_str(), &warning.message));
        Ok(output)
    })
}
