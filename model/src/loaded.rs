//! What recordings and `/proc` say of loaded code, besides its addresses.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

/// perf's name for the kernel's image. In a mapping, the name of a symbol follows it.
pub const KERNEL_IMAGE: &str = "[kernel.kallsyms]";

/// A file, as the kernel numbers it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Inode {
    /// The major and minor numbers of its device.
    pub device: (u32, u32),
    /// Its number there.
    pub number: u64,
    /// It tells apart the files that have had that number. `/proc` does not give it.
    pub generation: Option<u32>,
}

impl Inode {
    /// As perf has it. A generation of 0 is one that is unknown.
    pub fn recorded(device: (u32, u32), number: u64, generation: u64) -> Self {
        Self { device, number, generation: Some(generation as u32).filter(|&it| it != 0) }
    }
}

/// The module that perf means by `path`, which is its file or, if perf found none, `[NAME]`.
pub fn kernel_module_name(path: &str) -> Option<&str> {
    match path.strip_prefix('[') {
        Some(bracketed) => bracketed.strip_suffix(']').filter(|name| !name.contains('.')),
        None => Some(path.rsplit('/').next()?.split_once(".ko")?.0),
    }
}

/// Where and when a recording was made, which decides whether what is on this machine now may stand for what it saw.
#[derive(Clone, Debug, Default)]
pub struct Provenance {
    /// When it ended, if that is known.
    pub time: Option<SystemTime>,
    /// Whether its processes may have run here. False if it names another machine.
    pub is_local: bool,
    /// Whether it has the recorder's own names, by which its reader checks each file.
    pub has_names: bool,
    /// Its kernel's `uname -r`.
    pub release: Option<String>,
    /// Where the recorded machine's files are, if the user has said.
    pub root: Option<PathBuf>,
    /// Where perf keeps copies of the files that it has recorded.
    pub perf_cache: Option<PathBuf>,
    /// Whether it is a core, which knows its files by their first pages.
    pub is_core: bool,
    /// The image of its vDSO, if it has that.
    pub vdso: Option<Arc<[u8]>>,
}

impl Provenance {
    /// Whether it names this machine, and the release that is running.
    pub fn is_of_this_kernel(&self) -> bool {
        let running = || std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
        self.is_local && self.release.as_ref().is_some_and(|release| release == running().trim_end())
    }
}

/// Whether a run-time address is a 64-bit kernel's. x86-64's vsyscall page is up there too, and is the process's.
#[inline]
pub fn is_kernel_address(address: u64) -> bool {
    address >> 63 == 1 && address >> 12 != 0xf_ffff_ffff_f600
}

/// Whether a profiler means the kernel's image by this path.
pub fn is_kernel_image(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    ["[kernel", "[guest.kernel", "vmlinu"].iter().any(|start| name.starts_with(start))
}
