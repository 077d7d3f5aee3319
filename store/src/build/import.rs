//! Puts files, packages and whole trees into a store.

use super::import_packages::add_packages;
use super::import_programs::{ImportError, Report, add_programs};
use crate::settings::{Budget, Indexer, Mode};
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use symidx_base::WarningKind;
use symidx_builder::{
    Built, Cause, Collection, Error, Identity, Options, build_bundle, is_named_as_image, is_package,
    kernels_in, release_in_path,
};
use symidx_model::{BuildId, Indexed};

impl Indexer {
    /// Adds ELF files, ready indexes, packages and folders to the store. `report` hears of each index.
    ///
    /// Executables and debug files are paired by build ID, wherever they are among `paths`. A kernel
    /// in a folder or a package becomes a bundle with its modules.
    pub fn add(
        &self,
        paths: &[PathBuf],
        options: &Options<'_>,
        mut report: impl FnMut(&Path, Result<Indexed, ImportError>),
    ) {
        /// A kernel's own package, given in place of its debug package, has thousands.
        const MAX_NAMED: usize = 10;
        let without_lines = Arc::new(AtomicUsize::new(0));
        let mut unlimited = self.clone();
        unlimited.mode = Mode::InProcess;
        unlimited.budget = Budget::default();
        if let Some(sink) = self.on_log.clone() {
            let count = without_lines.clone();
            unlimited.on_log = Some(Arc::new(move |entry| {
                if entry.kind != WarningKind::NoDebugInfo.as_str() || count.fetch_add(1, Relaxed) < MAX_NAMED
                {
                    sink(entry);
                }
            }));
        }
        add_all(&unlimited, paths, options, &mut report);
        if let more @ 1.. = without_lines.load(Relaxed).saturating_sub(MAX_NAMED) {
            let advice = "add their debug package (-dbg, -dbgsym or -debuginfo)";
            self.warn(
                WarningKind::NoDebugInfo,
                format_args!("no debug info for {more} more, so names only; {advice}"),
            );
        }
    }
}

fn add_all(indexer: &Indexer, paths: &[PathBuf], options: &Options<'_>, report: &mut Report<'_>) {
    let mut options = options.clone();
    options.debug_dirs.extend(indexer.debug_dirs.iter().cloned());
    let mut in_folders = Collection::default();
    let (mut named, mut packages) = (Vec::new(), Vec::new());
    let mut seen = HashSet::new();
    for path in paths.iter().filter(|path| seen.insert(*path)) {
        if path.is_dir() {
            let (inner, faults) =
                in_folders.add_folder(path).unwrap_or_else(|error| (Vec::new(), vec![error]));
            packages.extend(inner);
            faults.into_iter().for_each(|fault| report(path, Err(ImportError::Input(fault))));
        } else if is_package(path) {
            packages.push(path.clone());
        } else {
            named.push((path.clone(), true));
        }
    }
    let mut filed = HashSet::new();
    let add = |files: Collection, report: &mut Report<'_>| {
        add_files(indexer, &files, Vec::new(), &mut filed, &options, report)
    };
    in_folders.append(add_packages(indexer, packages, &options, report, add));
    add_files(indexer, &in_folders, named, &mut filed, &options, report);
}

/// `filed` has the builds of kernels that are dealt with.
fn add_files(
    indexer: &Indexer,
    files: &Collection,
    mut rest: Vec<(PathBuf, bool)>,
    filed: &mut HashSet<BuildId>,
    options: &Options<'_>,
    report: &mut Report<'_>,
) {
    match add_kernels(indexer, files, options, report) {
        Ok(done) => filed.extend(done),
        Err(error) => return report(&files.name(), Err(error)),
    }
    let is_filed = |filed: &HashSet<_>, identity: &Identity| {
        BuildId::new(&identity.id).is_some_and(|id| filed.contains(&id))
    };
    for path in files.files() {
        if files.known(path).is_some_and(|it| is_filed(filed, it) || is_of_other_release(path, it, options)) {
            continue;
        }
        match files.build_passed(path, options) {
            Some(built) => {
                let kept = file(indexer, path, built).map(|filed| filed.kept);
                filed.extend(kept.as_ref().ok().and_then(Indexed::build_id));
                report(path, kept);
            }
            None => rest.push((path.clone(), false)),
        }
    }
    // A stripped copy may have come before the one that passed.
    rest.retain(|(path, is_named)| *is_named || !files.known(path).is_some_and(|it| is_filed(filed, it)));
    files.with_options(options, |options| add_programs(indexer, files, rest, options, report));
}

/// Whether it is a file of a kernel that `--release` did not pick.
fn is_of_other_release(path: &Path, identity: &Identity, options: &Options<'_>) -> bool {
    let Some(wanted) = options.release.as_deref() else { return false };
    let release = identity.module_release.as_deref().or(release_in_path(path));
    identity.is_kernel_image && is_named_as_image(path) || release.is_some_and(|release| release != wanted)
}

/// Returns the builds that are dealt with. After an error, nothing else should be added.
pub fn add_kernels(
    indexer: &Indexer,
    files: &Collection,
    options: &Options<'_>,
    report: &mut Report<'_>,
) -> Result<HashSet<BuildId>, ImportError> {
    let mut done = HashSet::new();
    for kernel in kernels_in(files, options).map_err(ImportError::Input)? {
        let image = files.known(kernel.image).and_then(|image| BuildId::new(&image.id));
        match file(indexer, kernel.image, build_bundle(files, &kernel, options)) {
            Ok(Filed { new, kept }) => {
                done.extend(made_needless(&new, &kept));
                report(kernel.image, Ok(kept));
                continue;
            }
            // Each of a thousand modules would fail alike.
            Err(error @ ImportError::Store(_)) => return Err(error),
            Err(ImportError::Input(error @ Error { cause: Cause::NoSymbols(_), .. })) => {
                indexer.warn(WarningKind::LeftOut, error);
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
pub fn file(indexer: &Indexer, path: &Path, built: Result<Built, Error>) -> Result<Filed, ImportError> {
    let new = built.and_then(|built| indexer.adopt(&built, path)).map_err(ImportError::Input)?;
    let kept = indexer.insert(new.clone()).map_err(ImportError::Store)?;
    Ok(Filed { new, kept })
}

/// The objects of `new` that `kept` has too, and with no less.
fn made_needless(new: &Indexed, kept: &Indexed) -> Vec<BuildId> {
    let with_lines = |it: Indexed| Some((it.build_id()?, it.object().has_lines()));
    let kept: HashMap<_, _> = kept.siblings().filter_map(with_lines).collect();
    let objects = new.siblings().filter_map(with_lines);
    objects.filter(|(id, has_lines)| kept.get(id) >= Some(has_lines)).map(|(id, _)| id).collect()
}
