//! What `find --probe` prints.

use super::location::Hex;
use super::matched::MatchReport;
use crate::space::{Match, MatchKind, Space, is_whole_copy};
use std::path::Path;
use symidx_model::{LinkAddress, Module, Spelling, Symbol, plain_module_name, without_parameters};

/// The kernel's limit on the name of an event.
const MAX_EVENT_NAME: usize = 63;

/// Whose syntax a probe is written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tracer {
    /// That of tracefs's `kprobe_events`.
    Kprobe,
    /// That of `uprobe_events`.
    Uprobe,
    /// bpftrace's, for either kind.
    Bpftrace,
}

/// One site of a [search for probes](crate::Search::probes).
#[derive(Clone, Copy, Debug)]
pub struct Probe<'a> {
    site: &'a Match<'a>,
    module: &'a Module,
    address: LinkAddress,
}

impl<'a> Probe<'a> {
    /// `None` if the site is in no module.
    pub fn at(site: &'a Match<'a>) -> Option<Self> {
        site.start.answer.linked().map(|(module, address)| Self { site, module, address })
    }

    /// Whether it is in a kernel or in a kernel's module.
    pub fn is_in_kernel(&self) -> bool {
        self.module.indexed().is_some_and(|it| it.object().is_kernel() || it.object().is_relocatable())
    }

    fn file_offset(&self) -> Option<u64> {
        let segments = self.module.indexed().filter(|_| !self.is_in_kernel())?.segments();
        segments.iter().find_map(|segment| segment.offset_of(self.address.0))
    }

    /// The site as `--json` gives it.
    pub fn report(&self, spelling: Spelling) -> MatchReport {
        MatchReport { file_offset: self.file_offset().map(Hex), ..MatchReport::new(self.site, spelling) }
    }

    /// The site as `tracer` takes it, or why it cannot be written so. `pattern` found it in `space`, and `path` is its program's.
    pub fn line(&self, tracer: Tracer, space: &Space, pattern: &str, path: &Path) -> Result<String, String> {
        let plain = |text: String| match text
            .contains(|c: char| c.is_whitespace() || c.is_control() || "#\"\\".contains(c))
        {
            true => Err(format!("a probe cannot name {text:?}, for its blanks or marks; give a link to it")),
            false => Ok(text),
        };
        let module = match self.module.is_relocatable() {
            true => format!("{}:", plain_module_name(self.module.name())),
            false => String::new(),
        };
        let event = self.event(pattern);
        match (tracer, self.is_in_kernel()) {
            (Tracer::Kprobe, true) => {
                let base = self.anchor(space).ok_or("no symbol near it has a name of its own")?;
                let place = plain(format!("{module}{}", base.name))?;
                Ok(format!("p:symidx/{event} {place}+{}", self.address.0 - base.start.0))
            }
            (Tracer::Bpftrace, true) => {
                let symbol = self.site.start.answer.symbol.filter(|it| self.is_unique(it, space));
                let symbol = symbol.ok_or(
                    "bpftrace cannot tell its function from another of that name; use --probe kprobe",
                )?;
                let place = plain(format!("{module}{}", symbol.name))?;
                Ok(match self.address.0 - symbol.start.0 {
                    0 => format!("kprobe:{place}"),
                    offset => format!("kprobe:{place}+{offset}"),
                })
            }
            (Tracer::Uprobe, false) => {
                let offset =
                    self.file_offset().ok_or("a debug file has no file offsets; give the program itself")?;
                Ok(format!("p:symidx/{event} {}:{offset:#x}", plain(path.display().to_string())?))
            }
            (Tracer::Bpftrace, false) => {
                let path = path.display().to_string();
                let is_bare = path.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c));
                Ok(format!(
                    "uprobe:{}:{:#x}",
                    if is_bare { path } else { format!("{path:?}") },
                    self.address.0
                ))
            }
            (Tracer::Kprobe, false) => Err("it is in a program; use --probe uprobe".into()),
            (Tracer::Uprobe, true) => Err("it is in a kernel; use --probe kprobe".into()),
        }
    }

    /// All sites of a function or a line have one event, which so counts them together.
    fn event(&self, pattern: &str) -> String {
        let function = match self.site.kind {
            MatchKind::Inlined { function, .. } => Some(function),
            MatchKind::Function => self.site.start.answer.symbol.map(|symbol| symbol.name),
            _ => None,
        };
        let name = function.map_or(pattern.rsplit('/').next().unwrap_or(pattern).into(), |function| {
            #[cfg(feature = "demangle")]
            let spelling = Spelling::Demangled;
            #[cfg(not(feature = "demangle"))]
            let spelling = Spelling::Mangled;
            let spelled = self.module.spell(function, spelling);
            let own = spelled.split_once('.').filter(|it| is_whole_copy(it.1)).map_or(&*spelled, |it| it.0);
            without_parameters(own).unwrap_or(own).to_owned()
        });
        let mut event = String::from(if name.starts_with(|c: char| c.is_ascii_digit()) { "_" } else { "" });
        event
            .extend(name.replace("::", "_").chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }));
        event.truncate(MAX_EVENT_NAME);
        event
    }

    /// Whether the kernel knows only one symbol by this name. It seeks one of its own in every module too.
    fn is_unique(&self, symbol: &Symbol<'_>, space: &Space) -> bool {
        let name = symbol.name.to_string();
        let count = |module: &Module| module.symbols_named(&name).map_or(0, |found| found.len());
        match self.module.is_relocatable() {
            true => count(self.module) == 1,
            false => space.modules().iter().map(|module| count(module)).sum::<usize>() == 1,
        }
    }

    /// The symbol to count from: its own, or else an earlier one of its section.
    fn anchor(&self, space: &Space) -> Option<Symbol<'a>> {
        let own = self.site.start.answer.symbol;
        let section = |address| self.module.section_offset(address).map(|it| it.0);
        let before = |symbol: &Symbol<'a>| {
            let near = (1..=256).map_while(|step| symbol.start.0.checked_sub(step)).map(LinkAddress);
            near.take_while(|&it| section(it) == section(self.address))
                .find_map(|it| self.module.symbol(it).ok()?)
        };
        let start_of_text =
            || self.module.symbols_named("_stext").ok()?.pop().filter(|it| it.start <= self.address);
        own.filter(|it| self.is_unique(it, space)).or_else(start_of_text).or_else(|| {
            std::iter::successors(own, before)
                .find(|it| !it.name.starts_with(b"__pfx_") && self.is_unique(it, space))
        })
    }
}
