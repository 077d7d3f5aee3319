//! Stands in for fetching in a build without it.

use crate::model::{BuildId, Indexed, Miss};
use std::convert::Infallible;
use std::marker::PhantomData;
use std::path::PathBuf;

/// There never is one.
pub(crate) struct Session<'a>(Infallible, PhantomData<&'a ()>);

impl Session<'_> {
    pub fn index(&self, _: &BuildId) -> Option<Indexed> {
        match self.0 {}
    }

    pub fn debug_file(&self, _: &BuildId) -> Option<PathBuf> {
        match self.0 {}
    }

    pub fn executable(&self, _: &BuildId) -> Option<PathBuf> {
        match self.0 {}
    }

    pub fn failure(&self) -> Option<Miss> {
        match self.0 {}
    }

    pub fn not_found(&self, _: &BuildId) -> Miss {
        match self.0 {}
    }
}
