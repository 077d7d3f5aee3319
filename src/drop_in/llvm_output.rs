//! llvm-symbolizer's answers, as text and as JSON.

use super::llvm_request::{Request, Subject};
use super::shown;
use serde::Serialize;
use std::io::{self, Write};

/// Fields are in the original's order. It writes no null, and Perfetto could not read one.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Location {
    pub column: u32,
    pub discriminator: u32,
    pub file_name: String,
    pub function_name: String,
    pub line: u32,
    pub start_address: String,
    pub start_file_name: String,
    pub start_line: u32,
}

#[derive(Debug, Default)]
pub struct Variable {
    pub name: String,
    pub start: u64,
    pub size: u64,
}

#[derive(Debug)]
pub enum Reply {
    /// The frames at an address, innermost first; at least one.
    Code(Vec<Location>),
    /// Each symbol of a name.
    Symbols(Vec<Location>),
    Data(Variable),
    Frame,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
#[value(rename_all = "UPPER")]
pub enum Style {
    Llvm,
    Gnu,
    Json,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Json {
    #[serde(skip_serializing_if = "Option::is_none")]
    address: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<serde_json::Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<serde_json::Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    frame: Option<[(); 0]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    loc: Option<Vec<Location>>,
    module_name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    sym_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    symbol: Option<Vec<Location>>,
}

impl Json {
    pub fn of(request: &Request, reply: Result<Reply, String>) -> Self {
        let mut json = Self { module_name: request.module_name(), ..Self::default() };
        match &request.subject {
            Subject::Address(address) => json.address = Some(format!("{address:#x}")),
            Subject::Symbol(name, _) => json.sym_name = Some(name.clone()),
            Subject::Nothing => {}
        }
        match reply {
            Ok(Reply::Code(frames)) => json.symbol = Some(frames),
            Ok(Reply::Symbols(places)) => json.loc = Some(places),
            Ok(Reply::Data(Variable { name, start, size })) => {
                let (start, size) = (format!("{start:#x}"), format!("{size:#x}"));
                json.data = Some(serde_json::json!({"Name": name, "Size": size, "Start": start}));
            }
            Ok(Reply::Frame) => json.frame = Some([]),
            Err(message) => json.error = Some(serde_json::json!({"Message": message})),
        }
        json
    }
}

pub struct TextPrinter {
    pub style: Style,
    pub addresses: bool,
    pub functions: bool,
    pub pretty: bool,
    pub verbose: bool,
}

impl TextPrinter {
    pub fn print(&self, request: &Request, reply: &Reply, out: &mut impl Write) -> io::Result<()> {
        if let (Subject::Address(address), true) = (&request.subject, self.addresses) {
            write!(out, "{address:#x}{}", if self.pretty { ": " } else { "\n" })?;
        }
        match reply {
            Reply::Code(frames) => {
                frames
                    .iter()
                    .enumerate()
                    .try_for_each(|(depth, frame)| self.location(frame, depth > 0, out))?;
            }
            Reply::Symbols(places) if places.is_empty() => self.location(&Location::default(), false, out)?,
            Reply::Symbols(places) => places.iter().try_for_each(|place| self.location(place, false, out))?,
            Reply::Data(Variable { name, start, size }) => {
                writeln!(out, "{}\n{start} {size}\n??:?", shown(Some(name)))?
            }
            Reply::Frame => writeln!(out, "??")?,
        }
        if self.style == Style::Llvm { writeln!(out) } else { Ok(()) }
    }

    fn location(&self, frame: &Location, is_caller: bool, out: &mut impl Write) -> io::Result<()> {
        if self.functions {
            let before = if self.pretty && is_caller { " (inlined by) " } else { "" };
            write!(
                out,
                "{before}{}{}",
                shown(Some(&frame.function_name)),
                if self.pretty { " at " } else { "\n" }
            )?;
        }
        let Location { line, column, start_line, start_address, .. } = frame;
        let file = shown(Some(&frame.file_name));
        if !self.verbose {
            return if self.style == Style::Gnu {
                writeln!(out, "{file}:{line}")
            } else {
                writeln!(out, "{file}:{line}:{column}")
            };
        }
        writeln!(out, "  Filename: {file}")?;
        if *start_line != 0 {
            writeln!(out, "  Function start line: {start_line}")?;
        }
        if !start_address.is_empty() {
            writeln!(out, "  Function start address: {start_address}")?;
        }
        writeln!(out, "  Line: {line}\n  Column: {column}")
    }
}
