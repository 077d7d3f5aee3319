//! What a parent asks of its child, as arguments, and what the child reports on its standard error.
//!
//! Each warning stands between two NULs, with its kind first. Any other text says why the child failed, whether it
//! comes from symidx, the allocator or the loader.

use crate::settings::Budget;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use symidx_base::rooted::Root;
use symidx_base::thread::Priority;
use symidx_base::{Warning, WarningKind};
use symidx_builder::{Built, Error, Input, Options, build, build_symbols, build_without_dwarf};

/// It is set in a child's environment.
pub const MARK: &str = "SYMIDX_IS_CHILD";
/// The first argument. Its number changes whenever the rest does, so that no other release misreads a request.
const FIRST_ARGUMENT: &str = "--symidx-child-2";

/// How much of a file is read.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Depth {
    Symbols,
    WithoutDwarf,
    #[default]
    All,
}

impl Depth {
    pub fn build(self, input: &Input, options: &Options<'_>) -> Result<Built, Error> {
        match self {
            Self::Symbols => build_symbols(input, options),
            Self::WithoutDwarf => build_without_dwarf(input, options),
            Self::All => build(input, options),
        }
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct BuildRequest {
    /// The input's name, by which its debug files are sought.
    pub path: PathBuf,
    pub debug_file: Option<PathBuf>,
    pub dwp: Option<PathBuf>,
    pub debug_dirs: Vec<PathBuf>,
    /// The routes of each.
    pub roots: Vec<Vec<PathBuf>>,
    /// The debug files that the parent has fetched, by build ID.
    pub fetched: BTreeMap<Vec<u8>, PathBuf>,
    pub memory: u64,
    pub max_threads: usize,
    pub priority: Priority,
    /// Only a copy of the parent is asked this, so it is no argument.
    pub depth: Depth,
}

impl BuildRequest {
    pub fn new(
        input: &Input,
        options: &Options<'_>,
        found: BTreeMap<Vec<u8>, Option<PathBuf>>,
        budget: &Budget,
        useful_threads: usize,
    ) -> Self {
        Self {
            path: input.path().into(),
            debug_file: options.debug_file.clone(),
            dwp: options.dwp.clone(),
            debug_dirs: options.debug_dirs.clone(),
            roots: options.roots.iter().map(Root::routes).collect(),
            priority: budget.priority,
            depth: Default::default(),
            fetched: found.into_iter().filter_map(|(id, path)| Some((id, path?))).collect(),
            memory: budget.child_memory,
            max_threads: budget.max_threads.unwrap_or(usize::MAX).min(useful_threads).max(1),
        }
    }

    /// After the first, names and values in turn.
    pub(super) fn to_arguments(&self) -> Vec<OsString> {
        let mut arguments = vec![FIRST_ARGUMENT.into()];
        let mut add = |name: &str, value: OsString| arguments.extend([name.into(), value]);
        add("path", self.path.clone().into());
        add("memory", self.memory.to_string().into());
        add("threads", self.max_threads.to_string().into());
        self.debug_file.iter().for_each(|path| add("debug-file", path.into()));
        self.dwp.iter().for_each(|path| add("dwp", path.into()));
        self.debug_dirs.iter().for_each(|path| add("debug-dir", path.into()));
        add("priority", <&str>::from(self.priority).into());
        for (position, route) in self.roots.iter().flat_map(|routes| routes.iter().enumerate()) {
            add(if position == 0 { "root" } else { "route" }, route.into());
        }
        self.fetched.iter().for_each(|(id, path)| add(&hex::encode(id), path.into()));
        arguments
    }

    pub(super) fn from_arguments(mut arguments: impl Iterator<Item = OsString>) -> Option<Self> {
        arguments.next().filter(|first| first == FIRST_ARGUMENT)?;
        let mut request = Self::default();
        while let Some(name) = arguments.next() {
            let value = arguments.next()?;
            match name.to_str()? {
                "path" => request.path = value.into(),
                "memory" => request.memory = value.to_str()?.parse().ok()?,
                "threads" => request.max_threads = value.to_str()?.parse().ok()?,
                "debug-file" => request.debug_file = Some(value.into()),
                "dwp" => request.dwp = Some(value.into()),
                "debug-dir" => request.debug_dirs.push(value.into()),
                "priority" => request.priority = value.to_str()?.parse().ok()?,
                "root" => request.roots.push(vec![value.into()]),
                "route" => request.roots.last_mut()?.push(value.into()),
                id => drop(request.fetched.insert(hex::decode(id).ok()?, value.into())),
            }
        }
        Some(request)
    }
}

pub fn encode_report(warning: &Warning) -> String {
    format!("\0{} {}\0", warning.kind.as_str(), warning.message.replace('\0', "\u{fffd}"))
}

/// The warnings, and the first line of the rest.
pub fn decode_reports(text: &str) -> (Vec<Warning>, &str) {
    let warning = |record: &str| {
        let (kind, message) = record.split_once(' ')?;
        Some(Warning::new(kind.parse().unwrap_or(WarningKind::Other), message))
    };
    let complaint = text.split('\0').step_by(2).flat_map(str::lines).find(|line| !line.trim().is_empty());
    (text.split('\0').skip(1).step_by(2).filter_map(warning).collect(), complaint.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::BuildRequest;
    use super::{decode_reports, encode_report};
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;
    use symidx_base::{Warning, WarningKind};

    #[test]
    fn any_paths_arrive_and_another_release_s_order_is_refused() {
        let request = BuildRequest {
            path: OsStr::from_bytes(b"--a b\n\xff").into(),
            debug_file: Some("dwp".into()),
            dwp: Some("".into()),
            debug_dirs: vec!["a:b".into(), "c".into()],
            fetched: [(vec![0xab, 1], "x.debuginfo".into())].into(),
            memory: 1 << 40,
            max_threads: 3,
            priority: super::Priority::Lowest,
            depth: Default::default(),
            roots: vec![vec!["a".into(), "b".into()], vec!["c".into()]],
        };
        let arguments = request.to_arguments();
        assert_eq!(BuildRequest::from_arguments(arguments.iter().cloned()), Some(request));
        assert_eq!(BuildRequest::from_arguments(arguments[1..].iter().cloned()), None);
        assert_eq!(BuildRequest::from_arguments(arguments[..2].iter().cloned()), None);
    }

    #[test]
    fn warnings_are_told_from_other_text() {
        let warnings =
            [Warning::new(WarningKind::Incomplete, "a\nb"), Warning::new(WarningKind::Other, "c d")];
        let text =
            format!("{}{}\nout of memory\nnote", encode_report(&warnings[0]), encode_report(&warnings[1]));
        assert_eq!(decode_reports(&text), (warnings.into(), "out of memory"));
        assert_eq!(decode_reports("\0cut"), (Vec::new(), ""));
    }
}
