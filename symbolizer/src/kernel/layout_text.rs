//! Layouts from text: logs, traces and the kernel's own files.

use super::{Layout, LoadedModule, Slide, SymbolList};
use crate::{KernelIdentity, Miss, Reason, parse_hex};

impl Layout {
    /// Adds what `text` says: a symbol list, `/proc/modules`, `last_boot_info`, a
    /// log or trace, or lines of `SYMBOL=ADDRESS` and `[MODULE]=ADDRESS`.
    pub fn read_text(&mut self, text: &str) -> Result<(), Miss> {
        let text = text.trim_start_matches('\u{feff}');
        if SymbolList::is_list(text.as_bytes()) {
            self.add_symbol_list(SymbolList::parse(text)?);
            return Ok(());
        }
        if text.trim() == "# Current" {
            return Err(Reason::MissingComponent
                .because("the trace is of the current boot: use the target `kernel`, or a snapshot"));
        }
        let (mut is_understood, mut identity) = (false, None);
        for line in text.lines() {
            if self.read_log_line(line) || self.read_table_line(line.trim()).is_some() {
                is_understood = true;
                // A log may go on into another kernel's boot: what counts is the one that gave the addresses.
                identity.take().into_iter().for_each(|identity| self.identify(identity));
            } else if let Some(found) =
                KernelIdentity::of_banner(line).or_else(|| KernelIdentity::of_header(line))
            {
                identity = Some(found);
            }
        }
        if is_understood {
            Ok(())
        } else {
            Err(Reason::MissingComponent.because("no line in it gives a kernel's or a module's address"))
        }
    }

    fn identify(&mut self, KernelIdentity { release, build_id }: KernelIdentity) {
        let is_same = self.release.as_ref().is_none_or(|known| *known == release);
        self.build_id = build_id.or(self.build_id.take().filter(|_| is_same));
        self.release = Some(release);
    }

    pub(super) fn add_symbol_list(&mut self, list: SymbolList) {
        let known = ["_stext", "_text"]
            .into_iter()
            .find_map(|name| Some(Slide::Symbol(name.into(), list.address_of(name)?)));
        self.merge(Self { slide: known, names: list.modules, ..Self::default() });
    }

    /// Adds what one line of a log or trace says, and returns whether it said anything.
    ///
    /// Not covered by the compatibility promise.
    #[doc(hidden)]
    pub fn read_log_line(&mut self, line: &str) -> bool {
        if let Some((_, rest)) = line.split_once("Kernel Offset: ") {
            let offset = rest
                .split_whitespace()
                .next()
                .and_then(|word| if word == "disabled" { Some(0) } else { parse_hex(word) });
            return offset.map(|offset| self.slide = Some(Slide::Offset(offset))).is_some();
        }
        if let Some((before, rest)) = line.split_once("module_text_offsets: ") {
            return module_event(rest)
                .map(|module| self.load(LoadedModule { loaded_at: event_time(before), ..module }))
                .is_some();
        }
        let freed = line
            .split_once("module_free: ")
            .and_then(|(before, rest)| Some((rest.split_whitespace().next()?, event_time(before)?)));
        freed.map(|(name, time)| self.unload(name, time)).is_some()
    }

    fn read_table_line(&mut self, line: &str) -> Option<()> {
        if let Some(delta) = line.strip_prefix("text delta:") {
            self.text_delta = Some(delta.trim().parse().ok()?);
            return Some(());
        }
        if let Some((name, address)) =
            line.split_once('=').filter(|(name, _)| !name.trim().contains(char::is_whitespace))
        {
            let (name, address) = (name.trim(), parse_hex(address.trim())?);
            match name.strip_prefix('[').and_then(|name| name.strip_suffix(']')) {
                Some(module) => self.load(LoadedModule::at_base(module, address)),
                // A log's `flags=0x10` must not pass for a symbol.
                None if address >> 31 != 0 => self.slide = Some(Slide::Symbol(name.into(), address)),
                None => return None,
            }
            return Some(());
        }
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            // last_boot_info has `_text` here; its first versions had the slide.
            [value, "[kernel]"] => {
                let value = parse_hex(value)?;
                self.slide = Some(if value >> 63 == 1 {
                    Slide::Symbol("_text".into(), value)
                } else {
                    Slide::Offset(value)
                });
            }
            [base, module]
                if base.len() >= 8
                    && module.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte)) =>
            {
                self.load(LoadedModule::at_base(module, parse_hex(base)?));
            }
            _ => match proc_modules_line(line)? {
                LoadedModule { base: None, .. } => self.unavailable = Some(super::kallsyms::hidden()),
                module => self.load(module),
            },
        }
        Some(())
    }
}

/// `NAME SIZE USES DEPENDENTS STATE ADDRESS (TAINTS)`.
pub(super) fn proc_modules_line(line: &str) -> Option<LoadedModule> {
    let [name, size, _, _, "Live" | "Loading" | "Unloading", base, ref rest @ ..] =
        line.split_whitespace().collect::<Vec<_>>()[..]
    else {
        return None;
    };
    Some(LoadedModule {
        name: name.into(),
        base: Some(parse_hex(base)?).filter(|&base| base != 0),
        size: size.parse().ok(),
        is_out_of_tree: rest.iter().any(|taints| taints.contains('O')),
        ..LoadedModule::default()
    })
}

/// `NAME text_offset=0xHEX text_size=DEC init_offset=0xHEX init_size=DEC`.
fn module_event(fields: &str) -> Option<LoadedModule> {
    let field = |name: &str| fields.split_whitespace().find_map(|word| word.strip_prefix(name));
    let has_init = field("init_size=").is_some_and(|size| size != "0");
    Some(LoadedModule {
        size: field("text_size=").and_then(|size| size.parse().ok()),
        init_base: field("init_offset=").and_then(parse_hex).filter(|_| has_init),
        is_relative: true,
        ..LoadedModule::at_base(fields.split_whitespace().next()?, parse_hex(field("text_offset=")?)?)
    })
}

/// The `SECONDS.FRACTION:` that precedes an event's name.
fn event_time(before: &str) -> Option<u64> {
    Layout::parse_time(before.trim_end().strip_suffix(':')?.rsplit(char::is_whitespace).next()?)
}

impl Layout {
    /// Nanoseconds, from seconds as traces print them.
    ///
    /// Not covered by the compatibility promise.
    #[doc(hidden)]
    pub fn parse_time(seconds: &str) -> Option<u64> {
        let (whole, fraction) = seconds.split_once('.').unwrap_or((seconds, ""));
        let nanoseconds: u64 = format!("{fraction:0<9}").get(..9)?.parse().ok()?;
        whole.parse::<u64>().ok()?.checked_mul(1_000_000_000)?.checked_add(nanoseconds)
    }
}
