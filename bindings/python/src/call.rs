//! Calls into the libraries, which run without the GIL.

use crate::errors::{Failure, class};
use pyo3::prelude::*;
use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};
use symidx_base::sync::lock;
use symidx_symbolizer::{Miss, printable};

/// Runs `work` while other Python threads run.
pub fn without_gil<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T, Failure> + Send) -> PyResult<T> {
    // PyO3's own exception for a panic would get past `except Exception`.
    let outcome = py.detach(|| catch_unwind(AssertUnwindSafe(work)));
    Ok(outcome.unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        Err(Failure::Other(format!("a bug in symidx: {}", text.unwrap_or("it panicked"))))
    })?)
}

/// Warnings wait here until the call ends, since the libraries give them on any thread and under their locks.
#[derive(Clone, Default)]
pub struct Warnings(Arc<Mutex<Heard>>);

#[derive(Default)]
struct Heard {
    /// Each is a kind and a message.
    waiting: Vec<(&'static str, String)>,
    explained: HashSet<String>,
}

impl Warnings {
    pub fn add(&self, kind: &'static str, message: &str) {
        lock(&self.0).waiting.push((kind, message.into()));
    }

    /// Says how to mend a miss, unless that has been said.
    pub fn explain(&self, miss: &Miss) {
        let mut heard = lock(&self.0);
        if !heard.explained.contains(&miss.detail) {
            heard.explained.insert(miss.detail.clone());
            heard.waiting.push((miss.reason.as_str(), miss.detail.clone()));
        }
    }

    /// As [`without_gil`], and then gives the warnings to Python.
    pub fn after<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce() -> Result<T, Failure> + Send,
    ) -> PyResult<T> {
        let outcome = without_gil(py, work);
        let waiting = std::mem::take(&mut lock(&self.0).waiting);
        let warned = waiting.into_iter().try_for_each(|(kind, message)| {
            let warning = class(py, "SymidxWarning")?.call1((printable(&message),))?;
            warning.setattr("kind", kind)?;
            py.import("warnings")?.call_method1("warn", (warning,)).map(drop)
        });
        // A filter can make a warning an exception, which must not hide the call's own.
        outcome.and_then(|value| warned.map(|()| value))
    }
}
