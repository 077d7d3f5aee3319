//! The one way to write a file that a user has named.

use crate::error::{Cause, Error};
use rustix::fs::{Access, XattrFlags};
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::{BorrowedFd, RawFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

/// Standard output, even where there is no `/dev`.
pub const STDOUT: &str = "/dev/stdout";

/// Starts the name of every temporary file, so that leftovers can be found.
const TEMPORARY_PREFIX: &str = ".symidx-tmp-";
/// How much of a file tells what it is.
const START_SIZE: u64 = 1024;
const SOURCES: &[&str] =
    &["c", "cc", "cpp", "cxx", "h", "hh", "hpp", "s", "S", "rs", "go", "zig", "py", "sh", "bt"];
const ACL: &str = "system.posix_acl_access";

/// What is written. It may replace a file of its own format, or plain text.
#[derive(Clone, Copy, Debug)]
pub enum Format {
    /// An index.
    Index,
    /// An ELF debug file. The function says whether symidx exported the one at a path.
    DebugFile(fn(&Path) -> bool),
    /// A program with its index. The function says whether the one at a path may be replaced.
    Program(fn(&Path) -> bool),
    /// A snapshot, in either form.
    Snapshot,
    /// A pprof profile.
    Pprof,
    /// Anything else.
    Text,
}

/// Who may read what is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readers {
    /// Those who could read the file before, or whom the umask allows.
    Usual,
    /// Only the file's owner, since it reveals where a kernel is loaded.
    Owner,
    /// Those who may read and run the program that has this mode, as far as the umask allows.
    OfProgram(u32),
    /// Exactly those who could before, since it is the same program. It keeps its set-ID bits and its capabilities.
    Unchanged,
}

impl Readers {
    /// For contents that may reveal the KASLR slide.
    pub fn given(reveals_slide: bool) -> Self {
        if reveals_slide { Self::Owner } else { Self::Usual }
    }
}

/// A place that may be written.
#[derive(Debug)]
pub struct Output {
    path: PathBuf,
    format: Format,
    inputs: Vec<Metadata>,
}

enum Destination {
    /// A regular file, which need not exist. Its last component is no link.
    File(PathBuf),
    /// One of this process's descriptors, whose file may have a position, and other writers.
    Descriptor(File),
    /// A device, a pipe, or another process's descriptor.
    Stream(PathBuf),
}

impl Output {
    /// Fails if writing `path` would destroy one of the `inputs`, or a program, a recording or a dump.
    pub fn new(
        path: impl Into<PathBuf>,
        format: Format,
        inputs: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> Result<Self, Error> {
        let inputs = inputs.into_iter().flat_map(fs::metadata).filter(Metadata::is_file).collect();
        let output = Self { path: path.into(), format, inputs };
        output.destination().map_err(|cause| cause.at(&output.path))?;
        Ok(output)
    }

    /// As it was given.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Writes `bytes`. Readers of a regular file see all of them or none, and it keeps its owner and its mode.
    pub fn write(&self, bytes: &[u8], readers: Readers) -> Result<(), Error> {
        let is_binary = bytes.iter().take(START_SIZE as usize).any(|&byte| byte < b'\t');
        self.fill(is_binary, readers, |file| file.write_all(bytes))
    }

    /// The same for text that `write` gives bit by bit.
    pub fn write_text(
        &self,
        readers: Readers,
        write: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> Result<(), Error> {
        self.fill(false, readers, write)
    }

    /// The same for other bytes that `write` gives bit by bit.
    pub fn write_binary(
        &self,
        readers: Readers,
        write: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> Result<(), Error> {
        self.fill(true, readers, write)
    }

    fn fill(
        &self,
        is_binary: bool,
        readers: Readers,
        write: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> Result<(), Error> {
        // A build takes long enough for something else to have been put there.
        let fill = || match self.destination()? {
            Destination::File(path) => {
                prepare(&path, readers, write)?.persist(path).map_err(io::Error::from)?;
                Ok(())
            }
            Destination::Descriptor(file) => write_into(file, is_binary, readers, write),
            Destination::Stream(path) => {
                write_into(File::options().append(true).open(path)?, is_binary, readers, write)
            }
        };
        fill().map_err(|cause| cause.at(&self.path))
    }

    fn destination(&self) -> Result<Destination, Cause> {
        let destination = follow(&self.path)?;
        let existing = match &destination {
            Destination::Descriptor(file) => file.metadata(),
            Destination::File(path) | Destination::Stream(path) => fs::metadata(path),
        };
        let Ok(existing) = existing else { return Ok(destination) };
        if self.inputs.iter().any(|input| is_same_file(input, &existing)) {
            return Err(Cause::Refused("the output would replace the input"));
        }
        if let Destination::File(path) = &destination {
            if let Some(what) = self.what_is_lost(path)? {
                return Err(Cause::Precious(what));
            }
            rustix::fs::access(path, Access::WRITE_OK).map_err(io::Error::from)?;
        }
        Ok(destination)
    }

    /// What the file at `path` is, unless it may be replaced.
    fn what_is_lost(&self, path: &Path) -> io::Result<Option<&'static str>> {
        let stored = start_of(File::open(path)?)?;
        let is_gzip = stored.starts_with(b"\x1f\x8b");
        let expanded = is_gzip.then(|| start_of(flate2::read::GzDecoder::new(File::open(path)?)));
        let found = Contents::of(&expanded.and_then(Result::ok).unwrap_or(stored));
        Ok(match (found, self.format) {
            (Contents::Elf, Format::DebugFile(is_own) | Format::Program(is_own)) if is_own(path) => None,
            (Contents::Index, Format::Index) | (Contents::Snapshot, Format::Snapshot) => None,
            (Contents::Protobuf, Format::Pprof) => None,
            (Contents::Text, _)
                if path.extension().is_some_and(|it| SOURCES.iter().any(|end| it == *end)) =>
            {
                Some("a source file")
            }
            (Contents::Text, _) if !is_gzip => None,
            (Contents::Text, _) => Some("a compressed file"),
            (Contents::Elf, _) => Some("an ELF file"),
            (Contents::Index, _) => Some("an index"),
            (Contents::Snapshot, _) => Some("a snapshot"),
            (Contents::Protobuf, _) => Some("a profile"),
            (Contents::Other(what), _) => Some(what),
        })
    }
}

#[derive(Clone, Copy)]
enum Contents {
    Elf,
    Index,
    Snapshot,
    Protobuf,
    Text,
    Other(&'static str),
}

impl Contents {
    fn of(start: &[u8]) -> Self {
        const MAGICS: &[(&[u8], Contents)] = &[
            (b"\x7fELF", Contents::Elf),
            (b"\x89SYMIDX\n", Contents::Index),
            (b"\x89SYMSNP\n", Contents::Snapshot),
            (b"#!", Contents::Other("a script")),
            (b"PERFILE2", Contents::Other("a perf.data")),
            (b"\x17\x08\x44tracing", Contents::Other("a trace.dat")),
            (b"KDUMP   ", Contents::Other("a crash dump")),
            (b"makedumpfile", Contents::Other("a crash dump")),
            (b"!<arch>\n", Contents::Other("a package or a static library")),
            (b"\xed\xab\xee\xdb", Contents::Other("a package")),
            (b"\xfd7zXZ", Contents::Other("a compressed file")),
            (b"\x28\xb5\x2f\xfd", Contents::Other("a compressed file")),
        ];
        let has = |part: &[u8]| memchr::memmem::find(start, part).is_some();
        match MAGICS.iter().find(|(magic, _)| start.starts_with(magic)) {
            Some(&(_, contents)) => contents,
            None if start.starts_with(b"{") && has(b"\"symidx-snapshot\"") => Self::Snapshot,
            None if !start.iter().any(|&byte| byte < b'\t') => Self::Text,
            // The key of a field that profile.proto has.
            None if matches!((start[0] >> 3, start[0] & 7), (1..=6 | 11 | 13, 2) | (7..=10 | 12..=15, 0))
                && !has(b"ustar") =>
            {
                Self::Protobuf
            }
            None => Self::Other("a binary file of another kind"),
        }
    }
}

fn start_of(file: impl Read) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    file.take(START_SIZE).read_to_end(&mut start)?;
    Ok(start)
}

/// Whether both are of one file, whatever names they go by.
pub fn is_same_file(a: &Metadata, b: &Metadata) -> bool {
    (a.dev(), a.ino()) == (b.dev(), b.ino())
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Follows links one at a time, since the last may dangle, and one under `/proc` stands for a descriptor.
fn follow(path: &Path) -> io::Result<Destination> {
    if path == Path::new(STDOUT) {
        return duplicate(libc::STDOUT_FILENO);
    }
    // This fails on a loop, and on a link that `fs.protected_symlinks` forbids.
    let existing = match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        existing => Some(existing?),
    };
    if existing.as_ref().is_some_and(Metadata::is_dir) {
        return Err(io::Error::from_raw_os_error(libc::EISDIR));
    }
    let mut path = path.to_owned();
    while let Ok(target) = fs::read_link(&path) {
        let folder = folder_of(&path).canonicalize()?;
        if folder.starts_with("/proc") && folder.ends_with("fd") {
            let is_own = folder.starts_with(Path::new("/proc/self").canonicalize()?);
            let number = path.file_name().and_then(|name| name.to_str()?.parse().ok());
            return number.filter(|_| is_own).map_or(Ok(Destination::Stream(path)), duplicate);
        }
        path = folder.join(target);
    }
    fs::metadata(folder_of(&path))?;
    Ok(if existing.is_none_or(|it| it.is_file()) {
        Destination::File(path)
    } else {
        Destination::Stream(path)
    })
}

fn duplicate(number: RawFd) -> io::Result<Destination> {
    // SAFETY: it is borrowed only for one `fcntl`, which fails if it is not open.
    #[allow(unsafe_code)]
    let descriptor = unsafe { BorrowedFd::borrow_raw(number) };
    Ok(Destination::Descriptor(descriptor.try_clone_to_owned()?.into()))
}

fn write_into(
    mut file: File,
    is_binary: bool,
    readers: Readers,
    write: impl FnOnce(&mut File) -> io::Result<()>,
) -> Result<(), Cause> {
    if is_binary && file.is_terminal() {
        return Err(Cause::Refused("not writing a binary file to a terminal"));
    }
    if readers == Readers::Owner {
        make_private(&file)?;
    }
    Ok(write(&mut file)?)
}

/// Shuts others out of a regular file that somebody else opened, as a shell does for `>`.
pub fn make_private(file: &File) -> Result<(), Cause> {
    let found = file.metadata()?;
    if !found.is_file() || found.mode() & 0o077 == 0 {
        return Ok(());
    }
    let refused = Cause::Refused("it would reveal the KASLR slide, and cannot be made private");
    file.set_permissions(Permissions::from_mode(found.mode() & 0o700)).or(Err(refused))
}

/// A finished file beside `path`, with the owner and the mode of what is there, to be renamed over it.
pub fn prepare(
    path: &Path,
    readers: Readers,
    write: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<NamedTempFile> {
    let old = fs::metadata(path).ok();
    let mode = match (&old, readers) {
        (None, Readers::Usual) => 0o666,
        (_, Readers::OfProgram(mode)) => mode & 0o777,
        _ => 0o600,
    };
    // The error is cut down to its kind, since the temporary name means nothing to the user.
    let mut temporary = tempfile::Builder::new()
        .prefix(TEMPORARY_PREFIX)
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(folder_of(path))
        .map_err(|error| error.kind())?;
    let file = temporary.as_file_mut();
    write(file)?;
    match (old, readers) {
        (None, _) | (_, Readers::OfProgram(_)) => {}
        (Some(old), Readers::Unchanged) => inherit_all(file, path, &old)?,
        (Some(old), _) => inherit(file, path, &old, readers),
    }
    file.sync_all()?;
    Ok(temporary)
}

/// What cannot be carried over leaves the file more private, and never less.
fn inherit(file: &File, path: &Path, old: &Metadata, readers: Readers) {
    let mut mode = old.mode() & 0o700;
    // A secret is not given away to whoever had the file before.
    if readers == Readers::Usual {
        let _ = fchown(file, Some(old.uid()), None);
        let mut acl = vec![0; 4096];
        let has_acl = match rustix::fs::getxattr(path, ACL, &mut acl[..]) {
            Ok(size) => rustix::fs::fsetxattr(file, ACL, &acl[..size], XattrFlags::empty()).is_ok(),
            Err(_) => {
                let _ = rustix::fs::fremovexattr(file, ACL);
                true
            }
        };
        let has_group = fchown(file, None, Some(old.gid())).is_ok() && has_acl;
        mode = old.mode() & if has_group { 0o777 } else { 0o707 | (old.mode() & 0o007) << 3 };
    }
    let _ = file.set_permissions(Permissions::from_mode(mode));
}

/// A program that has lost its privileges would fail later and elsewhere, so this fails instead.
fn inherit_all(file: &File, path: &Path, old: &Metadata) -> io::Result<()> {
    const SET_ID: u32 = 0o6000;
    const CAPABILITIES: &[u8] = b"security.capability";
    /// They sign the old contents.
    const SIGNATURES: [&[u8]; 2] = [b"security.ima", b"security.evm"];
    inherit(file, path, old, Readers::Usual);
    if old.mode() & SET_ID != 0 {
        fchown(file, Some(old.uid()), Some(old.gid()))?;
        file.set_permissions(old.permissions())?;
    }
    let (mut names, mut value) = (vec![0; 1 << 16], vec![0; 1 << 16]);
    let size = rustix::fs::listxattr(path, &mut names[..]).unwrap_or(0);
    for name in names[..size].split(|&byte| byte == 0).filter(|it| !it.is_empty() && !SIGNATURES.contains(it))
    {
        let copied = rustix::fs::getxattr(path, name, &mut value[..])
            .and_then(|size| rustix::fs::fsetxattr(file, name, &value[..size], XattrFlags::empty()));
        if name == CAPABILITIES {
            copied.map_err(|error| io::Error::other(format!("cannot keep its capabilities: {error}")))?;
        }
    }
    Ok(())
}

/// Whether `path` is a regular file that starts with `magic`.
pub fn starts_with(path: &Path, magic: &[u8]) -> bool {
    path.is_file() && File::open(path).and_then(start_of).is_ok_and(|start| start.starts_with(magic))
}
