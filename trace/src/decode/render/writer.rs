//! Writes the output. Where no site repeats, another thread looks their frames up in batches, and fills their notes in.

use super::wording::{Wording, append_note, make_printable};
use crate::decode::resolve::is_in_module;
use crate::decode::warnings::Warnings;
use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use symidx_base::thread::Thread;
use symidx_model::{NameSource, Request, answer_all};
use symidx_symbolizer::{AddressKind, Answer, Error, Indexed, LinkAddress, Module, Place, WarningKind};

const BUFFER_SIZE: usize = 60 << 10;
const MAX_UNDERWAY: usize = 4;

/// A note that is yet to be worded: a hit at one place in an index.
#[derive(Clone)]
pub struct Unworded {
    module: Arc<Module>,
    source_root: Arc<str>,
    address: LinkAddress,
    /// The symbol as the text has it, which may be an alias.
    start: LinkAddress,
    offset: Option<u64>,
    is_name_shown: bool,
}

/// Makes those, with copies of the modules that can outlive their kernel.
#[derive(Default)]
pub struct Postponer {
    module: Option<Arc<Module>>,
    source_root: Arc<str>,
}

impl Postponer {
    pub fn postpone(
        &mut self,
        place: &Answer<'_>,
        source_root: &str,
        is_name_shown: bool,
    ) -> Option<Unworded> {
        let (module, address, symbol) = (place.module?, place.link_address?, place.symbol?);
        let indexed = module.indexed().filter(|indexed| !indexed.is_in_part())?;
        let identity = |it: &Indexed| (std::ptr::from_ref(it.outline_file()), it.position());
        let is_same = |own: &Arc<Module>| {
            own.indexed().map(identity) == Some(identity(indexed)) && own.name() == module.name()
        };
        self.module.take_if(|own| !is_same(own));
        let copy = || Module::new(module.name(), None, NameSource::Index(indexed.clone())).into();
        if self.source_root.len() != source_root.len()
            || !source_root.is_empty() && *self.source_root != *source_root
        {
            self.source_root = source_root.into();
        }
        Some(Unworded {
            module: self.module.get_or_insert_with(copy).clone(),
            source_root: self.source_root.clone(),
            address,
            start: symbol.start,
            offset: place.offset,
            is_name_shown,
        })
    }
}

/// Output with holes.
#[derive(Default)]
pub struct Draft {
    pub text: Vec<u8>,
    holes: Vec<Hole>,
    names: Vec<u8>,
    damage: Vec<Error>,
}

struct Hole {
    position: usize,
    note: Unworded,
    /// Its symbol's, among the names.
    name: Range<usize>,
    is_in_json: bool,
}

impl Draft {
    pub fn leave_hole(&mut self, note: Unworded, name: &[u8], is_in_json: bool) {
        self.names.extend_from_slice(name);
        let name = self.names.len() - name.len()..self.names.len();
        self.holes.push(Hole { position: self.text.len(), note, name, is_in_json });
    }

    fn fill(mut self) -> Self {
        let (mut out, mut words, mut copied) = (Vec::with_capacity(4 * self.text.len()), Vec::new(), 0);
        let ask = |at: usize| {
            let Unworded { module, address, .. } = &self.holes[at].note;
            Request { place: Place::within(module, Ok(*address)), address: 0, kind: AddressKind::Instruction }
        };
        answer_all(self.holes.len(), ask, |at, answer, frames| {
            let Hole { position, note, name, is_in_json } = &self.holes[at];
            out.extend_from_slice(&self.text[std::mem::replace(&mut copied, *position)..*position]);
            let (mut place, name) = (*answer, &self.names[name.clone()]);
            place.offset = note.offset;
            if let Some(symbol) =
                place.symbol.as_mut().filter(|it| it.start != note.start || it.name != *name)
            {
                symbol.start = note.start;
                symbol.name = name.into();
            }
            words.clear();
            let naming = (!note.is_name_shown).then(|| is_in_module(&place));
            let worded = Wording { source_root: &note.source_root, out: &mut words }
                .in_brackets(|wording| wording.one_with(&place, frames?.iter().copied().map(Ok), naming));
            self.damage.extend(worded.err().map(|cause| answer.damaged(cause)));
            make_printable(&mut words, 0);
            append_note(&mut out, &words, *is_in_json);
        });
        out.extend_from_slice(&self.text[copied..]);
        Self { text: out, ..self }
    }
}

pub struct Writer<'a, W> {
    out: &'a mut W,
    pub draft: Draft,
    /// Started at the first hole.
    filler: Option<(Sender<Draft>, Receiver<Draft>)>,
    underway: usize,
    damage: Vec<Error>,
}

fn start_filler() -> Option<(Sender<Draft>, Receiver<Draft>)> {
    let ((sender, drafts), (results, receiver)) = (channel::<Draft>(), channel());
    let work = move || _ = drafts.iter().try_for_each(|draft| results.send(draft.fill()));
    Thread::start(c"symidx-decode", work).ok().map(|_| (sender, receiver))
}

impl<'a, W: Write> Writer<'a, W> {
    pub fn new(out: &'a mut W) -> Self {
        Self { out, draft: Draft::default(), filler: None, underway: 0, damage: Vec::new() }
    }

    /// To be called after each line.
    #[inline]
    pub fn pass_on(&mut self, warnings: &Warnings) -> io::Result<()> {
        if self.draft.text.len() >= BUFFER_SIZE {
            self.write(MAX_UNDERWAY)?;
        }
        self.tell_of_damage(warnings);
        Ok(())
    }

    #[inline]
    pub fn tell_of_damage(&mut self, warnings: &Warnings) {
        self.damage.drain(..).for_each(|error| warnings.say(WarningKind::DamagedIndex, error));
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.write(0).and_then(|()| self.out.flush())
    }

    /// Writes all but the last `left` drafts, if those have holes.
    fn write(&mut self, left: usize) -> io::Result<()> {
        if self.draft.holes.is_empty() && self.underway == 0 {
            return self.out.write_all(&self.draft.text).map(|()| self.draft.text.clear());
        }
        self.filler = self.filler.take().or_else(start_filler);
        let draft = std::mem::take(&mut self.draft);
        let Some((sender, _)) = &self.filler else { return self.finish(draft.fill()) };
        let stopped = || io::Error::other("decoding hit a bug in symidx");
        sender.send(draft).map_err(|_| stopped())?;
        self.underway += 1;
        while self.underway > left {
            let filled =
                self.filler.as_ref().and_then(|(_, results)| results.recv().ok()).ok_or_else(stopped)?;
            self.underway -= 1;
            self.finish(filled)?;
        }
        Ok(())
    }

    /// Its holes are dropped here, so that no two threads contend on their counts.
    fn finish(&mut self, mut filled: Draft) -> io::Result<()> {
        self.damage.append(&mut filled.damage);
        self.out.write_all(&filled.text)
    }
}
