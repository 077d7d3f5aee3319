//! Puts the kernels among some files into a store, a bundle each.

use super::import::{ImportError, Report};
use super::sources::Sources;
use crate::model::{BuildId, Indexed};
use std::collections::{HashMap, HashSet};
use std::path::Path;
use symidx_builder::internal::{Collection, build_bundle, kernels_in};
use symidx_builder::{Built, Error, Options};

/// Returns the builds that the store now has in those bundles.
pub fn add_kernels(
    sources: &Sources<'_>,
    files: &Collection,
    options: &Options<'_>,
    report: &mut Report<'_>,
) -> Result<HashSet<BuildId>, Error> {
    let mut filed = HashSet::new();
    for kernel in kernels_in(files, options)? {
        match file(sources, kernel.image, build_bundle(files, &kernel, options)) {
            // Its files are then added one by one, which reports this.
            Err(ImportError::Input(error)) if error.path == kernel.image => {}
            Err(error) => report(kernel.image, Err(error)),
            Ok(Filed { new, kept }) => {
                filed.extend(made_needless(&new, &kept));
                report(kernel.image, Ok(kept));
            }
        }
    }
    Ok(filed)
}

pub struct Filed {
    new: Indexed,
    /// That, or a fuller one that the store had.
    pub kept: Indexed,
}

/// Stores what the builder made of the file at `path`.
pub fn file(sources: &Sources<'_>, path: &Path, built: Result<Built, Error>) -> Result<Filed, ImportError> {
    let new = built.and_then(|built| sources.adopt(&built, path)).map_err(ImportError::Input)?;
    let kept = sources.store.insert(new.clone()).map_err(ImportError::Store)?.indexed;
    Ok(Filed { new, kept })
}

/// The objects of `new` that `kept` has too, and with no less.
fn made_needless(new: &Indexed, kept: &Indexed) -> Vec<BuildId> {
    let with_lines = |it: Indexed| Some((it.build_id()?, it.object().has_lines()));
    let kept: HashMap<_, _> = kept.siblings().filter_map(with_lines).collect();
    let objects = new.siblings().filter_map(with_lines);
    objects.filter(|(id, has_lines)| kept.get(id) >= Some(has_lines)).map(|(id, _)| id).collect()
}
