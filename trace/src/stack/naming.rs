//! Names each distinct frame once.

use super::report::{Frame, FrameKind, Thread};
use super::walk::{Cut, Walk};
use foldhash::HashMap;
use indexmap::IndexSet;
use std::sync::Arc;
use symidx_base::text::parse_hex;
use symidx_symbolizer::report::Report;
use symidx_symbolizer::source::{SourceFolders, SourceReader};
use symidx_symbolizer::{AddressKind, Error, Query, Reason, Space, Spelling, Warning, WarningKind};

pub struct Namer {
    spelling: Spelling,
    sources: Option<SourceReader>,
    by_address: HashMap<(u64, bool, Option<String>), Arc<Frame>>,
    by_kernel_text: HashMap<String, Arc<Frame>>,
    warnings: IndexSet<(WarningKind, String)>,
}

impl Namer {
    pub fn new(spelling: Spelling, source: Option<SourceFolders>) -> Self {
        let (by_address, by_kernel_text, warnings) = Default::default();
        Self { spelling, sources: source.map(SourceReader::new), by_address, by_kernel_text, warnings }
    }

    /// Adds the frames of `walk` to `thread`. `explain` says why an address could not be read.
    pub fn add(
        &mut self,
        thread: &mut Thread,
        space: &Space,
        walk: Walk,
        explain: impl FnOnce(u64) -> String,
    ) -> Result<(), Error> {
        let mut guesses = walk.guesses.into_iter().peekable();
        for (position, frame) in walk.frames.iter().enumerate() {
            let doubt = guesses.next_if(|(at, _)| *at == position).map(|(_, why)| why);
            let key = (frame.pc, frame.is_return_address, doubt);
            if !self.by_address.contains_key(&key) {
                let named = self.name(space, &key)?;
                self.by_address.insert(key.clone(), named);
            }
            thread.stack.push(self.by_address[&key].clone());
        }
        thread.truncated = walk.stop.is_some();
        thread.why_truncated = walk.stop.map(|cut| match cut {
            Cut::Memory(address) => explain(address),
            Cut::Other(why) => why,
        });
        Ok(())
    }

    fn name(
        &mut self,
        space: &Space,
        (address, is_return, doubt): &(u64, bool, Option<String>),
    ) -> Result<Arc<Frame>, Error> {
        let kind = if *is_return { AddressKind::Return } else { AddressKind::Instruction };
        let (kind, place) = space.locate(kind.adjust(*address)).as_frame(kind);
        if let Some((module, miss)) = place.module.and_then(|module| Some((module, module.miss()?))) {
            let kind = if miss.reason == Reason::BuildIdMismatch {
                WarningKind::Mismatch
            } else {
                WarningKind::MissingIndex
            };
            self.warnings.insert((kind, miss.about(module.name())));
        }
        let report = Report::of_answer(&place.answer(*address, kind), self.spelling)?;
        let kind = if kind == AddressKind::Return { FrameKind::Return } else { FrameKind::Instruction };
        Ok(self.finish(Frame { kind, kernel: false, doubt: doubt.clone(), report }))
    }

    /// A line of `/proc/PID/stack`, after its address: `NAME+0xOFFSET/0xSIZE`, and perhaps ` [MODULE]`.
    pub fn kernel_frame<'k>(
        &mut self,
        text: &str,
        kernel: impl FnOnce() -> Option<&'k Space>,
    ) -> Result<Arc<Frame>, Error> {
        if let Some(known) = self.by_kernel_text.get(text) {
            return Ok(known.clone());
        }
        let mut query = Query::from(text);
        query.kind = AddressKind::Return;
        let found =
            kernel().map(|kernel| kernel.lookup(query)).transpose()?.filter(|it| it.answer.reason.is_none());
        let mut report =
            found.map(|it| Report::of_answer(&it.answer, self.spelling)).transpose()?.unwrap_or_default();
        if report.location.symbol.is_none() {
            let (place, module) = text.split_once(" [").unwrap_or((text, "vmlinux"));
            let (name, numbers) = place.split_once('+').unwrap_or((place, ""));
            let mut numbers = numbers.split('/').map(parse_hex);
            let location = &mut report.location;
            (location.symbol, location.offset, location.size) =
                (Some(name.into()), numbers.next().flatten(), numbers.next().flatten());
            location.module = module.split([' ', ']']).next().map(String::from);
        }
        report.location.address = None;
        let frame = self.finish(Frame { kind: FrameKind::Return, kernel: true, doubt: None, report });
        Ok(self.by_kernel_text.entry(text.into()).or_insert(frame).clone())
    }

    fn finish(&mut self, mut frame: Frame) -> Arc<Frame> {
        if let Some(sources) = &mut self.sources {
            frame.report.add_source(sources);
            self.warnings.extend(sources.take_warnings().into_iter().map(|it| (it.kind, it.message)));
        }
        frame.into()
    }

    pub fn into_warnings(self) -> Vec<Warning> {
        self.warnings.into_iter().map(|(kind, message)| Warning::new(kind, message)).collect()
    }
}
