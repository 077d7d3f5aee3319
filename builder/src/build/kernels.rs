//! Which kernels are among some files, and which modules belong to each.

use super::collection::Collection;
use super::member::Member;
use super::probe::Identity;
use super::threads;
use crate::error::{Cause, Error};
use crate::input::Input;
use crate::options::Options;
use crate::read::elf::kernel::{is_named_as_image, module_in_path, release_in_path};
use rayon::prelude::*;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

/// The files of one kernel.
pub struct KernelFiles<'a> {
    /// The copy of its image with the most in it.
    pub image: &'a Path,
    /// If that is a debug file, a copy that has the code and the banner.
    contents: Option<&'a Path>,
    /// By name, so that the bundle does not depend on the tree's shape.
    pub(super) modules: Vec<&'a Path>,
    machine: u16,
    /// The release in its banner, once that has been sought.
    banner: Option<String>,
}

impl KernelFiles<'_> {
    /// Opens the image, with the options that give it its debug file.
    pub(super) fn open_image<'o>(
        &self,
        files: &Collection,
        options: &Options<'o>,
    ) -> Result<(Input, Options<'o>), Error> {
        let debug_file = self.contents.map(|_| self.image.into()).or_else(|| options.debug_file.clone());
        let options = Options { debug_file, progress: None, ..options.clone() };
        Ok((files.open(self.contents.unwrap_or(self.image))?, options))
    }

    fn release(&self) -> Option<&str> {
        self.banner.as_deref().or_else(|| release_in_path(self.image))
    }
}

impl fmt::Display for KernelFiles<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.release().unwrap_or("an unknown release"), self.image.display())
    }
}

/// Each kernel, with the modules that were built for it. If the options give a release, only those of it.
pub fn kernels_in<'a>(files: &'a Collection, options: &Options<'_>) -> Result<Vec<KernelFiles<'a>>, Error> {
    threads::run(options.threads, || sorted_out(files, images(files).0, options))
}

/// The one kernel that is meant. If there is no other, every module is taken to be its own.
pub(super) fn only_kernel<'a>(
    files: &'a Collection,
    options: &Options<'_>,
) -> Result<KernelFiles<'a>, Error> {
    let (mut kernels, errors) = images(files);
    match &mut kernels[..] {
        [] => return Err(errors.into_iter().next().unwrap_or_else(|| no_image(files).at(files.name()))),
        [only] if options.release.is_none() => only.modules = best_copies(files, &modules(files)),
        _ => kernels = sorted_out(files, kernels, options)?,
    }
    let advice = match kernels.iter().all(|kernel| kernel.release() == kernels[0].release()) {
        true => "give the folder of one",
        false => "pick one with --release",
    };
    let several =
        |all: Vec<_>| Cause::Mismatch(format!("it holds several kernels: {}; {advice}", listed(&all)));
    <[_; 1]>::try_from(kernels).map(|[only]| only).map_err(|all| several(all).at(files.name()))
}

fn no_image(files: &Collection) -> Cause {
    Cause::malformed(match files.has_packages() {
        true => {
            "no vmlinux in it: give the kernel's -dbg, -dbgsym or -debuginfo package, whose name has its release"
        }
        false => {
            "no vmlinux in it (links are not followed): give a kernel build tree, or a -dbg or -debuginfo package"
        }
    })
}

fn listed(kernels: &[KernelFiles<'_>]) -> String {
    kernels.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

/// Each distinct image, and why any other file with such a name cannot be read.
fn images(files: &Collection) -> (Vec<KernelFiles<'_>>, Vec<Error>) {
    let (mut builds, mut errors) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for path in files.files().iter().filter(|path| is_named_as_image(path)) {
        match files.identity(path) {
            // A build tree has other files called vmlinux, such as the decompressor.
            Ok(identity) if !identity.is_kernel_image => {}
            Ok(identity) => builds.entry(identity.id.clone()).or_default().push((identity, path.as_path())),
            Err(error) => errors.push(error),
        }
    }
    let kernels = builds.values().filter_map(|copies| {
        let (identity, image) = copies.iter().min_by_key(|(identity, _)| Reverse(fullness(identity)))?;
        let contents = copies.iter().find(|(copy, _)| identity.is_debug_only && !copy.is_debug_only);
        let contents = contents.map(|&(_, path)| path);
        Some(KernelFiles { image, contents, modules: Vec::new(), machine: identity.machine, banner: None })
    });
    let mut kernels: Vec<_> = kernels.collect();
    kernels.sort_by_key(|kernel| kernel.image);
    (kernels, errors)
}

fn fullness(copy: &Identity) -> impl Ord + use<> {
    (copy.has_dwarf, copy.export.is_none(), !copy.is_debug_only)
}

fn modules(files: &Collection) -> Vec<&Path> {
    files.files().iter().map(PathBuf::as_path).filter(|path| module_in_path(path).is_some()).collect()
}

/// Gives each kernel its modules, and keeps those of the release that is asked for.
fn sorted_out<'a>(
    files: &'a Collection,
    mut kernels: Vec<KernelFiles<'a>>,
    options: &Options<'_>,
) -> Result<Vec<KernelFiles<'a>>, Error> {
    if kernels.is_empty() {
        return Ok(kernels);
    }
    kernels.iter_mut().for_each(|kernel| kernel.banner = banner_release(files, kernel, options));
    let modules = modules(files);
    let owners: Vec<_> = modules.par_iter().map(|path| owner(files, &kernels, path)).collect();
    for (position, kernel) in kernels.iter_mut().enumerate() {
        let own = modules.iter().zip(&owners).filter(|(_, owner)| **owner == Some(position));
        kernel.modules = best_copies(files, &own.map(|(&path, _)| path).collect::<Vec<_>>());
    }

    let Some(wanted) = options.release.as_deref() else { return Ok(kernels) };
    let all = listed(&kernels);
    // The release names a kernel only if nothing says that it is another.
    let is_alone = kernels.len() == 1;
    if kernels.iter().any(|kernel| kernel.release() == Some(wanted)) {
        kernels.retain(|kernel| kernel.release() == Some(wanted));
    } else {
        kernels.retain(|kernel| kernel.banner.is_none() && (is_alone || kernel.release().is_none()));
        kernels.truncate(usize::from(kernels.len() == 1));
    }
    if kernels.is_empty() {
        return Err(Cause::Mismatch(format!("it holds no kernel {wanted}, only {all}")).at(files.name()));
    }
    Ok(kernels)
}

/// An image that cannot be read has none. That is reported when it is indexed.
fn banner_release(files: &Collection, kernel: &KernelFiles<'_>, options: &Options<'_>) -> Option<String> {
    let release = match files.passed_member(kernel.image) {
        Some(member) => member.object.kernel_release.clone(),
        None => {
            let (input, options) = kernel.open_image(files, options).ok()?;
            let options = Options { symbols_only: true, ..options };
            files.with_options(&options, |options| Member::read(&input, options)).ok()?.object.kernel_release
        }
    };
    String::from_utf8(release).ok().filter(|release| !release.is_empty())
}

/// The position of the kernel that the module at `path` was built for. Of several that fit, the nearest.
fn owner(files: &Collection, kernels: &[KernelFiles<'_>], path: &Path) -> Option<usize> {
    // A module that cannot be read still has an owner, whose build reports it.
    let identity = files.known(path);
    let built_for = identity.and_then(|it| it.module_release.as_deref()).or(release_in_path(path));
    let fits = |kernel: &KernelFiles<'_>| {
        // A path's word counts only against another kernel's claim.
        let release = if kernels.len() == 1 { kernel.banner.as_deref() } else { kernel.release() };
        identity.is_none_or(|it| it.machine == kernel.machine)
            && release.zip(built_for).is_none_or(|(release, built_for)| release == built_for)
    };
    let claim = |kernel: &KernelFiles<'_>| {
        let shared = kernel.image.iter().zip(path).take_while(|(a, b)| a == b).count();
        (built_for.is_some() && kernel.release() == built_for, shared)
    };
    let fitting = kernels.iter().enumerate().filter(|(_, kernel)| fits(kernel));
    fitting.min_by_key(|(_, kernel)| Reverse(claim(kernel))).map(|(position, _)| position)
}

/// Each distinct build among `modules`, as its copy with the most in it, by name.
fn best_copies<'a>(files: &Collection, modules: &[&'a Path]) -> Vec<&'a Path> {
    let mut by_name = BTreeMap::<_, Vec<&Path>>::new();
    modules.iter().for_each(|path| by_name.entry(module_in_path(path)).or_default().push(path));
    let chosen = by_name.into_par_iter().flat_map_iter(|(_, mut copies)| {
        if copies.len() > 1 {
            let mut best = BTreeMap::new();
            for (identity, path) in copies.iter().filter_map(|&path| Some((files.known(path)?, path))) {
                let known = best.entry(&identity.id).or_insert((identity, path));
                if fullness(identity) > fullness(known.0) {
                    *known = (identity, path);
                }
            }
            // Unreadable copies stay in, to be reported with any other bad module.
            copies.retain(|path| files.known(path).is_none_or(|it| best[&it.id].1 == *path));
        }
        copies
    });
    chosen.collect()
}
