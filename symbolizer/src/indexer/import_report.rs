//! What became of each file that was to be added to a store.

use crate::model::Indexed;
use crate::store::StoreError;
use std::path::Path;
use symidx_builder::Error;

/// Why a file could not be added to a store.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ImportError {
    /// The file is at fault.
    #[error(transparent)]
    Input(Error),
    /// The store is.
    #[error(transparent)]
    Store(StoreError),
}

/// Hears of each index that was added, and of each file that could not be.
pub type Report<'a> = dyn FnMut(&Path, Result<Indexed, ImportError>) + 'a;
