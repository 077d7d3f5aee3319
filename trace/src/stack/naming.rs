//! Names each distinct frame once.

use super::report::{Frame, FrameKind, Thread};
use super::walk::{Cut, Walk};
use foldhash::HashMap;
use indexmap::IndexSet;
use std::sync::Arc;
use symidx_base::text::parse_hex;
use symidx_model::link;
use symidx_reader::Twin;
use symidx_symbolizer::report::Report;
use symidx_symbolizer::source::{SourceFolders, SourceReader};
use symidx_symbolizer::{AddressKind, Error, Place, Query, Reason, Space, Spelling, Warning, WarningKind};

/// A frame's address, whether that is a return address, why it is in doubt, and its twin.
type Key = (u64, bool, Option<String>, Option<Twin>);

type Between = (Option<Twin>, Vec<Arc<Frame>>);

fn locate(space: &Space, address: u64, is_return: bool) -> (AddressKind, Place<'_>) {
    let kind = if is_return { AddressKind::Return } else { AddressKind::Instruction };
    space.locate(kind.adjust(address)).as_frame(kind)
}

pub struct Namer {
    spelling: Spelling,
    sources: Option<SourceReader>,
    by_address: HashMap<Key, Arc<Frame>>,
    /// By a frame and its return address: its twin, and the frames that are hidden between the two.
    links: HashMap<(u64, bool, u64), Between>,
    by_kernel_text: HashMap<String, Arc<Frame>>,
    warnings: IndexSet<(WarningKind, String)>,
}

impl Namer {
    pub fn new(spelling: Spelling, source: Option<SourceFolders>) -> Self {
        let (by_address, links, by_kernel_text, warnings) = Default::default();
        Self { spelling, sources: source.map(SourceReader::new), by_address, links, by_kernel_text, warnings }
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
            let is_next_sure = guesses.peek().is_none_or(|(at, _)| *at != position + 1);
            let caller = walk.frames.get(position + 1).filter(|next| next.is_return_address && is_next_sure);
            let pair = caller.map(|caller| (frame.pc, frame.is_return_address, caller.pc));
            if let Some(pair) = pair.filter(|pair| !self.links.contains_key(pair)) {
                let between = self.link(space, pair)?;
                self.links.insert(pair, between);
            }
            let (twin, hidden) = pair.map(|pair| self.links[&pair].clone()).unwrap_or_default();
            let key = (frame.pc, frame.is_return_address, doubt, twin);
            if !self.by_address.contains_key(&key) {
                let named = self.name(space, &key)?;
                self.by_address.insert(key.clone(), named);
            }
            thread.stack.push(self.by_address[&key].clone());
            thread.stack.extend(hidden);
        }
        thread.truncated = walk.stop.is_some();
        thread.why_truncated = walk.stop.map(|cut| match cut {
            Cut::Memory(address) => explain(address),
            Cut::Other(why) => why,
        });
        Ok(())
    }

    fn link(
        &mut self,
        space: &Space,
        (address, is_return, caller): (u64, bool, u64),
    ) -> Result<Between, Error> {
        let places = [locate(space, address, is_return).1, locate(space, caller, true).1];
        let [Some(callee), Some(caller)] = places.map(Place::linked) else { return Ok(Between::default()) };
        let mut modules = Vec::from_iter(places.iter().filter_map(|place| place.module));
        let mut found = link(callee, caller, []);
        // Listing the modules indexes them all.
        if found.lacks_module {
            modules.extend(space.modules());
            found = link(callee, caller, space.modules());
        }
        let hidden = found.placed_answers(modules, |module, jump| space.address_of(module, jump));
        let hidden = hidden.into_iter().map(|answer| {
            let report = Report::of_answer(&answer, self.spelling)?;
            Ok(self.finish(Frame { kind: FrameKind::TailCall, kernel: false, doubt: None, report }))
        });
        Ok((found.twin, hidden.collect::<Result<_, Error>>()?))
    }

    fn name(&mut self, space: &Space, (address, is_return, doubt, twin): &Key) -> Result<Arc<Frame>, Error> {
        let (kind, place) = locate(space, *address, *is_return);
        if let Some((module, miss)) = place.module.and_then(|module| Some((module, module.miss()?))) {
            let kind = if miss.reason == Reason::BuildIdMismatch {
                WarningKind::Mismatch
            } else {
                WarningKind::MissingIndex
            };
            self.warnings.insert((kind, miss.about(module.name())));
        }
        let report = Report::of_answer(&place.answer(*address, kind).as_twin(*twin), self.spelling)?;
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
            location.symbol = Some(name.into());
            location.offset = numbers.next().flatten();
            location.size = numbers.next().flatten();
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
