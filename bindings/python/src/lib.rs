//! `symidx._native`, which the Python package `symidx` re-exports. `python/symidx/_native.pyi` has its types.

#![cfg(feature = "extension")]
// Python's keyword arguments are Rust's parameters.
#![allow(clippy::too_many_arguments)]

// Each module uses only those in the groups above it.
mod arguments;
mod errors;
mod json;
mod query;
mod rows;

mod call;
mod frame;

mod answer;
mod build;
mod layout;
mod matched;
mod sources;

mod decode;
mod opened;
mod stack;

mod space;

use pyo3::prelude::*;

/// A Rust or C++ name as its author wrote it. Any other name stays as it is.
#[pyfunction]
fn demangle(name: String) -> String {
    symidx_symbolizer::demangle(&name).into_owned()
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<answer::Answer>()?;
    module.add_class::<frame::Frame>()?;
    module.add_class::<layout::Layout>()?;
    module.add_class::<matched::Match>()?;
    module.add_class::<space::Space>()?;
    module.add_function(wrap_pyfunction!(build::build, module)?)?;
    module.add_function(wrap_pyfunction!(build::build_kernel, module)?)?;
    module.add_function(wrap_pyfunction!(decode::decode, module)?)?;
    module.add_function(wrap_pyfunction!(demangle, module)?)?;
    module.add_function(wrap_pyfunction!(stack::stack, module)?)?;
    module.add_function(wrap_pyfunction!(space::open, module)?)
}
