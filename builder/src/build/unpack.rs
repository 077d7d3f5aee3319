//! Takes from a package what can be indexed.
//!
//! A kernel's debug package expands to gigabytes. So its image and modules are read as they pass, and are
//! not kept. Other ELF files may need one that comes later, and are kept.

use super::member::Member;
use super::probe::Identity;
use crate::error::{At, Error};
use crate::input::elf::Elf;
use crate::input::{ELF_MAGIC, Input, read_package};
use crate::locate::needs_other_files;
use crate::options::{Options, Progress};
use crate::read::elf::kernel;
use crate::unpacked::Unpacked;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use symidx_format::container::MAGIC;
use symidx_format::records::object_flags;

/// A larger file waits to be read on disk, and not in memory.
const MAX_IN_MEMORY: u64 = 32 << 20;
/// The files that wait for another thread may have this many bytes together.
const MAX_WAITING: u64 = 64 << 20;

/// A file that was read as it passed.
pub struct Passed {
    pub identity: Identity,
    pub member: Arc<Member>,
}

/// A file's path, and what was read of it if it has passed.
pub type Taken = (PathBuf, Option<Passed>);

/// The package's ELF files and indexes by path. Those that have not passed are in `unpacked`.
pub fn unpack(package: &Input, unpacked: &mut Unpacked, options: &Options<'_>) -> Result<Vec<Taken>, Error> {
    options.report(Progress::Stage { name: "reading the package", steps: 0 });
    let taker = Taker { options, unpacked: unpacked.into(), taken: Mutex::default() };
    let waiting = AtomicU64::new(0);
    rayon::in_place_scope(|scope| {
        read_package(package, |path, size, contents| {
            let Some(input) = taker.take(path, size, contents)? else { return Ok(()) };
            let (taker, waiting) = (&taker, &waiting);
            let is_busy = waiting.fetch_add(size, Relaxed) > MAX_WAITING;
            let read = move || {
                taker.read(input);
                waiting.fetch_sub(size, Relaxed);
            };
            if is_busy {
                read()
            } else {
                scope.spawn(|_| read())
            }
            Ok(())
        })
    })?;
    let taken = std::mem::take(&mut *lock(&taker.taken));
    let mut taken = taken.into_iter().collect::<io::Result<Vec<_>>>().at(package.path())?;
    taken.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(taken)
}

struct Taker<'a> {
    options: &'a Options<'a>,
    unpacked: Mutex<&'a mut Unpacked>,
    taken: Mutex<Vec<io::Result<Taken>>>,
}

impl Taker<'_> {
    /// Keeps a file, passes it over, or returns it to be read.
    fn take(&self, path: PathBuf, size: u64, contents: &mut dyn Read) -> io::Result<Option<Input>> {
        let mut start = Vec::new();
        contents.take(MAGIC.len() as u64).read_to_end(&mut start)?;
        let is_of_kernel = kernel::is_named_as_image(&path) || kernel::module_in_path(&path).is_some();
        let mut contents = start.chain(contents);
        match (start.starts_with(ELF_MAGIC), is_of_kernel && size > 0) {
            (false, false) if start != MAGIC => return Ok(None),
            (true, true) => return hold(path, size, &mut contents).map(Some),
            // That includes a compressed module, and a ready index.
            _ => lock(&self.unpacked).add(&path, size, &mut contents)?,
        }
        lock(&self.taken).push(Ok((path, None)));
        Ok(None)
    }

    /// A file that cannot be read now is kept. If it is at fault, that shows when it is wanted.
    fn read(&self, input: Input) {
        let (path, mut bytes) = (input.path().to_owned(), input.bytes());
        let taken = match self.pass(&input) {
            Some(passed) => Ok(Some(passed)),
            None => lock(&self.unpacked).add(&path, bytes.len() as u64, &mut bytes).map(|()| None),
        };
        lock(&self.taken).push(taken.map(|passed| (path, passed)));
    }

    fn pass(&self, input: &Input) -> Option<Passed> {
        let file = Elf::parse(input).ok().filter(|file| !needs_other_files(file))?;
        // Another copy of the image may have the contents, and so the banner.
        (kernel::is_module(&file) || kernel::is_image(&file) && !file.is_debug_only()).then_some(())?;
        // Split DWARF that is missing may yet come.
        let is_whole = |member: &Member| member.object.flags & object_flags::INCOMPLETE == 0;
        let member = Member::read(input, self.options).ok().filter(is_whole)?;
        Some(Passed { identity: Identity::of(input).ok()?, member: member.into() })
    }
}

fn hold(path: PathBuf, size: u64, contents: &mut dyn Read) -> io::Result<Input> {
    if size <= MAX_IN_MEMORY {
        let mut bytes = Vec::with_capacity(size as usize);
        contents.read_to_end(&mut bytes)?;
        return Input::from_bytes(bytes, path).map_err(io::Error::other);
    }
    // A file of its own, whose room is free again once it has been read.
    let mut alone = Unpacked::default();
    alone.add(&path, size, contents)?;
    Input::open_among(&path, Some(&alone)).map_err(io::Error::other)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
