//! A kernel bundle: vmlinux and every module in one index.

use super::built::Built;
use super::object;
use super::threads;
use crate::encode::Encoder;
use crate::error::{At, Cause, Error};
use crate::input::elf::{Elf, identity};
use crate::input::{Input, files_under};
use crate::locate::DebugFiles;
use crate::model::Object;
use crate::options::{Options, Progress};
use crate::read::elf::kernel;
use crate::warning::{Warning, WarningKind, Warnings};
use rayon::prelude::*;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use symidx_format::records::object_flags;

/// Modules are read in batches of about this many bytes of input, which bounds memory.
const BATCH_SIZE: u64 = 128 << 20;

/// Indexes the kernel in `root`: a build tree, or an unpacked debug package.
///
/// ```no_run
/// let mut options = symidx_builder::Options::default();
/// options.keep_going = true;
/// let bundle = symidx_builder::build_kernel("linux-6.12".as_ref(), &options)?;
/// bundle.warnings.iter().for_each(|warning| eprintln!("{warning}"));
/// # Ok::<(), symidx_builder::Error>(())
/// ```
pub fn build_kernel(root: &Path, options: &Options<'_>) -> Result<Built, Error> {
    threads::run(options.threads, || build_bundle(root, options))
}

fn build_bundle(root: &Path, options: &Options<'_>) -> Result<Built, Error> {
    let files = files_under(root)?;
    let image = find_image(root, &files)?;
    let modules = find_modules(&files);
    let mut inner = Options { progress: None, ..options.clone() };
    inner.debug_dirs.push(root.join("usr/lib/debug"));
    options.report(Progress::Stage { name: "indexing the kernel", steps: modules.len() as u64 + 1 });

    let (mut encoder, mut warnings) = (Encoder::new(options), Vec::new());
    let member = read_member(&Input::open(image)?, &inner)?;
    let (machine, release) = (member.object.machine, member.object.kernel_release.clone());
    let mut add = |path: &Path, member: Result<Member, Error>| {
        options.report(Progress::Step);
        match member {
            Ok(member) => {
                warnings.extend(member.warnings);
                return encoder.add(&member.object).at(path);
            }
            Err(error) if options.tolerates_damage() => warnings
                .push(Warning { kind: WarningKind::ModuleLeftOut, message: format!("left out {error}") }),
            Err(error) => return Err(error),
        }
        Ok(())
    };
    add(image, Ok(member))?;

    // One batch is encoded, which is mostly serial, while the next is read.
    let mut pending: Vec<(&Path, Result<Member, Error>)> = Vec::new();
    for batch in batches(&modules).into_iter().chain([&[][..]]) {
        let read = |path: &&'_ Path| read_module(path, machine, &release, &inner);
        let (added, members) = rayon::join(
            || pending.drain(..).try_for_each(|(path, member)| add(path, member)),
            || batch.par_iter().with_max_len(1).map(read).collect::<Vec<_>>(),
        );
        added?;
        pending.extend(batch.iter().copied().zip(members));
    }
    options.report(Progress::Stage { name: "encoding", steps: 0 });
    Ok(Built::new(encoder.finish().at(root)?, warnings))
}

/// The kernel image or a module, read and waiting to be encoded.
struct Member {
    object: Object,
    warnings: Vec<Warning>,
}

fn read_member(input: &Input, options: &Options<'_>) -> Result<Member, Error> {
    let mut warnings = Warnings::new(input.path(), options);
    let object = DebugFiles::with(input, options, |files| object::read(files, options, &mut warnings))?;
    // A module whose relocations symidx does not know is left out whole.
    if let Some(error @ Error { cause: Cause::Unsupported(_), .. }) = warnings.take_error()
        && object.flags & object_flags::RELOCATABLE != 0
    {
        return Err(error);
    }
    Ok(Member { object, warnings: warnings.into_list() })
}

fn read_module(path: &Path, machine: u16, release: &[u8], options: &Options<'_>) -> Result<Member, Error> {
    let input = Input::open(path)?;
    let file = Elf::parse(&input)?;
    if !file.is_relocatable {
        return Err(Cause::malformed("not a kernel module").at(path));
    }
    if file.machine.0 != machine {
        return Err(Cause::Mismatch("a module for another architecture".into()).at(path));
    }
    let built_for =
        kernel::module_release(&file).filter(|built_for| !release.is_empty() && *built_for != release);
    if let Some(built_for) = built_for {
        let [built_for, release] = [built_for, release].map(String::from_utf8_lossy);
        return Err(Cause::Mismatch(format!("a module for kernel {built_for}, not {release}")).at(path));
    }
    read_member(&input, options)
}

fn batches<'a>(modules: &'a [&'a Path]) -> Vec<&'a [&'a Path]> {
    let mut size = 0;
    let is_last = |path: &&Path| {
        // Debug info compresses about eightfold.
        let factor =
            if path.extension().is_some_and(|suffix| suffix == "ko" || suffix == "debug") { 1 } else { 8 };
        size += path.metadata().map_or(0, |file| file.len()) * factor;
        let is_full = size >= BATCH_SIZE;
        if is_full {
            size = 0;
        }
        is_full
    };
    modules.split_inclusive(is_last).collect()
}

fn file_name(path: &Path) -> &str {
    let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    [".xz", ".zst", ".gz"].iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(name)
}

/// Each distinct build among `paths` that `accept`s, as its copy with the most in it.
fn distinct_builds<'a>(paths: &[&'a Path], accept: impl Fn(&Elf<'_>) -> bool) -> (Vec<&'a Path>, Vec<Error>) {
    let (mut builds, mut errors) = (BTreeMap::new(), Vec::new());
    for &path in paths {
        let described = Input::open(path).and_then(|input| {
            let file = Elf::parse(&input)?;
            Ok(accept(&file).then(|| {
                (identity::id(&file), (file.has_dwarf(), file.export.is_none(), !file.is_debug_only()))
            }))
        });
        match described {
            Ok(Some((id, rank))) if builds.get(&id).is_none_or(|&(best, _)| rank > best) => {
                builds.insert(id, (rank, path));
            }
            Ok(_) => {}
            Err(error) => errors.push(error),
        }
    }
    let mut paths: Vec<_> = builds.into_values().map(|(_, path)| path).collect();
    paths.sort();
    (paths, errors)
}

fn find_image<'a>(root: &Path, files: &'a [PathBuf]) -> Result<&'a Path, Error> {
    let is_named = |path: &&Path| {
        matches!(file_name(path), "vmlinux" | "vmlinux.debug" | "vmlinux.unstripped")
            || file_name(path).starts_with("vmlinux-")
    };
    let named: Vec<_> = files.iter().map(PathBuf::as_path).filter(is_named).collect();
    // A build tree has other files called vmlinux, such as the decompressor.
    match distinct_builds(&named, kernel::is_image) {
        (images, _) if images.len() == 1 => Ok(images[0]),
        (images, errors) if images.is_empty() => Err(errors.into_iter().next().unwrap_or_else(|| {
            Cause::malformed(
                "no vmlinux in it (links are not followed): give a kernel build tree, or an unpacked -dbg or -debuginfo package",
            )
            .at(root)
        })),
        (images, _) => Err(Cause::Mismatch(format!(
            "it holds several kernels: {} and {}",
            images[0].display(),
            images[1].display()
        ))
        .at(root)),
    }
}

/// By name, so that the bundle does not depend on the tree's shape.
fn find_modules(files: &[PathBuf]) -> Vec<&Path> {
    let mut by_name: BTreeMap<String, Vec<&Path>> = BTreeMap::new();
    for path in files {
        if let Some(stem) =
            [".ko", ".ko.debug"].iter().find_map(|suffix| file_name(path).strip_suffix(suffix))
        {
            by_name.entry(stem.replace('-', "_")).or_default().push(path);
        }
    }
    let chosen = by_name.into_values().flat_map(|copies| {
        if copies.len() == 1 {
            return copies;
        }
        // Unreadable copies stay in, to be reported with any other bad module.
        let (builds, errors) = distinct_builds(&copies, |_| true);
        copies
            .into_iter()
            .filter(|path| builds.contains(path) || errors.iter().any(|error| error.path == *path))
            .collect()
    });
    chosen.collect()
}
