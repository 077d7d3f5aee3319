//! What can be opened, and how.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;
use symidx_base::Progress;
use symidx_kernel::Layout;
use symidx_model::BuildId;
use symidx_store::FileOptions;

/// Something that has addresses: the TARGET of the `symidx` command.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// An index, an ELF file or a list of symbols.
    File(PathBuf),
    /// `build-id:HEX`: the build that the store or a server has under this ID.
    BuildId(BuildId),
    /// `pid:N`: a process on this machine.
    Process(u32),
    /// `kernel`: the kernel that the layout names, or else the running one.
    Kernel,
}

/// The text starts as a build ID or a process does, and is neither.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidTarget(String);

impl Target {
    /// Reads `build-id:HEX`, `pid:N` or `kernel`. Anything else is a path.
    pub fn parse(name: impl AsRef<OsStr>) -> Result<Self, InvalidTarget> {
        let text = name.as_ref().to_str().unwrap_or_default();
        match text.split_once(':') {
            Some(("build-id", hex)) => {
                hex.parse().map(Self::BuildId).map_err(|error| InvalidTarget(error.to_string()))
            }
            Some(("pid", pid)) => {
                pid.parse().map(Self::Process).map_err(|_| InvalidTarget("a PID is a number".into()))
            }
            _ if text == "kernel" => Ok(Self::Kernel),
            _ => Ok(Self::File(name.as_ref().into())),
        }
    }
}

impl FromStr for Target {
    type Err = InvalidTarget;

    fn from_str(text: &str) -> Result<Self, InvalidTarget> {
        Self::parse(text)
    }
}

/// How to open a [`Target`].
#[derive(Clone, Default, derive_more::Debug)]
#[non_exhaustive]
pub struct OpenOptions {
    /// Where the target, a kernel, was loaded. With one, addresses are run-time ones.
    pub layout: Option<Layout>,
    /// The moment on the layout's clock to answer for, in nanoseconds; its end by default.
    pub time: Option<u64>,
    /// The separate debug file of a target that is an ELF file.
    pub debug_file: Option<PathBuf>,
    /// That file's package of split DWARF, if it is not `NAME.dwp` beside the file.
    pub dwp: Option<PathBuf>,
    /// Told how indexing that file advances, from any thread.
    #[debug(skip)]
    pub on_progress: Option<Arc<dyn Fn(Progress) + Send + Sync>>,
}

impl OpenOptions {
    pub(crate) fn for_file(&self) -> FileOptions {
        FileOptions {
            debug_file: self.debug_file.clone(),
            dwp: self.dwp.clone(),
            debug_dirs: Vec::new(),
            roots: Vec::new(),
            is_kernel: self.layout.is_some(),
            on_progress: self.on_progress.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Target;

    #[test]
    fn only_the_three_forms_are_not_paths() {
        assert_eq!("pid:7".parse(), Ok(Target::Process(7)));
        assert_eq!("kernel".parse(), Ok(Target::Kernel));
        assert_eq!("build-id:AB01".parse(), Ok(Target::BuildId("ab01".parse().unwrap())));
        for path in ["./kernel", "a:b", "pid"] {
            assert_eq!(path.parse(), Ok(Target::File(path.into())));
        }
        assert!(Target::parse("pid:self").is_err() && Target::parse("build-id:abc").is_err());
    }
}
