//! Stands in for `fetch/` without that feature.

use crate::disk::ByRelease;
use std::path::{Path, PathBuf};
use std::time::Duration;
use symidx_model::{BuildId, Indexed, Miss};

/// There are none.
#[derive(Clone, Debug, Default)]
pub struct Servers {
    pub(crate) index_urls: [String; 0],
    pub(crate) miss_lifetime: Duration,
}

impl Servers {
    pub(crate) fn from_env() -> Self {
        Self::default()
    }

    pub(crate) fn is_configured(&self) -> bool {
        false
    }
}

#[derive(Debug, Default)]
pub(crate) struct SpareClient;

/// It finds nothing.
pub(crate) struct Session<'a>(&'a Path);

impl<'a> Session<'a> {
    pub fn new<F>(_: &Servers, _: &SpareClient, scratch: &'a Path, _: bool, _: Box<F>) -> Self {
        Self(scratch)
    }

    pub fn index(&self, _: &BuildId) -> Option<Indexed> {
        None
    }

    pub fn builds_of(&self, _: ByRelease<'_>) -> [BuildId; 0] {
        []
    }

    pub fn pass_over_cache(&self) {}

    pub fn debug_file(&self, _: &BuildId) -> Option<PathBuf> {
        None
    }

    pub fn executable(&self, _: &BuildId) -> Option<PathBuf> {
        None
    }

    pub fn failure(&self) -> Option<Miss> {
        None
    }

    pub fn not_found(&self, id: &BuildId) -> Miss {
        symidx_model::Reason::MissingSymbols.because(format_args!("{id} is not in {}", self.0.display()))
    }
}
