//! Which tool the command was called as, and with which arguments.

use super::parse::words;
use crate::messages;
use anyhow::{Context, Result, ensure};
use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Stops a response file that names itself.
const MAX_RESPONSE_FILES: usize = 2000;
/// Of all of them together. A command line has at most 2 MiB.
const MAX_RESPONSE_SIZE: u64 = 16 << 20;

/// Each tool, with the variable that holds its first flags. A name comes before any that it contains.
const TOOLS: [(&str, Option<&str>); 3] = [
    ("llvm-addr2line", Some("LLVM_ADDR2LINE_OPTS")),
    ("addr2line", None),
    ("llvm-symbolizer", Some("LLVM_SYMBOLIZER_OPTS")),
];

pub struct Invocation {
    /// The command line as `symidx` parses it.
    pub arguments: Vec<OsString>,
    pub is_drop_in: bool,
}

impl Invocation {
    /// Called through a link such as `aarch64-linux-gnu-addr2line` or `llvm-symbolizer-22`, the command is
    /// that subcommand.
    pub fn from_env() -> Result<Self> {
        let arguments: Vec<_> = env::args_os().collect();
        let program = arguments.first().cloned().unwrap_or_default();
        let link = Path::new(&program).file_name().unwrap_or_default().to_string_lossy();
        let by_link = TOOLS.into_iter().find(|(tool, _)| link.contains(tool));
        let by_word = TOOLS.into_iter().find(|(tool, _)| arguments.get(1).is_some_and(|word| word == tool));
        let Some((tool, variable)) = by_link.or(by_word) else {
            return Ok(Self { arguments, is_drop_in: false });
        };
        let name_at = if by_link.is_some() { 0 } else { 1 };
        messages::stand_in_for(arguments[name_at].to_string_lossy().into_owned());

        let mut given = words::split(variable.and_then(env::var_os).unwrap_or_default().as_bytes());
        given.extend_from_slice(&arguments[name_at + 1..]);
        let given = expand_response_files(given)?.into_iter().map(modern_spelling);
        Ok(Self {
            arguments: ["symidx".into(), tool.into()].into_iter().chain(given).collect(),
            is_drop_in: true,
        })
    }
}

/// Replaces each `@FILE` with the file's words. As in the originals, it stays if there is no such file.
fn expand_response_files(mut pending: Vec<OsString>) -> Result<Vec<OsString>> {
    let (mut expanded, mut files, mut size) = (Vec::new(), 0, 0);
    pending.reverse();
    while let Some(argument) = pending.pop() {
        match argument.as_bytes().strip_prefix(b"@").map(OsStr::from_bytes).map(Path::new) {
            Some(path) if path.is_file() => {
                files += 1;
                ensure!(files <= MAX_RESPONSE_FILES, "{}: too many response files", path.display());
                let mut text = Vec::new();
                let read = |file: File| file.take(MAX_RESPONSE_SIZE + 1).read_to_end(&mut text);
                size += File::open(path).and_then(read).with_context(|| path.display().to_string())? as u64;
                ensure!(
                    size <= MAX_RESPONSE_SIZE,
                    "{}: too large: response files have at most 16 MiB",
                    path.display()
                );
                pending.extend(words::split(&text).into_iter().rev());
            }
            _ => expanded.push(argument),
        }
    }
    Ok(expanded)
}

/// The flag that one of LLVM's old spellings, which clap cannot express, stands for.
fn modern_spelling(argument: OsString) -> OsString {
    let flag = argument.to_str().and_then(|text| text.strip_prefix('-'));
    match flag.map(|flag| flag.trim_start_matches('-')) {
        Some("demangle=true") => "--demangle".into(),
        Some("demangle=false") => "--no-demangle".into(),
        Some("inlining=true" | "inlining") => "--inlines".into(),
        Some("inlining=false") => "--no-inlines".into(),
        _ => argument,
    }
}
