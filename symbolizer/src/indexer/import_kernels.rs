//! Puts the kernels among some files into a store, a bundle each.

use super::import_report::{ImportError, Report};
use super::sources::Sources;
use crate::model::{BuildId, Indexed, WarningKind};
use std::collections::{HashMap, HashSet};
use std::path::Path;
use symidx_builder::internal::{Collection, build_bundle, kernels_in};
use symidx_builder::{Built, Cause, Error, Options};

/// Returns the builds that are dealt with. After an error, nothing else should be added.
pub fn add_kernels(
    sources: &Sources<'_>,
    files: &Collection,
    options: &Options<'_>,
    report: &mut Report<'_>,
) -> Result<HashSet<BuildId>, ImportError> {
    let mut done = HashSet::new();
    for kernel in kernels_in(files, options).map_err(ImportError::Input)? {
        let image = files.known(kernel.image).and_then(|image| BuildId::new(&image.id));
        match file(sources, kernel.image, build_bundle(files, &kernel, options)) {
            Ok(Filed { new, kept }) => {
                done.extend(made_needless(&new, &kept));
                report(kernel.image, Ok(kept));
                continue;
            }
            // Each of a thousand modules would fail alike.
            Err(error @ ImportError::Store(_)) => return Err(error),
            Err(ImportError::Input(error @ Error { cause: Cause::NoSymbols(_), .. })) => {
                sources.warn(WarningKind::LeftOut, error);
            }
            Err(error) => report(kernel.image, Err(error)),
        }
        done.extend(image);
    }
    Ok(done)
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
