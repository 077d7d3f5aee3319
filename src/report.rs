//! An answer as JSON or as text.

use anyhow::{Context, Result};
use serde::Serialize;
use std::fmt;
use std::io::{self, Write};
use symidx_symbolizer::internal::{printable, readable};
use symidx_symbolizer::{Answer, Frame, Module, Text};
use symidx_trace::internal::{FrameReport, Hex, terminal_safe_json};

/// How names are shown.
#[derive(clap::Args, Clone, Copy)]
pub struct Style {
    /// Print one JSON object a line
    #[arg(long)]
    pub json: bool,
    /// Leave Rust and C++ names mangled
    #[arg(long)]
    pub no_demangle: bool,
}

impl Style {
    pub fn name(self, name: Text<'_>) -> String {
        if self.no_demangle { name.to_string() } else { readable(name) }
    }

    pub fn frame(self, frame: Frame<'_>) -> FrameReport {
        FrameReport::of(frame, |name| self.name(name))
    }

    pub fn print(self, out: &mut impl Write, report: &(impl Serialize + fmt::Display)) -> io::Result<()> {
        if self.json { print_json(out, report) } else { writeln!(out, "{report}") }
    }
}

pub fn print_json(out: &mut impl Write, report: &impl Serialize) -> io::Result<()> {
    writeln!(out, "{}", terminal_safe_json(&serde_json::to_string(report)?))
}

/// Where something is.
#[derive(Default, Serialize)]
pub struct Whereabouts {
    /// In a module that is not loaded, an offset into `section`.
    pub address: Option<Hex>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub section: Option<String>,
    pub module: Option<String>,
    pub build_id: Option<String>,
    pub symbol: Option<String>,
    pub offset: Option<u64>,
    pub size: Option<u64>,
}

impl Whereabouts {
    /// `address` is `None` where the target gives the place none.
    pub fn of(answer: &Answer<'_>, address: Option<u64>, style: Style) -> Self {
        let in_section =
            answer.module.zip(answer.link_address).and_then(|(module, link)| module.section_offset(link));
        let in_section = in_section.filter(|_| address.is_none());
        let return_shift = answer
            .offset
            .zip(answer.symbol.zip(answer.link_address))
            .map_or(0, |(offset, (symbol, link))| offset.wrapping_sub(link.0.wrapping_sub(symbol.start.0)));
        Self {
            address: address.or(in_section.map(|(_, offset)| offset + return_shift)).map(Hex),
            section: in_section.map(|(name, _)| name.to_string()),
            module: answer.module.map(Module::name).filter(|name| !name.is_empty()).map(str::to_owned),
            build_id: answer.module.and_then(Module::build_id).map(ToString::to_string),
            symbol: answer.symbol.map(|symbol| style.name(symbol.name)),
            offset: answer.offset,
            size: answer.symbol.and_then(|symbol| symbol.size),
        }
    }
}

impl fmt::Display for Whereabouts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut words = Vec::new();
        let section = self.section.as_ref().map(|section| format!("{section}+")).unwrap_or_default();
        words.extend(self.address.map(|address| format!("{section}{:#x}", address.0)));
        let size = self.size.map(|size| format!("/{size:#x}")).unwrap_or_default();
        words.extend(
            self.symbol.as_ref().map(|symbol| format!("{symbol}+{:#x}{size}", self.offset.unwrap_or(0))),
        );
        words.extend(self.module.as_ref().map(|module| format!("[{module}]")));
        f.write_str(&printable(&words.join(" ")))
    }
}

/// What `lookup` prints for one query.
#[derive(Default, Serialize)]
pub struct Report {
    pub query: String,
    #[serde(flatten)]
    pub place: Whereabouts,
    pub frames: Vec<FrameReport>,
    pub reason: Option<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub candidates: Vec<Whereabouts>,
}

impl Report {
    pub fn of(query: &str, answer: &Answer<'_>, address: Option<u64>, style: Style) -> Result<Self> {
        let frames =
            answer.frames().map(|frame| frame.map(|frame| style.frame(frame))).collect::<Result<_, _>>();
        Ok(Self {
            query: query.into(),
            place: Whereabouts::of(answer, address, style),
            frames: frames
                .with_context(|| format!("the index of {}", answer.module.map_or("", Module::name)))?,
            reason: answer.reason.map(|reason| reason.as_str()),
            candidates: Vec::new(),
        })
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(reason) = self.reason {
            write!(f, "{} ?? ({reason})", printable(&self.query))?;
            self.place.module.iter().try_for_each(|module| write!(f, " [{}]", printable(module)))?;
            return self.candidates.iter().try_for_each(|candidate| write!(f, "\n    could be {candidate}"));
        }
        self.place.fmt(f)?;
        for (depth, frame) in self.frames.iter().enumerate().filter(|(_, frame)| {
            frame.file.is_some() || frame.function != self.place.symbol || self.frames.len() > 1
        }) {
            write!(f, "\n    {frame}{}", if depth + 1 < self.frames.len() { " (inlined)" } else { "" })?;
        }
        Ok(())
    }
}
