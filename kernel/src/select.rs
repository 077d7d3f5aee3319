//! Which kernel is this? Every decision on that is made here: which layout applies to a recording,
//! which bundle belongs to a layout, and whether a bundle that was given fits.

use crate::identity::KernelIdentity;
use crate::layout::Layout;
use crate::statement::{LoadedModule, Slide};
use std::path::Path;
use std::time::{Duration, SystemTime};
use symidx_model::{BuildId, Indexed, Miss, Provenance, Reason, is_code};
use symidx_store::{ByRelease, Indexer};

/// How many of a symbol list's functions are compared with the image's.
const SAMPLES: usize = 64;

/// The layout of the target `kernel`: `given`, or else the running kernel's, whose `proc` and `sys` are under `root`.
///
/// Saved kallsyms names no kernel. It is taken to be of the running one if it fits the bundle that `find` gives for that.
/// Nothing else that names none is.
pub fn or_running(
    given: Option<Layout>,
    root: &Path,
    find: impl FnOnce(&Layout) -> Result<Indexed, Miss>,
) -> Layout {
    let Some(layout) = given else { return Layout::from_root(root) };
    if !layout.identity().is_empty() || !layout.names.iter().any(|listed| listed.name.is_empty()) {
        return layout;
    }
    let mut running = layout.clone();
    running.identify(Layout::from_root(root).identity());
    if find(&running).is_ok_and(|bundle| has_one_slide(&layout, &bundle)) { running } else { layout }
}

/// The layout of a recording's kernel. If a miss comes with it, it may be used only if the recording's own names bear it out.
///
/// What was `recorded` is completed by the layout that the user has `given`, or else by the kernel under `root`, unless
/// the recording is of another build or boot. A given layout of another kernel is a [`Reason::BuildIdMismatch`].
pub fn for_recording(
    recorded: Layout,
    given: Option<&Layout>,
    provenance: &Provenance,
    root: &Path,
) -> Result<(Layout, Option<Miss>), Miss> {
    for_recording_with(recorded, given, provenance, root, None)
}

/// The same, for a caller that may have read the `running` kernel's layout already.
pub fn for_recording_with(
    mut recorded: Layout,
    given: Option<&Layout>,
    provenance: &Provenance,
    root: &Path,
    running: Option<Layout>,
) -> Result<(Layout, Option<Miss>), Miss> {
    if let Some(given) = given {
        if let Some(difference) = given.identity().difference(&recorded.identity()) {
            return Err(Reason::BuildIdMismatch
                .because(format_args!("the layout is of another kernel than the recording: {difference}")));
        }
        recorded.merge(given.clone());
        return Ok((recorded, None));
    }
    let mut running = running.unwrap_or_else(|| Layout::from_root(root));
    let is_this_boot = may_be_of(&running, &recorded)
        && provenance.time.zip(boot_time(root)).is_none_or(|(time, boot)| boot <= time);
    match (&recorded.slide, &recorded.build_id, &recorded.release) {
        (Some(_), Some(_), _) if is_this_boot => {
            // The running kernel adds BPF programs' names, but modules may have moved since.
            let is_there = |old: &LoadedModule| {
                running.modules.iter().any(|now| now.name == old.name && now.base == old.base)
            };
            recorded.modules.retain(|old| !is_there(old));
            running.merge(recorded);
            Ok((running, None))
        }
        (Some(_), Some(_), _) => Ok((recorded, None)),
        (Some(_), None, Some(_)) if is_this_boot => Ok((running, None)),
        (Some(_), None, Some(_)) => Ok((recorded, None)),
        _ if is_this_boot && provenance.is_local => {
            // perf's header names the machine, and its mapping of the image ends at a symbol.
            let ends_alike = recorded.slide.is_some()
                && recorded
                    .image_end
                    .is_some_and(|end| ["_etext", "_edata"].iter().any(|it| has_symbol(&running, it, end)));
            let is_proven = provenance.release.is_some() || ends_alike;
            let why =
                "nothing shows that it is of the running kernel: pass a snapshot of its boot with --layout";
            Ok((running, (!is_proven).then(|| Reason::MissingComponent.because(why))))
        }
        _ => Err(Reason::MissingComponent.because(
            "the recording is not of the running kernel: pass a snapshot of its boot with --layout",
        )),
    }
}

/// Whether nothing that was `recorded` contradicts the `running` kernel's build or its slide.
fn may_be_of(running: &Layout, recorded: &Layout) -> bool {
    let is_anchored_alike = match &recorded.slide {
        Some(Slide::Symbol(name, address)) => has_symbol(running, name, *address),
        slide => slide.is_none(),
    };
    is_anchored_alike
        && running.identity().difference(&recorded.identity()).is_none()
        && (recorded.build_id.is_none() || running.build_id.is_some())
}

fn has_symbol(layout: &Layout, name: &str, address: u64) -> bool {
    let mut symbols = layout.names.iter().take(1).flat_map(|image| &image.symbols);
    symbols.any(|symbol| symbol.start == address && *symbol.name == *name)
}

fn boot_time(root: &Path) -> Option<SystemTime> {
    let stat = std::fs::read_to_string(root.join("proc/stat")).ok()?;
    let seconds = stat.lines().find_map(|line| line.strip_prefix("btime ")?.parse().ok())?;
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seconds))
}

/// Whether a search may wait for a server.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// It may not.
    Store,
    /// It may.
    Servers,
}

/// The bundle that `layout` names: by its build ID, or failing that its release.
pub fn find_bundle(
    layout: &Layout,
    indexer: &Indexer,
    reach: Reach,
    by_build_id: impl FnOnce(&BuildId) -> Result<Indexed, Miss>,
) -> Result<Indexed, Miss> {
    let identity = layout.identity();
    let store = &indexer.store;
    let advice = || advice_for_kernel(&identity);
    if let Some(id) = &layout.build_id {
        return by_build_id(id).map_err(|miss| match miss.reason {
            Reason::MissingSymbols if identity.whole_release().is_some() => {
                miss.reason.because(format_args!("{miss}; for this kernel, {}", advice()))
            }
            _ => miss,
        });
    }
    if identity.is_empty() {
        return Err(Reason::MissingSymbols.because(
            "the layout does not say which kernel it is of: give its bundle, or build-id:HEX, as the target",
        ));
    }
    let mut places = store.describe();
    if let Some(release) = identity.whole_release() {
        let wanted = ByRelease { release, module: None };
        let fits = |bundle: &Indexed| {
            wanted.is(bundle) && KernelIdentity::of_bundle(bundle).difference(&identity).is_none()
        };
        // A rebuilt kernel keeps its release.
        let mut builds: Vec<_> =
            store.find_by_release(wanted, fits).into_iter().map(|it| it.indexed).collect();
        if builds.len() > 1 && builds.iter().any(|bundle| has_one_slide(layout, bundle)) {
            builds.retain(|bundle| has_one_slide(layout, bundle));
        }
        match &builds[..] {
            [] => {}
            [only] => return Ok(only.clone()),
            _ => {
                let ids: Vec<_> =
                    builds.iter().filter_map(|it| Some(format!("build-id:{}", it.build_id()?))).collect();
                return Err(Reason::Ambiguous.because(format_args!(
                    "the store has several builds of this release that fit; give one as the target: {}",
                    ids.join(", ")
                )));
            }
        }
        let stored = store.bundle_or_damage(release).map(|stored| stored.map(|stored| stored.indexed));
        // In a store that release 1.1 wrote, a release leads only to the last build.
        if let Some(other) = matches!(stored, Ok(Some(_))).then(|| store.search(release, fits)).flatten() {
            return Ok(other.indexed);
        }
        let fetched =
            if reach == Reach::Servers { indexer.fetch_by_release(wanted, &fits) } else { Ok(None) };
        if let Ok(Some(bundle)) = fetched {
            return Ok(bundle);
        }
        // One of another build is refused later, with what differs.
        if let Some(other) = stored?.or_else(|| Some(store.find_release(release)?.indexed)) {
            return Ok(other);
        }
        fetched?;
        places
            .extend((reach == Reach::Servers && indexer.has_index_servers()).then_some(" or at SYMIDX_URLS"));
    }
    Err(Reason::MissingSymbols.because(format_args!("no bundle for this kernel in {places}; {}", advice())))
}

/// The address of the image's only symbol called `name`.
pub(crate) fn link_address(image: &Indexed, name: &str) -> Result<u64, Miss> {
    let mut found = image.outline().symbols_named(name.as_bytes()).flatten();
    match (found.next(), found.next()) {
        (Some(symbol), None) => Ok(symbol.start),
        (Some(_), Some(_)) => Err(Reason::Ambiguous
            .because(format_args!("the kernel has several symbols called {name}; give the layout another"))),
        _ => Err(Reason::MissingComponent
            .because(format_args!("the kernel's index has no symbol {name}, which the layout names"))),
    }
}

/// `bundle`, unless anything in the layout contradicts it.
pub(crate) fn check_bundle(layout: &Layout, bundle: Indexed) -> Result<Indexed, Miss> {
    if bundle.outline().is_relocatable() {
        return Err(Reason::MissingSymbols.because("the index holds a module, not the kernel"));
    }
    if let Some(difference) = KernelIdentity::of_bundle(&bundle).difference(&layout.identity()) {
        return Err(Reason::BuildIdMismatch.because(format_args!("the index is of kernel {difference}")));
    }
    if !has_one_slide(layout, &bundle) {
        return Err(Reason::BuildIdMismatch
            .because("the layout's symbols are of another kernel than the index: their distances differ"));
    }
    Ok(bundle)
}

/// A symbol list has no build ID, but only in its own kernel have all its functions moved alike.
fn has_one_slide(layout: &Layout, image: &Indexed) -> bool {
    let Some(listed) = layout.names.iter().find(|listed| listed.name.is_empty()) else { return true };
    let sample = listed.symbols.iter().filter(|symbol| is_code(symbol.kind));
    let mut slides: Vec<u64> = (sample.step_by(listed.symbols.len() / SAMPLES + 1))
        // Tools differ on whether a Thumb function's address is odd.
        .filter_map(|symbol| {
            Some((symbol.start & !1).wrapping_sub(link_address(image, &symbol.name).ok()? & !1))
        })
        .collect();
    slides.sort_unstable();
    // A stray symbol that does not slide must not cost a kernel its names.
    slides.iter().filter(|&&slide| slide != slides[slides.len() / 2]).count() <= slides.len() / 16
}

/// The commands that put a kernel's bundle into the store. Distributions mark their releases.
fn advice_for_kernel(identity: &KernelIdentity) -> String {
    let release = identity.whole_release().unwrap_or_default();
    let version = identity.version.as_deref().unwrap_or_default();
    let has_flavour = |flavours: &[&str]| {
        flavours.iter().any(|it| release.strip_suffix(it).is_some_and(|rest| rest.ends_with('-')))
    };
    let has_tag = |tag: &str| {
        release.split('.').any(|part| {
            part.strip_prefix(tag).is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
        })
    };
    let with_apt = |package: String, suffix| {
        format!("apt-get download {package} && symidx store add {package}_*.{suffix}")
    };
    // A snapshot may say anything, and the user will paste this into a shell.
    let commands = if (ByRelease { release, module: None }).folder().is_none() {
        None
    } else if version.contains("Debian")
        || has_flavour(&["amd64", "arm64", "686", "686-pae", "armmp", "powerpc64le", "riscv64", "s390x"])
    {
        Some(with_apt(format!("linux-image-{release}-dbg"), "deb"))
    } else if version.contains("Ubuntu")
        || has_flavour(&["generic", "lowlatency", "aws", "azure", "gcp", "gke", "oracle", "oem"])
    {
        Some(with_apt(format!("linux-image-unsigned-{release}-dbgsym"), "ddeb"))
    } else if ["fc", "el", "amzn"].into_iter().any(has_tag) && !release.contains('+') {
        Some(format!(
            "dnf download --enablerepo='*debug*' kernel-debuginfo-{release} && symidx store add kernel-debuginfo-{release}.rpm"
        ))
    } else if has_flavour(&["default"]) {
        return "run `symidx store add` on its kernel-default-debuginfo package".into();
    } else {
        None
    };
    commands.map_or_else(
        || "run `symidx store add` on its debug package or build tree".into(),
        |it| format!("run `{it}`"),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_release_tells_its_distributions_package() {
        for (release, package) in [
            ("6.12.9+deb12-cloud-amd64", "download linux-image-6.12.9+deb12-cloud-amd64-dbg &&"),
            ("6.8.0-51-generic", "download linux-image-unsigned-6.8.0-51-generic-dbgsym &&"),
            ("5.14.0-503.el9_5.x86_64", "add kernel-debuginfo-5.14.0-503.el9_5.x86_64.rpm"),
            ("6.4.0-150600.21-default", "kernel-default-debuginfo"),
            ("6.13.0-rc1+", "its debug package or build tree"),
            ("6.1; reboot #-amd64", "its debug package or build tree"),
            ("6.1.0-9-amd…", "its debug package or build tree"),
        ] {
            let advice = advice_for_kernel(&KernelIdentity {
                release: Some(release.into()),
                ..KernelIdentity::default()
            });
            assert!(advice.contains(package), "{advice}");
        }
    }
}
