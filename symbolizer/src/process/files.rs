//! Finds the very file that a mapping is of, wherever its name now leads. Only this decides whether a file is that build.

use super::history::{has_inode, has_stood_since, is_unwritten_since};
use super::mappings::{BackingKind, FirstPage, Mapping};
use super::memory::{is_load_of, own_vdso, read_vdso};
use super::procfs::{Maps, read_link};
use super::route::FileRoute;
use rawzip::{CompressionMethod, RECOMMENDED_BUFFER_SIZE, ZipLocator};
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};
use symidx_base::rooted;
use symidx_model::{BuildId, ElfBytes, ElfFile, ElfImage, Inode, Miss, Provenance, Reason, Segment};
use symidx_store::id_of;

/// Bounds a zip file's end record with its comment, and a member's header with its name and extra field.
const MAX_ZIP_RECORD_SIZE: u64 = 30 + (2 << 16);

const PAGE_SIZES: [u64; 3] = [4 << 10, 16 << 10, 64 << 10];

/// Where the bytes of what is mapped can be had.
pub(crate) enum Source<'a> {
    File(&'a FileRoute),
    /// The vDSO of this live process, or else our own.
    Vdso(BackingKind, Option<(&'a Maps, &'a Mapping)>),
    /// What is left in memory of a file that is out of reach.
    Memory(ElfFile, Option<Inode>, BuildId),
}

impl Source<'_> {
    /// `path` is what the process calls it.
    pub fn open(self, path: &Path) -> Result<ElfFile, Miss> {
        match self {
            Self::File(route) => route.open(path).map_err(|error| {
                let reason = match error.kind() {
                    io::ErrorKind::PermissionDenied => Reason::PermissionDenied,
                    io::ErrorKind::NotFound => Reason::ProcessExited,
                    _ => Reason::MissingComponent,
                };
                reason.because(format_args!("{}: {error}", path.display()))
            }),
            Self::Vdso(kind, live) => {
                let unreadable = || Err(Reason::MissingComponent.because("the vDSO cannot be read"));
                let image = live.map_or_else(unreadable, |(maps, mapping)| read_vdso(maps, mapping));
                // Yama may forbid reading another process's memory.
                let own = || own_vdso().filter(|own| own.0 == kind).map(|own| own.1.clone());
                image.or_else(|miss| own().ok_or(miss)).map(ElfFile::Bytes)
            }
            Self::Memory(elf, ..) => Ok(elf),
        }
    }
}

/// How a file was reached.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Via {
    /// It takes CAP_SYS_ADMIN or CAP_CHECKPOINT_RESTORE, but it reaches even a deleted file.
    MapFiles,
    Program,
    /// The process's root, which may be a container's.
    Root,
    /// The folder that the user says has the recorded machine's files.
    Given,
    Host,
}

/// The file of `mapping`. `provenance` is `None` if the process is live.
pub(super) fn find_file(
    maps: &Maps,
    provenance: Option<&Provenance>,
    mapping: &Mapping,
) -> Option<FileRoute> {
    let file = mapping.file.latest();
    let link = maps.link_to(mapping);
    let mut places = Vec::new();
    if file.kind == BackingKind::File {
        if provenance.is_none() {
            places.extend([(Via::MapFiles, link.clone()), (Via::Program, maps.folder.join("exe"))]);
        }
        let given = provenance.and_then(|it| rooted::resolve(it.root.as_ref()?, &file.path));
        places.extend(given.map(|path| (Via::Given, path)));
        if maps.pid != 0 && provenance.is_none_or(|recording| recording.is_local) {
            places.push((Via::Root, maps.in_root(&file.path)));
        }
        places.push((Via::Host, file.path.clone()));
    }
    if let Some((cache, id)) = provenance.and_then(|it| it.perf_cache.as_ref()).zip(file.build_id.as_ref()) {
        let hex = id.to_string();
        places.extend(
            ["elf", "vdso"]
                .map(|name| (Via::Host, cache.join(".build-id").join(&hex[..2]).join(&hex[2..]).join(name))),
        );
    }
    let (via, route) = places.into_iter().find_map(|(via, path)| {
        Some((via, if_same_build(FileRoute::at(path)?, via, maps, provenance, mapping)?))
    })?;
    let link =
        (provenance.is_none() && via != Via::MapFiles).then(|| (link.clone(), fs::read_link(&link).ok()));
    Some(FileRoute { link, ..route })
}

/// `found`, or the member of it that is mapped, if what is known of `mapping` shows it to be that build.
fn if_same_build(
    found: FileRoute,
    via: Via,
    maps: &Maps,
    provenance: Option<&Provenance>,
    mapping: &Mapping,
) -> Option<FileRoute> {
    let file = mapping.file.latest();
    let is_same = match (&file.build_id, file.inode, provenance) {
        (Some(id), ..) => {
            let has_id =
                |route: &FileRoute| route.open(&file.path).is_ok_and(|elf| id_of(&elf).as_ref() == Some(id));
            if !has_id(&found) {
                return zip_members(&found, &file.path, &found.extent())
                    .into_iter()
                    .map(|(_, member)| member)
                    .find(has_id);
            }
            true
        }
        (None, Some(inode), None) => {
            let has_name = || read_link(&found.path).is_ok_and(|target| target.path == file.path);
            // Inode numbers repeat across file systems. Btrfs and overlayfs give `maps` other numbers than `stat`,
            // and there the memory is the proof.
            let is_inode = found.key.inode == inode.number
                && (via != Via::Host || found.key.device == libc::makedev(inode.device.0, inode.device.1));
            let is_loaded = || {
                found
                    .open(&file.path)
                    .is_ok_and(|elf| elf.image().is_some_and(|it| is_load_of(maps, mapping, &it)))
            };
            match via {
                Via::MapFiles => is_inode || has_name(),
                Via::Program => has_name() && (is_inode || is_loaded()),
                Via::Root | Via::Given | Via::Host => is_inode || is_loaded(),
            }
        }
        (None, Some(inode), Some(recording)) => {
            let time = file.mapped_by.get().copied().into_iter().chain(recording.time).min();
            match has_inode(&found, inode).filter(|_| recording.is_local) {
                // A jitdump grows.
                Some(is_it) => {
                    is_it && (file.is_jit_dump() || time.is_none_or(|it| is_unwritten_since(&found, it)))
                }
                // A copy has neither the inode nor the times.
                None => via == Via::Given && may_be_mapped(&found, mapping),
            }
        }
        (None, None, Some(core)) if core.is_core => {
            // Two builds may start alike, so only the user can vouch for a file that has been written since.
            let is_vouched = via == Via::Given;
            let is_old = || core.time.is_some_and(|time| has_stood_since(&found, time));
            let starts_alike =
                |page: &FirstPage| found.open(&file.path).is_ok_and(|elf| elf.starts_with(&page.bytes));
            file.first_page.get().map_or(is_vouched, |page| starts_alike(page) && (is_vouched || is_old()))
        }
        (None, None, Some(_)) if via == Via::Given => may_be_mapped(&found, mapping),
        (None, None, Some(recording)) if recording.has_names => recording.time.is_none_or(|time| {
            fs::metadata(&found.path).and_then(|it| it.modified()).is_ok_and(|it| it <= time)
        }),
        (None, None, Some(recording)) => {
            recording.is_local && recording.time.is_none_or(|time| has_stood_since(&found, time))
        }
        (None, None, None) => true,
    };
    is_same.then_some(found)
}

/// False if the code of `file` would not have been mapped as it was at first.
fn may_be_mapped(file: &FileRoute, mapping: &Mapping) -> bool {
    let (Some(mapped), Ok(elf)) = (mapping.file.first_extent.get(), file.open(&mapping.file.path)) else {
        return true;
    };
    let pages = |segment: &Segment, size: u64| {
        segment.file_offset / size * size
            ..segment.file_offset.saturating_add(segment.file_size).div_ceil(size).saturating_mul(size)
    };
    let fits = |segment: &Segment| PAGE_SIZES.iter().any(|&size| pages(segment, size) == *mapped);
    elf.image().is_none_or(|image| image.segments.iter().filter(|it| it.is_code()).any(fits))
}

/// A core's own vDSO, or this process's if it is the one that a recording means. The kernel gives that no build ID there.
pub(super) fn recorded_vdso(mapping: &Mapping, recording: &Provenance) -> Option<Source<'static>> {
    let file = mapping.file.latest();
    if let Some((image, id)) = recording.vdso.as_ref().zip(file.build_id.clone()) {
        return Some(Source::Memory(ElfFile::Bytes(image.to_vec()), None, id));
    }
    let (kind, image) = own_vdso()?;
    let is_same = match &file.build_id {
        Some(id) => ElfImage::parse(ElfBytes::Slice(image))?.build_id().as_ref() == Some(id),
        None => recording.is_of_this_kernel() && file.kind == *kind,
    };
    is_same.then_some(Source::Vdso(*kind, None))
}

/// The uncompressed ELF members that overlap `wanted`, a range of offsets, as Android maps them. Each is named `PATH!/MEMBER`.
pub(super) fn zip_members(zip: &FileRoute, path: &Path, wanted: &Range<u64>) -> Vec<(PathBuf, FileRoute)> {
    let is_wanted = |range: Range<u64>| range.start < wanted.end && wanted.start < range.end;
    let mut buffer = vec![0; RECOMMENDED_BUFFER_SIZE];
    let Ok(ElfFile::File(file, _)) = zip.open(path) else { return Vec::new() };
    let locator = ZipLocator::new().max_search_space(MAX_ZIP_RECORD_SIZE);
    let Some(Ok(archive)) = file.try_clone().ok().map(|copy| locator.locate_in_file(copy, &mut buffer))
    else {
        return Vec::new();
    };
    let mut entries = archive.entries(&mut buffer);
    let mut members = Vec::new();
    while let Ok(Some(entry)) = entries.next_entry() {
        let header = entry.local_header_offset();
        let reach =
            header..header.saturating_add(MAX_ZIP_RECORD_SIZE).saturating_add(entry.compressed_size_hint());
        if entry.compression_method() != CompressionMethod::STORE || !is_wanted(reach) {
            continue;
        }
        let Ok((start, end)) = archive.get_entry(entry.wayfinder()).map(|it| it.compressed_data_range())
        else {
            continue;
        };
        if end <= zip.key.size
            && is_wanted(start..end)
            && ElfImage::parse(ElfBytes::File(&file, start)).is_some()
        {
            let name =
                [path.as_os_str(), OsStr::from_bytes(entry.file_path().as_bytes())].join("!/".as_ref());
            members.push((name.into(), FileRoute { member: Some((path.into(), start..end)), ..zip.clone() }));
        }
    }
    members
}
