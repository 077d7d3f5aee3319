//! Where the store and the program are. Both are noted early, since a program may change its folder or its environment.

use crate::system::{c_string, call};
use arrayvec::ArrayVec;
use core::cell::UnsafeCell;
use core::ffi::CStr;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::SeqCst;

/// A path and its NUL. One that is too long is empty.
#[derive(Clone, Default)]
pub struct Path(ArrayVec<u8, { libc::PATH_MAX as usize }>);

impl Path {
    pub fn new(bytes: impl IntoIterator<Item = u8>) -> Self {
        let mut path = Self::default();
        if bytes.into_iter().chain([0]).try_for_each(|byte| path.0.try_push(byte)).is_err() {
            path.0.clear();
        }
        path
    }

    pub fn as_c_str(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.0).unwrap_or_default()
    }

    pub fn bytes(&self) -> &[u8] {
        self.as_c_str().to_bytes()
    }

    /// What a system call writes, which gives its length.
    fn filled_by(fill: impl FnOnce(&mut [u8]) -> Option<usize>) -> Option<Self> {
        let mut buffer = [0; libc::PATH_MAX as usize];
        fill(&mut buffer)
            .map(|length| Self::new(buffer[..length].iter().copied().take_while(|&byte| byte != 0)))
    }

    pub fn of_link(link: &CStr) -> Option<Self> {
        Self::filled_by(|it| {
            // SAFETY: the buffer has that size.
            unsafe { call!(SYS_readlinkat, libc::AT_FDCWD, link.as_ptr(), it.as_mut_ptr(), it.len()) }.ok()
        })
    }
}

#[derive(Clone)]
pub struct Places {
    folder: Path,
    /// As it was run.
    program: Path,
    /// The store's folders, with colons between them.
    store: Path,
}

struct Noted(UnsafeCell<Option<Places>>, AtomicU8);

// SAFETY: it is written once, and read only after the flag says so.
unsafe impl Sync for Noted {}

static NOTED: Noted = Noted(UnsafeCell::new(None), AtomicU8::new(0));
const CLAIMED: u8 = 1;
const WRITTEN: u8 = 2;

/// A set-ID program must not read what its caller names.
fn variable(name: &CStr) -> &'static [u8] {
    // SAFETY: neither call takes a lock, and the value is copied at once.
    unsafe {
        let value = libc::getenv(name.as_ptr());
        if value.is_null() || libc::getauxval(libc::AT_SECURE) != 0 {
            &[]
        } else {
            CStr::from_ptr(value).to_bytes()
        }
    }
}

impl Places {
    fn now() -> Self {
        let cache = [(c"XDG_CACHE_HOME", "/symidx:"), (c"HOME", "/.cache/symidx:")];
        let cache = cache
            .map(|(name, rest)| [variable(name), rest.as_bytes()])
            .into_iter()
            .find(|it| it[0].starts_with(b"/"));
        let store = match variable(c"SYMIDX_STORE") {
            listed if listed.iter().any(|&byte| byte != b':') => Path::new(listed.iter().copied()),
            _ => Path::new(cache.into_iter().flatten().flatten().chain(b"/usr/lib/symidx").copied()),
        };
        // SAFETY: the buffer has that size.
        let folder = Path::filled_by(|it| unsafe { call!(SYS_getcwd, it.as_mut_ptr(), it.len()) }.ok());
        // SAFETY: it only reads what the kernel passed.
        let program = Path::new(c_string(unsafe { libc::getauxval(libc::AT_EXECFN) }));
        Self { folder: folder.unwrap_or_default(), program, store }
    }

    pub fn note() {
        if NOTED.1.compare_exchange(0, CLAIMED, SeqCst, SeqCst).is_ok() {
            // SAFETY: only this thread has claimed it.
            unsafe { *NOTED.0.get() = Some(Self::now()) };
            NOTED.1.store(WRITTEN, SeqCst);
        }
    }

    pub fn get() -> Self {
        // SAFETY: nothing writes it any more.
        let noted = (NOTED.1.load(SeqCst) == WRITTEN).then(|| unsafe { (*NOTED.0.get()).clone() });
        noted.flatten().unwrap_or_else(Self::now)
    }

    /// `path`, and then `rest`. A relative one starts from the folder that the program was in.
    pub fn resolve(&self, path: &[u8], rest: impl Iterator<Item = u8>) -> Path {
        let folder = self.folder.bytes().strip_suffix(b"/").unwrap_or(self.folder.bytes());
        let start = [folder, b"/"].into_iter().filter(|_| !path.starts_with(b"/")).flatten();
        Path::new(start.chain(path.strip_prefix(b"./").unwrap_or(path)).copied().chain(rest))
    }

    pub fn program(&self) -> Path {
        self.resolve(self.program.bytes(), core::iter::empty())
    }

    /// Where each of the store's folders would have the index of a build.
    pub fn indexes_of(&self, id: &[u8]) -> impl Iterator<Item = Path> {
        let folders =
            self.store.bytes().split(|&byte| byte == b':').filter(|it| !it.is_empty() && !id.is_empty());
        folders.map(move |folder| {
            let hex = id
                .iter()
                .flat_map(|byte| [byte >> 4, byte & 15])
                .map(|digit| b"0123456789abcdef"[usize::from(digit)]);
            self.resolve(folder, (*b"/buildid/").into_iter().chain(hex).chain(*b"/v1.symidx"))
        })
    }
}
