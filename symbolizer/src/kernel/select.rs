//! Which kernel is this? Every decision on that is made here: which layout applies to a recording,
//! which bundle belongs to a layout, and whether a bundle that was given fits.

use super::advice;
use super::identity::KernelIdentity;
use super::layout::{Layout, LoadedModule, Slide};
use crate::indexer::Indexer;
use crate::model::{BuildId, Indexed, Miss, Reason, Warning, WarningKind, is_code};
use crate::store::ByRelease;
use std::path::Path;
use std::time::{Duration, SystemTime};

/// How many of a symbol list's functions are compared with the image's.
const SAMPLES: usize = 64;

/// The layout that [`for_recording`] chose.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Chosen {
    /// Where the kernel was loaded.
    pub layout: Layout,
    /// Whether the recording said too little, and is taken to be of the running kernel.
    pub is_assumed: bool,
}

/// The layout of the target `kernel`: `given`, or else the running kernel's, whose `proc` and `sys` are under `root`.
///
/// A given layout that does not say which kernel it is of is of the running one.
pub fn or_running(given: Option<Layout>, root: &Path) -> Layout {
    let Some(mut layout) = given else { return Layout::from_root(root) };
    if layout.identity().is_empty() {
        let running = Layout::from_root(root);
        layout.identify(running.identity());
        // The addresses may be of another boot, unless they are given against this one.
        if layout.text_delta.is_some() && layout.slide.is_none() {
            (layout.slide, layout.unavailable) = (running.slide, running.unavailable);
        }
    }
    layout
}

/// What a recording says of its kernel, completed by the layout that a user gave for it.
///
/// It fails if the two are of different kernels.
pub fn with_given(mut recorded: Layout, given: &Layout) -> Result<Layout, Miss> {
    if let Some(difference) = given.identity().difference(&recorded.identity()) {
        return Err(Reason::BuildIdMismatch
            .because(format_args!("the layout is of another kernel than the recording: {difference}")));
    }
    recorded.merge(given.clone());
    Ok(recorded)
}

/// The layout for a recording that was made at `time`, when the user gave none.
///
/// The kernel under `root` completes what was `recorded`, unless the recording is of another build or boot.
pub fn for_recording(mut recorded: Layout, time: Option<SystemTime>, root: &Path) -> Result<Chosen, Miss> {
    let mut running = Layout::from_root(root);
    let is_anchored_alike = match &recorded.slide {
        Some(Slide::Symbol(name, address)) => {
            let mut symbols = running.names.iter().take(1).flat_map(|image| &image.symbols);
            symbols.any(|symbol| symbol.start == *address && *symbol.name == **name)
        }
        slide => slide.is_none(),
    };
    let is_before_boot = time.zip(boot_time(root)).is_some_and(|(time, boot)| time < boot);
    let is_same_build = running.identity().difference(&recorded.identity()).is_none()
        && (recorded.build_id.is_none() || running.build_id.is_some());
    let is_this_boot = is_same_build && is_anchored_alike && !is_before_boot;
    let is_sufficient = recorded.build_id.is_some() && recorded.slide.is_some();
    match (is_this_boot, is_sufficient) {
        (true, true) => {
            // The running kernel adds BPF programs' names, but modules may have moved since.
            let is_there = |old: &LoadedModule| {
                running.modules.iter().any(|now| now.name == old.name && now.base == old.base)
            };
            recorded.modules.retain(|old| !is_there(old));
            running.merge(recorded);
            Ok(Chosen { layout: running, is_assumed: false })
        }
        (true, false) => Ok(Chosen { layout: running, is_assumed: true }),
        (false, true) => Ok(Chosen { layout: recorded, is_assumed: false }),
        (false, false) => Err(Reason::MissingComponent.because(
            "the recording is not of the running kernel: pass a snapshot of its boot with --layout",
        )),
    }
}

/// [`for_recording`]'s layout, or failing that a likely one, with a warning that says what is in doubt.
///
/// `is_from_here` is false if the recording names another machine. Then it has a layout only if it places its kernel.
pub fn likeliest(
    recorded: Layout,
    time: Option<SystemTime>,
    root: &Path,
    is_from_here: bool,
) -> Option<(Layout, Option<Warning>)> {
    const ASSUMED: &str =
        "the recording does not say where its kernel was loaded: taking it to be the running one";
    const BY_RELEASE: &str =
        "the recording has no build ID for its kernel, so that is sought by its release alone";
    let doubt = |text: &str| Some(Warning::new(WarningKind::UnknownKernel, text));
    let is_placed = recorded.slide.is_some();
    match for_recording(recorded.clone(), time, root) {
        Ok(chosen) if is_placed || !chosen.is_assumed => Some((chosen.layout, None)),
        Ok(chosen) if is_from_here => Some((chosen.layout, doubt(ASSUMED))),
        _ if is_placed && recorded.release.is_some() => Some((recorded, doubt(BY_RELEASE))),
        _ => None,
    }
}

fn boot_time(root: &Path) -> Option<SystemTime> {
    let stat = std::fs::read_to_string(root.join("proc/stat")).ok()?;
    let seconds = stat.lines().find_map(|line| line.strip_prefix("btime ")?.parse().ok())?;
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seconds))
}

/// Whether a search may wait for a server.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    Store,
    Servers,
}

/// The bundle that `layout` names: by its build ID, or failing that its release.
pub(crate) fn find_bundle(
    layout: &Layout,
    indexer: &Indexer,
    reach: Reach,
    by_build_id: impl FnOnce(&BuildId) -> Result<Indexed, Miss>,
) -> Result<Indexed, Miss> {
    let (identity, store) = (layout.identity(), &indexer.store);
    let advice = || advice::for_kernel(&identity);
    if let Some(id) = &layout.build_id {
        return by_build_id(id).map_err(|miss| match miss.reason {
            Reason::MissingSymbols if identity.whole_release().is_some() => {
                miss.reason.because(format_args!("{miss}; for this kernel, {}", advice()))
            }
            _ => miss,
        });
    }
    let mut places = store.describe();
    if let Some(release) = identity.whole_release() {
        let wanted = ByRelease { release, module: None };
        let fits = |bundle: &Indexed| {
            wanted.is(bundle) && KernelIdentity::of_bundle(bundle).difference(&identity).is_none()
        };
        let stored = store.bundle_or_damage(release).map(|stored| stored.map(|stored| stored.indexed));
        match &stored {
            Ok(Some(bundle)) if fits(bundle) => return Ok(bundle.clone()),
            // A release points to one build, and a rebuilt kernel keeps its release.
            Ok(Some(_)) => {
                if let Some(other) = store.search(fits) {
                    return Ok(other.indexed);
                }
            }
            _ => {}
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
pub(super) fn link_address(image: &Indexed, name: &str) -> Result<u64, Miss> {
    let mut found = image.object().symbols_named(name.as_bytes()).flatten();
    match (found.next(), found.next()) {
        (Some(symbol), None) => Ok(symbol.start),
        (Some(_), Some(_)) => Err(Reason::Ambiguous
            .because(format_args!("the kernel has several symbols called {name}; give the layout another"))),
        _ => Err(Reason::MissingComponent
            .because(format_args!("the kernel's index has no symbol {name}, which the layout names"))),
    }
}

/// `bundle`, unless anything in the layout contradicts it.
pub(super) fn check_bundle(layout: &Layout, bundle: Indexed) -> Result<Indexed, Miss> {
    if bundle.object().is_relocatable() {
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
