//! Puts files, packages and whole trees into a store.

use super::import_apart::add_apart;
use super::import_kernels::{add_kernels, file};
use super::import_report::{ImportError, Report};
use super::sources::Sources;
use crate::model::{BuildId, Indexed, Warning, WarningKind};
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use symidx_builder::Options;
use symidx_builder::internal::{Collection, Identity, is_named_as_image, is_package, release_in_path};

pub fn import(sources: &Sources<'_>, paths: &[PathBuf], options: &Options<'_>, report: &mut Report<'_>) {
    /// A kernel's own package, given in place of its debug package, has thousands.
    const MAX_NAMED: usize = 10;
    let without_lines = AtomicUsize::new(0);
    let on_warning = |warning: Warning| {
        if warning.kind != WarningKind::NoDebugInfo || without_lines.fetch_add(1, Relaxed) < MAX_NAMED {
            (sources.on_warning)(warning);
        }
    };
    add_all(&Sources { on_warning: &on_warning, ..*sources }, paths, options, report);
    if let more @ 1.. = without_lines.into_inner().saturating_sub(MAX_NAMED) {
        let advice = "add their debug package (-dbg, -dbgsym or -debuginfo)";
        sources.warn(
            WarningKind::NoDebugInfo,
            format_args!("no debug info for {more} more, so names only; {advice}"),
        );
    }
}

fn add_all(sources: &Sources<'_>, paths: &[PathBuf], options: &Options<'_>, report: &mut Report<'_>) {
    let mut options = options.clone();
    options.debug_dirs.extend(sources.debug_dirs.iter().cloned());
    let (mut files, mut named) = (Collection::default(), Vec::new());
    let mut seen = HashSet::new();
    for path in paths.iter().filter(|path| seen.insert(*path)) {
        let before = files.files().len();
        if !path.is_dir() && !is_package(path) {
            named.push((path.clone(), true));
        } else if let Err(error) = files.add(path, &options) {
            report(path, Err(ImportError::Input(error)));
        } else if files.files().len() == before && path.is_file() {
            let why = "no ELF file in it; if it only depends on other packages, give those";
            sources.warn(WarningKind::LeftOut, format_args!("{}: {why}", path.display()));
        }
    }
    let mut filed = match add_kernels(sources, &files, &options, report) {
        Ok(filed) => filed,
        Err(error) => return report(&files.name(), Err(error)),
    };

    let mut rest = named;
    let is_filed = |filed: &HashSet<_>, identity: &Identity| {
        BuildId::new(&identity.id).is_some_and(|id| filed.contains(&id))
    };
    for path in files.files() {
        if files.known(path).is_some_and(|it| is_filed(&filed, it) || is_of_other_release(path, it, &options))
        {
            continue;
        }
        match files.build_passed(path, &options) {
            Some(built) => {
                let kept = file(sources, path, built).map(|filed| filed.kept);
                filed.extend(kept.as_ref().ok().and_then(Indexed::build_id));
                report(path, kept);
            }
            None => rest.push((path.clone(), false)),
        }
    }
    // A stripped copy may have come before the one that passed.
    rest.retain(|(path, is_named)| *is_named || !files.known(path).is_some_and(|it| is_filed(&filed, it)));
    files.with_options(&options, |options| add_apart(sources, &files, rest, options, report));
}

/// Whether it is a file of a kernel that `--release` did not pick.
fn is_of_other_release(path: &Path, identity: &Identity, options: &Options<'_>) -> bool {
    let Some(wanted) = options.release.as_deref() else { return false };
    let release = identity.module_release.as_deref().or(release_in_path(path));
    identity.is_kernel_image && is_named_as_image(path) || release.is_some_and(|release| release != wanted)
}
