//! Live processes, through `/proc`.

mod elf_header;
mod files;
mod jit;
mod maps;
mod space;

pub(crate) use elf_header::build_id_of;
pub(crate) use files::{FileKey, MappedFile};
pub(crate) use maps::{Backing, Mapping, Maps};
pub(crate) use space::Process;
pub use space::{Normalized, ProcessSpace};

use crate::{Miss, Reason};
use std::io;

/// What a failure to read a process's `/proc` files means.
fn miss_of(pid: u32, error: &io::Error) -> Miss {
    match error.kind() {
        io::ErrorKind::PermissionDenied => Reason::PermissionDenied
            .because(format_args!("process {pid} may not be read: run as its user, or with CAP_SYS_PTRACE")),
        _ => Reason::ProcessExited.because(format_args!("process {pid} does not exist, or has exited")),
    }
}
