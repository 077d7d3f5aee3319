//! What the component's parameters name.

use std::ffi::CString;
use std::path::Path;
use symidx_kernel::{Kernel, Layout, select};
use symidx_symbolizer::{Indexed, Indexer, Store, printable};

/// The index and the layout.
#[derive(Default)]
pub struct Sources {
    bundle: Option<Indexed>,
    layout: Layout,
    pub(crate) problem: Option<CString>,
}

impl Sources {
    /// Keeps the problem for the caller to ask about, and returns whether all is well.
    pub(crate) fn note(&mut self, problem: Option<String>) -> bool {
        self.problem = problem.as_deref().map(c_string);
        problem.is_none()
    }

    pub(crate) fn set_index(&mut self, path: &Path) -> Result<(), String> {
        self.bundle =
            Some(Store::from_env().open_named(path).map_err(|error| format!("{}: {error}", path.display()))?);
        Ok(())
    }

    pub(crate) fn add_layout(&mut self, path: &Path) -> Result<(), String> {
        self.layout.read_source(path).map_err(|error| format!("{}: {error}", path.display()))
    }

    /// The kernel of a trace that gives this release, and what keeps it from having names or lines.
    pub(crate) fn kernel(&self, release: Option<&str>) -> (Kernel, Option<String>) {
        let indexer = Indexer::from_env();
        let mut recorded = Layout::default();
        recorded.release = release.map(str::to_owned);
        let (layout, problem) = match select::for_recording(
            recorded.clone(),
            Some(&self.layout),
            &Default::default(),
            Path::new("/"),
        ) {
            Ok((layout, _)) => (layout, None),
            Err(miss) => (recorded, Some(miss.to_string())),
        };
        let kernel = match &self.bundle {
            Some(bundle) => Kernel::new(&layout, bundle.clone(), &indexer),
            None => Kernel::find(&layout, &indexer),
        };
        let problem = problem.or_else(|| kernel.unavailable().map(ToString::to_string)).or_else(|| {
            let is_indexed = kernel.image().indexed().is_some();
            (!is_indexed)
                .then(|| "no bundle for this kernel in the store, so there are no source lines".into())
        });
        (kernel, problem)
    }
}

/// `printable` leaves no NUL in it.
pub(crate) fn c_string(text: &str) -> CString {
    CString::new(printable(text).into_owned()).unwrap_or_default()
}
