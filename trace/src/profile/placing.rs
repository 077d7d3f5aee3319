//! Finds what a text's addresses mean in each file, and whether the file here is the one that the text is of.

use super::agreement::{Finding, agrees, compare, symbols_called};
use super::files::Files;
use super::frame::{Form, Numbered, RawFrame, RecordedName, Site};
use crate::chain_form::{FAR, shows_run_time};
use foldhash::HashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use symidx_base::rooted;
use symidx_model::{ElfFile, PAGE_SIZE, Segment};
use symidx_symbolizer::{AddressKind, LinkAddress, Module, Place, Symbol};

const UNCHECKED: &str = "the text has no name or build ID to check the file here by; give perf.data itself";
const OTHER_BUILD: &str = "the file here has other names than the text, so it is of another build";
const UNPLACED: &str = "the text does not say where the file was loaded; give perf.data itself, or run perf script with --show-mmap-events";

/// By a frame's number: its offset in its file, or why it has none. Those in files without an index are left out.
pub type Offsets = HashMap<usize, Result<u64, &'static str>>;

struct Frame<'a> {
    number: usize,
    address: u64,
    form: Form,
    kind: AddressKind,
    name: Option<&'a RecordedName>,
}

struct File<'a> {
    module: &'a Arc<Module>,
    code: Vec<Segment>,
    is_fixed: bool,
    /// What the processes that ran it added to its addresses.
    biases: BTreeSet<u64>,
}

pub fn place_frames(frames: &Numbered<RawFrame>, files: &mut Files) -> Offsets {
    let mut by_file = BTreeMap::<u64, Vec<Frame<'_>>>::new();
    for (number, RawFrame { site, kind, recorded_name }) in frames.iter().enumerate() {
        if let Site::Printed { file, address, form } = *site {
            by_file.entry(file).or_default().push(Frame {
                number,
                address,
                form,
                kind: *kind,
                name: recorded_name.as_deref(),
            });
        }
    }
    let is_run_time = by_file.iter().find_map(|(&file, frames)| {
        let frame = frames.iter().find(|frame| matches!(frame.form, Form::Either | Form::Mapped(_)))?;
        shows_run_time(files.get(file).path.to_str()?, frame.address)
    });
    let mut offsets = Offsets::default();
    for (id, frames) in by_file {
        let module = files.locate(id, 0).module.cloned();
        files.close(id);
        let Some(module) = &module else { continue };
        let Some(indexed) = module.indexed() else { continue };
        let mut file = File {
            module,
            code: indexed.segments().into_iter().filter(Segment::is_code).collect(),
            is_fixed: indexed.object().elf_kind().is_some_and(|kind| !kind.is_position_independent),
            biases: BTreeSet::new(),
        };
        let links = file.link_all(&frames, is_run_time.unwrap_or_else(|| file.reads_as_run_time(&frames)));
        let verdict = match files.get(id).build_id {
            Some(_) => Ok(()),
            None => file.check(&frames, &links).unwrap_or_else(|| check_calls(&frames, &links, id, files)),
        };
        offsets.extend(frames.iter().zip(links).map(|(frame, link)| {
            let offset =
                link.and_then(|link| file.code.iter().find_map(|it| it.offset_of(frame.kind.adjust(link))));
            let is_other = frame.name.zip(link).is_some_and(|(name, link)| !agrees(module, link, name));
            let offset = offset.filter(|_| !is_other || files.get(id).build_id.is_some());
            (frame.number, verdict.and(offset.map(|it| frame.kind.restore(it)).ok_or(UNPLACED)))
        }));
    }
    offsets
}

impl File<'_> {
    fn span(&self) -> Range<u64> {
        let end = self.code.iter().map(|it| it.address.saturating_add(it.memory_size)).max();
        self.code.iter().map(|it| it.address).min().unwrap_or(0)..end.unwrap_or(0)
    }

    /// The link-time address of a frame, unless that takes a bias.
    fn link(&self, frame: &Frame<'_>, is_run_time: bool) -> Option<u64> {
        let Frame { address, kind, .. } = *frame;
        let of_offset =
            |offset| Some(kind.restore(self.code.iter().find_map(|it| it.address_of(kind.adjust(offset)))?));
        match frame.form {
            Form::Offset => of_offset(address),
            Form::Either | Form::Mapped(_) if !is_run_time => of_offset(address),
            Form::Mapped(offset) => of_offset(offset),
            _ => Some(address).filter(|_| self.is_fixed && self.span().contains(&kind.adjust(address))),
        }
    }

    /// If all fit either way, they are hardly offsets, which would be in the start of the code too.
    fn reads_as_run_time(&self, frames: &[Frame<'_>]) -> bool {
        let score = |is_run_time| {
            let links = frames.iter().filter_map(|frame| Some((frame, self.link(frame, is_run_time)?)));
            links.fold([0, 0], |[agreeing, fitting], (frame, link)| {
                [
                    agreeing + usize::from(frame.name.is_some_and(|it| agrees(self.module, link, it))),
                    fitting + 1,
                ]
            })
        };
        if self.is_fixed { score(true) >= score(false) } else { frames.iter().any(|it| it.address >= FAR) }
    }

    /// The link-time addresses that the known biases give `address`.
    fn by_biases(&self, address: u64) -> impl Iterator<Item = u64> + Clone {
        let span = self.span();
        let biases = address.saturating_sub(span.end)..=address.saturating_sub(span.start);
        self.biases.range(biases).map(move |bias| address - bias)
    }

    /// A file is loaded at the start of a page, so a name and the address's lowest bits may show where.
    fn by_name(&self, address: u64, name: &RecordedName) -> Option<u64> {
        let symbols = symbols_called(self.module, &name.function.name);
        let mut links = symbols.iter().filter(|symbol| symbol.is_code).flat_map(|symbol| {
            let start = symbol.start.0;
            let within = name.offset.map_or(0..symbol.extent, |offset| offset..offset.saturating_add(1));
            let first = within
                .start
                .saturating_add(address.wrapping_sub(start).wrapping_sub(within.start) % PAGE_SIZE);
            (first..within.end).step_by(PAGE_SIZE as usize).map(move |offset| start.wrapping_add(offset))
        });
        links.next().filter(|&link| link <= address && links.all(|other| other == link))
    }

    fn link_all(&mut self, frames: &[Frame<'_>], is_run_time: bool) -> Vec<Option<u64>> {
        let mut links = Vec::from_iter(frames.iter().map(|frame| self.link(frame, is_run_time)));
        let is_biased =
            |frame: &Frame<'_>| frame.form == Form::RunTime || frame.form == Form::Either && is_run_time;
        let mut biased =
            Vec::from_iter((0..frames.len()).filter(|&at| !self.is_fixed && is_biased(&frames[at])));
        // A plain name is found at once, and a demangled one only after all are demangled.
        biased.sort_by_key(|&at| {
            frames[at].name.is_none_or(|name| name.function.name.contains([':', '(', '<']))
        });
        for &at in &biased {
            let Frame { address, name: Some(name), .. } = frames[at] else { continue };
            let known = self.by_biases(address).find(|&link| agrees(self.module, link, name));
            // Without an offset, one of a few pages always fits. It must not be set against a bias that is known.
            let may_be_new = name.offset.is_some() || self.by_biases(address).next().is_none();
            links[at] = known.or_else(|| self.by_name(address, name).filter(|_| may_be_new));
            self.biases.extend(links[at].map(|link| address - link));
        }
        for at in biased {
            let mut found = self.by_biases(frames[at].address);
            links[at] = links[at].or(found.next().filter(|_| found.next().is_none()));
        }
        links
    }

    /// Whether it has a function of that name, and none that could be loaded so that `address` is at that offset in it.
    fn has_elsewhere(&self, address: u64, name: &RecordedName) -> bool {
        let Some(offset) = name.offset.filter(|_| !name.function.name.ends_with("@plt")) else {
            return false;
        };
        let mut symbols = symbols_called(self.module, &name.function.name);
        symbols.retain(|symbol| symbol.is_code);
        let fits =
            |symbol: &Symbol<'_>| address.wrapping_sub(offset).wrapping_sub(symbol.start.0) % PAGE_SIZE == 0;
        !symbols.is_empty() && (self.is_fixed || address < FAR || !symbols.iter().any(fits))
    }

    /// `None` if the names show nothing. An edit moves the functions after it, and leaves those before it as they were.
    fn check(&self, frames: &[Frame<'_>], links: &[Option<u64>]) -> Option<Result<(), &'static str>> {
        let mut votes = 0;
        for (frame, link) in frames.iter().zip(links) {
            let Some(name) = frame.name else { continue };
            let finding = match link {
                Some(link) => compare(Place::within(self.module, Ok(LinkAddress(*link))), name),
                None if self.has_elsewhere(frame.address, name) => Finding::Contradicts,
                None => Finding::Unknown,
            };
            if finding == Finding::Contradicts {
                return Some(Err(OTHER_BUILD));
            }
            votes += finding.vote();
        }
        (votes != 0).then_some(if votes > 0 { Ok(()) } else { Err(OTHER_BUILD) })
    }
}

/// For a file in which the recorder had no names, as in a stripped one: its return addresses must follow calls.
fn check_calls(
    frames: &[Frame<'_>],
    links: &[Option<u64>],
    file: u64,
    files: &Files,
) -> Result<(), &'static str> {
    let path = &files.get(file).path;
    let given = files.provenance.root.as_ref().and_then(|root| ElfFile::open(&rooted::resolve(root, path)?));
    let elf = given.or_else(|| ElfFile::open(path)).ok_or(UNCHECKED)?;
    let image = elf.image().ok_or(UNCHECKED)?;
    let callers = frames.iter().zip(links).filter(|(frame, _)| frame.kind == AddressKind::Return);
    // When perf unwinds, it prints the byte before. A few frames are a signal's.
    let follows_call =
        |link: u64| Some(image.follows_call(link)? || image.follows_call(link.checked_add(1)?)?);
    let found = Vec::from_iter(callers.filter_map(|(_, link)| follows_call((*link)?)));
    // A file that is here was left alone since the text was saved, if it was saved.
    let is_dated = files.provenance.time.is_some() && frames.iter().any(|frame| frame.form != Form::RunTime);
    match found.iter().filter(|&&follows| !follows).count() {
        _ if links.iter().all(Option::is_none) => Err(UNPLACED),
        wrong if wrong * 16 > found.len() => {
            Err("its calls are not where the text has them, so it is of another build")
        }
        _ if found.is_empty() && !is_dated => Err(UNCHECKED),
        _ => Ok(()),
    }
}
