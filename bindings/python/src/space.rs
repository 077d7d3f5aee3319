//! `open`, and the class `Space`.

use crate::answer::Answer;
use crate::arguments::{FilePath, GivenTarget, Many, refuse};
use crate::layout::{self, Source, Time};
use crate::matched::Match;
use crate::opened::Opened;
use crate::query::{Given, Reading, spelling};
use crate::sources::Sources;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use symidx_symbolizer::{Search, Target, printable};

/// Opens an index, an ELF file, "build-id:HEX", "pid:N" or "kernel". A path object always names a file.
///
/// `layout` says where a kernel was loaded, and `time` picks a moment of it, in seconds. `debug_file` is the
/// target's separate debug file, and `debug_dirs` are searched before /usr/lib/debug. `store` is used instead of
/// SYMIDX_STORE. `memory_budget` is the bytes that building and the caches of names may take.
#[pyfunction]
#[pyo3(signature = (target, *, layout = None, time = None, debug_file = None, debug_dirs = None, store = None, memory_budget = None))]
pub fn open(
    py: Python<'_>,
    target: GivenTarget,
    layout: Option<Many<Source>>,
    time: Option<Time>,
    debug_file: Option<FilePath>,
    debug_dirs: Option<Many<FilePath>>,
    store: Option<Many<FilePath>>,
    memory_budget: Option<u64>,
) -> PyResult<Space> {
    let (GivenTarget(target), layout) = (target, layout::read(py, layout)?);
    refuse(time.is_some() && layout.is_none(), "time needs a layout")?;
    refuse(
        layout.is_some() && matches!(target, Target::Process(_)),
        "a layout describes a kernel, and the target is a process",
    )?;
    let mut sources = Sources::new(debug_file, debug_dirs, store);
    sources.memory_budget = memory_budget;
    sources.options.layout = layout;
    sources.options.time = time.map(|time| time.0);
    let name = name_of(&target);
    let opened = sources.warnings.after(py, || Opened::new(target, &sources))?;
    Ok(Space { name, opened: Mutex::new(Some(Arc::new(opened))) })
}

fn name_of(target: &Target) -> String {
    match target {
        Target::File(path) => path.display().to_string(),
        Target::BuildId(id) => format!("build-id:{id}"),
        Target::Process(pid) => format!("pid:{pid}"),
        Target::Kernel => "kernel".into(),
        other => format!("{other:?}"),
    }
}

/// The modules of a file, a process or a kernel, at their addresses. `symidx.open` makes one.
///
/// Threads may share it. Each call sees a process or the running kernel as it is then.
#[pyclass(module = "symidx", frozen, weakref)]
pub struct Space {
    name: String,
    /// A call holds its own count, so closing never waits for one.
    opened: Mutex<Option<Arc<Opened>>>,
}

impl Space {
    fn slot(&self) -> MutexGuard<'_, Option<Arc<Opened>>> {
        self.opened.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn opened(&self) -> PyResult<Arc<Opened>> {
        self.slot().clone().ok_or_else(|| PyValueError::new_err("the space is closed"))
    }
}

#[pymethods]
impl Space {
    /// What is at an address, or at a query's text such as "vfs_read+0x55". A miss is an answer with a reason.
    ///
    /// The options are the flags of `symidx lookup`.
    #[pyo3(signature = (
        query, *, return_address = false, file_offset = false, module = None, section = None, relative = false,
        name = false, demangle = true
    ))]
    fn lookup(
        &self,
        query: &Bound<'_, PyAny>,
        return_address: bool,
        file_offset: bool,
        module: Option<String>,
        section: Option<String>,
        relative: bool,
        name: bool,
        demangle: bool,
    ) -> PyResult<Answer> {
        let (opened, spelling, stack) = (self.opened()?, spelling(demangle), false);
        let reading =
            Reading { return_address, stack, file_offset, module, section, relative, name, spelling };
        reading.check(opened.has_layout)?;
        let given = Given::one(query)?;
        opened.warnings.after(query.py(), || opened.lookup(given, &reading))
    }

    /// One answer for each query, in order. It is faster than a `lookup` for each.
    ///
    /// With `stack`, the first address is an instruction pointer, and the others are return addresses, but for those that
    /// a signal or an interrupt stopped at.
    #[pyo3(signature = (
        queries, *, return_address = false, stack = false, file_offset = false, module = None, section = None,
        relative = false, name = false, demangle = true
    ))]
    fn lookup_batch(
        &self,
        queries: &Bound<'_, PyAny>,
        return_address: bool,
        stack: bool,
        file_offset: bool,
        module: Option<String>,
        section: Option<String>,
        relative: bool,
        name: bool,
        demangle: bool,
    ) -> PyResult<Vec<Answer>> {
        let (opened, spelling) = (self.opened()?, spelling(demangle));
        let reading =
            Reading { return_address, stack, file_offset, module, section, relative, name, spelling };
        reading.check(opened.has_layout)?;
        let given = Given::all(queries)?;
        opened.warnings.after(queries.py(), || opened.lookup_batch(given, &reading))
    }

    /// Every match of a name, a glob or "FILE:LINE". With `inlined`, also where matching functions were inlined.
    #[pyo3(signature = (pattern, *, inlined = false, demangle = true))]
    fn find(&self, py: Python<'_>, pattern: String, inlined: bool, demangle: bool) -> PyResult<Vec<Match>> {
        let (opened, mut search) = (self.opened()?, Search::from(pattern.as_str()));
        search.inlined = inlined;
        opened.warnings.after(py, || opened.find(search, spelling(demangle)))
    }

    /// Lets go of the indexes. Calls in progress finish, and answers stay valid. It may be repeated.
    fn close(&self, py: Python<'_>) {
        let opened = self.slot().take();
        py.detach(|| drop(opened));
    }

    /// Whether `close` has been called.
    #[getter]
    fn closed(&self) -> bool {
        self.slot().is_none()
    }

    fn __enter__(this: Bound<'_, Self>) -> PyResult<Bound<'_, Self>> {
        this.get().opened()?;
        Ok(this)
    }

    #[pyo3(signature = (*exception))]
    fn __exit__(&self, exception: &Bound<'_, PyTuple>) {
        self.close(exception.py());
    }

    fn __repr__(&self) -> String {
        format!("<symidx.Space {}{}>", printable(&self.name), if self.closed() { ", closed" } else { "" })
    }
}
