//! Live processes, through `/proc`.

mod cache;
mod elf_header;
mod files;
mod indexing;
mod jit;
mod maps;
mod query;
mod space;

pub(crate) use cache::Processes;
pub(crate) use elf_header::build_id_of;
pub(crate) use files::{FileKey, MappedFile};
pub(crate) use indexing::{content_id, index_file, index_image};
pub(crate) use maps::{Backing, Mapping, Maps};
pub use space::{Normalized, ProcessSpace};

use crate::{Miss, Reason};
use std::io;

/// The name of the vDSO's module, which has no file.
pub(crate) const VDSO: &str = "[vdso]";

/// What a failure to read a process's `/proc` files means.
fn miss_of(pid: u32, error: &io::Error) -> Miss {
    match error.kind() {
        io::ErrorKind::PermissionDenied => Reason::PermissionDenied
            .because(format_args!("process {pid} may not be read: run as its user, or with CAP_SYS_PTRACE")),
        // Running out of descriptors or memory says nothing of the process.
        _ if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM)) => {
            Reason::MissingComponent.because(format_args!("process {pid} cannot be read: {error}"))
        }
        _ => Reason::ProcessExited.because(format_args!("process {pid} does not exist, or has exited")),
    }
}
