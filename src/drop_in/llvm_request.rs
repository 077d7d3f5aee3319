//! One line of llvm-symbolizer's input.

use super::c_number;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command {
    Code,
    Data,
    /// Local variables, which no index has.
    Frame,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ModuleName {
    File(PathBuf),
    BuildId(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subject {
    Address(u64),
    Symbol(String, u64),
    Nothing,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub command: Command,
    pub module: Option<ModuleName>,
    pub subject: Subject,
}

impl Request {
    /// Reads `[CODE|DATA|FRAME] [[FILE:|BUILDID:]MODULE] ADDRESS`. `fixed` is the module that a flag named.
    pub fn parse(line: &[u8], fixed: Option<&ModuleName>) -> Self {
        let commands =
            [(&b"CODE "[..], Command::Code), (b"DATA ", Command::Data), (b"FRAME ", Command::Frame)];
        let named =
            commands.into_iter().find_map(|(word, command)| Some((line.strip_prefix(word)?, command)));
        let (rest, command) = named.unwrap_or((line, Command::Code));
        let (module, rest) = match fixed {
            Some(module) => (Some(module.clone()), rest),
            None => split_module(rest.trim_ascii_start()),
        };
        let rest = String::from_utf8_lossy(rest);
        let subject = rest.split_whitespace().next().map_or(Subject::Nothing, |word| {
            let with_offset =
                || word.rsplit_once('+').and_then(|(name, offset)| Some((name, c_number(offset)?)));
            c_number(word).map(Subject::Address).unwrap_or_else(|| {
                let (name, offset) = with_offset().unwrap_or((word, 0));
                Subject::Symbol(name.into(), offset)
            })
        });
        Self { command, module, subject }
    }

    pub fn module_name(&self) -> String {
        match &self.module {
            Some(ModuleName::File(path)) => path.to_string_lossy().into_owned(),
            Some(ModuleName::BuildId(hex)) => hex.to_uppercase(),
            None => String::new(),
        }
    }
}

fn split_module(text: &[u8]) -> (Option<ModuleName>, &[u8]) {
    let as_build_id = text.strip_prefix(b"BUILDID:");
    let text = as_build_id.or(text.strip_prefix(b"FILE:")).unwrap_or(text).trim_ascii_start();
    let (text, end) = match text {
        [quote @ (b'"' | b'\''), rest @ ..] => (rest, rest.iter().position(|byte| byte == quote)),
        _ => (text, text.iter().position(u8::is_ascii_whitespace)),
    };
    let (name, rest) = end.map_or((text, &[][..]), |end| (&text[..end], &text[end + 1..]));
    let module = match as_build_id {
        Some(_) => ModuleName::BuildId(String::from_utf8_lossy(name).into_owned()),
        None => ModuleName::File(OsStr::from_bytes(name).into()),
    };
    (Some(module).filter(|_| !name.is_empty()), rest)
}
