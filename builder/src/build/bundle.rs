//! A kernel bundle: vmlinux and every module in one index.

use super::collection::Collection;
use super::kernels::{KernelFiles, only_kernel};
use super::member::Member;
use super::single::assumed_release;
use super::threads;
use crate::encode::Encoder;
use crate::error::{At, Cause, Error};
use crate::input::elf::Elf;
use crate::input::is_package;
use crate::options::{Options, Progress};
use crate::read::elf::kernel;
use crate::warning::Built;
use crate::warning::{Warning, WarningKind};
use rayon::prelude::*;
use std::path::Path;
use std::sync::Arc;
use symidx_format::records::object_flags;

/// Modules are read in batches of about this many bytes of input, which bounds memory.
const BATCH_SIZE: u64 = 128 << 20;

/// Indexes the kernel in `roots`: a build tree, or debug packages, which may be unpacked.
///
/// ```no_run
/// let mut options = symidx_builder::Options::default();
/// options.keep_going = true;
/// let bundle = symidx_builder::build_kernel(&["linux-6.12"], &options)?;
/// bundle.warnings.iter().for_each(|warning| eprintln!("{warning}"));
/// # Ok::<(), symidx_builder::Error>(())
/// ```
pub fn build_kernel(roots: &[impl AsRef<Path>], options: &Options<'_>) -> Result<Built, Error> {
    let leave_out = |error| match options.tolerates_damage() {
        true => Ok(Some(Warning::new(WarningKind::LeftOut, format_args!("left out {error}")))),
        false => Err(error),
    };
    let mut files = Collection::default();
    let mut warnings = Vec::new();
    for root in roots.iter().map(AsRef::as_ref) {
        if root.is_file() && !is_package(root) {
            return Err(
                Cause::malformed("not a folder or a package; `symidx build` indexes one file").at(root)
            );
        }
        for fault in files.add(root, options)? {
            warnings.extend(leave_out(fault)?);
        }
    }
    let built =
        threads::run(options.threads, || encode(&files, &only_kernel(&files, options)?, options, leave_out))?;
    warnings.extend(built.warnings);
    Ok(Built { warnings, ..built })
}

/// The bundle of one of several kernels. It leaves bad modules out without a word, for the caller to try alone.
pub fn build_bundle(
    files: &Collection,
    kernel: &KernelFiles<'_>,
    options: &Options<'_>,
) -> Result<Built, Error> {
    threads::run(options.threads, || encode(files, kernel, options, |_| Ok(None)))
}

fn encode(
    files: &Collection,
    kernel: &KernelFiles<'_>,
    options: &Options<'_>,
    on_bad_module: impl Fn(Error) -> Result<Option<Warning>, Error> + Sync,
) -> Result<Built, Error> {
    options.report(Progress::Stage { name: "indexing the kernel", steps: kernel.modules.len() as u64 + 1 });
    let image = read_image(files, kernel, options)?;
    let named = assumed_release(&image.object, kernel.image, options)?;
    let banner = Some(image.object.kernel_release.clone()).filter(|release| !release.is_empty());
    let wanted =
        Wanted { machine: image.object.machine, release: banner.or(options.release.clone().map(Into::into)) };
    // What modules record is a better witness than a path.
    let of_modules = wanted.release.is_none().then(|| agreed_release(files, &kernel.modules)).flatten();

    let mut encoder = Encoder::new(options).assuming(of_modules.as_deref().or(named));
    let mut warnings = Vec::new();
    let mut add = |path: &Path, member: Result<Arc<Member>, Error>| {
        options.report(Progress::Step);
        match member {
            Ok(member) => {
                warnings.extend(member.warnings.iter().cloned());
                encoder.add(&member.object).at(path)
            }
            Err(error) => on_bad_module(error).map(|warning| warnings.extend(warning)),
        }
    };
    add(kernel.image, Ok(image))?;

    // One batch is encoded, which is mostly serial, while the next is read.
    let mut pending = Vec::new();
    for batch in batches(files, &kernel.modules).into_iter().chain([&[][..]]) {
        let read = |path: &&Path| read_module(files, path, &wanted, options);
        let (added, members) = rayon::join(
            || pending.drain(..).try_for_each(|(path, member)| add(path, member)),
            || batch.par_iter().with_max_len(1).map(read).collect::<Vec<_>>(),
        );
        added?;
        pending.extend(batch.iter().copied().zip(members));
    }
    options.report(Progress::Stage { name: "encoding", steps: 0 });
    Ok(Built { bytes: encoder.finish().at(files.name())?, warnings })
}

fn read_image(
    files: &Collection,
    kernel: &KernelFiles<'_>,
    options: &Options<'_>,
) -> Result<Arc<Member>, Error> {
    if let Some(member) = files.passed_member(kernel.image) {
        return Ok(member);
    }
    let (input, options) = kernel.open_image(files, options)?;
    files.with_options(&options, |options| Member::read(&input, options).map(Arc::new))
}

/// The release that the modules record, or else that their paths give, if they agree on it.
fn agreed_release(files: &Collection, modules: &[&Path]) -> Option<String> {
    let recorded = modules.par_iter().filter_map(|path| files.known(path)?.module_release.as_deref());
    let mut releases: Vec<_> = recorded.collect();
    if releases.is_empty() {
        releases.extend(modules.iter().filter_map(|path| kernel::release_in_path(path)));
    }
    releases.first().filter(|first| releases.iter().all(|release| release == *first)).map(|&it| it.into())
}

/// What a module must have been built for.
struct Wanted {
    machine: u16,
    release: Option<Vec<u8>>,
}

impl Wanted {
    fn check(&self, is_relocatable: bool, machine: u16, built_for: &[u8]) -> Result<(), Cause> {
        if !is_relocatable {
            return Err(Cause::malformed("not a kernel module"));
        }
        if machine != self.machine {
            return Err(Cause::Mismatch("a module for another architecture".into()));
        }
        match self.release.as_deref().filter(|&release| !built_for.is_empty() && release != built_for) {
            Some(release) => {
                let [built_for, release] = [built_for, release].map(String::from_utf8_lossy);
                Err(Cause::Mismatch(format!("a module for kernel {built_for}, not {release}")))
            }
            None => Ok(()),
        }
    }
}

fn read_module(
    files: &Collection,
    path: &Path,
    wanted: &Wanted,
    options: &Options<'_>,
) -> Result<Arc<Member>, Error> {
    if let Some(member) = files.passed_member(path) {
        let object = &member.object;
        wanted
            .check(object.flags & object_flags::RELOCATABLE != 0, object.machine, &object.module_release)
            .at(path)?;
        return Ok(member);
    }
    let input = files.open(path)?;
    let file = Elf::parse(&input)?;
    wanted
        .check(file.is_relocatable, file.machine.0, kernel::module_release(&file).unwrap_or_default())
        .at(path)?;
    files.with_options(options, |options| Member::read(&input, options).map(Arc::new))
}

fn batches<'a>(files: &Collection, modules: &'a [&'a Path]) -> Vec<&'a [&'a Path]> {
    let mut size = 0;
    let is_last = |path: &&Path| {
        // Debug info compresses about eightfold.
        let factor =
            if path.extension().is_some_and(|suffix| suffix == "ko" || suffix == "debug") { 1 } else { 8 };
        size += files.size_to_read(path) * factor;
        let is_full = size >= BATCH_SIZE;
        if is_full {
            size = 0;
        }
        is_full
    };
    modules.split_inclusive(is_last).collect()
}
