//! Gives a recording's frames their names, each once.

use super::agreement::{Finding, compare, find_kernel};
use super::calls::{Spellings, calls_at, recorded_call, why_unnamed};
use super::error::Error;
use super::files::{Files, JIT};
use super::frame::{Numbered, RawFrame, RecordedName, Site};
use super::linking::{Linker, Places};
use super::losses::{LOST, Loss, Losses};
use super::model::{Call, Location, ModuleName, Origin, Profile, Stack, stand_in_for};
use super::options::Options;
use super::placing::{Offsets, place_frames};
use super::recording::Recording;
use std::path::Path;
use symidx_kernel::Kernel;
use symidx_model::{calls_of, is_exception_entry};
use symidx_symbolizer::process::Backing;
use symidx_symbolizer::{AddressKind, BuildId, Module, Place, Warning, WarningKind};

const KERNEL: &str = "kernel";
const CUT_SHORT: &str = "the recording has only their innermost frames, or they could not be unwound; try a larger size with --call-graph dwarf, or raise kernel.perf_event_max_stack";
const NOT_UNWOUND: &str =
    "a file that they pass through is not here to be unwound; run `symidx store add --unwind` on it";
const UNMAPPED: &str = "it is in no mapping that was recorded, as when code without frame pointers is walked by them; try --call-graph dwarf";
const FILELESS: &str = "the text does not say which file it is in; use bpftrace's ustack(build_id), or run perf script with -F +sym,+dso";

struct Namer<'a> {
    files: Files,
    /// The error says why the kernel is unknown.
    kernel: Result<Kernel, String>,
    /// Whether the user has said which kernel it is. Only then does a name alone give a place in it.
    is_kernel_given: bool,
    /// Whether it is a text in which no frame has a file.
    lacks_files: bool,
    /// Whether a stack ended in a file of which there are no unwind rows at all.
    lacks_rows: bool,
    offsets: Offsets,
    raw: &'a Numbered<RawFrame>,
    profile: Profile,
    losses: Losses,
    /// By frame, and then by whether it was interrupted: its location, or `UNSEEN`.
    numbers: Vec<[u32; 2]>,
    /// By location.
    named: Vec<Named>,
    /// Those in files, which wait to be named a file at a time: the file, the frame, its kind and its location.
    unnamed: Vec<(u64, usize, AddressKind, u32)>,
    spellings: Spellings,
    linker: Linker,
}

const UNSEEN: u32 = u32::MAX;

#[derive(Clone, Copy, Default)]
struct Named {
    loss: Option<Loss>,
    /// Whether the frame after it is an instruction that was interrupted, and no return address.
    has_interrupted: bool,
}

/// What the indexes have for a frame.
struct Found {
    path: String,
    build_id: Option<BuildId>,
    address: u64,
    is_linked: bool,
    /// Whether its index knows which function each call leads to.
    has_calls: bool,
    origin: Origin,
    /// The error says why there are none.
    calls: Result<Vec<Call>, String>,
}

impl Found {
    fn miss(path: &str, why: impl ToString) -> Self {
        let calls = Err(why.to_string());
        Self {
            path: path.into(),
            build_id: None,
            address: 0,
            is_linked: false,
            has_calls: false,
            origin: Origin::Process,
            calls,
        }
    }
}

pub fn name_frames(recording: Recording, mut files: Files, options: &Options) -> Result<Profile, Error> {
    let Recording {
        commands,
        events,
        frames,
        stacks,
        layout,
        running_layout,
        mut warnings,
        unwinding_failures,
        ..
    } = recording;
    let needs_kernel = |frame: &RawFrame| match frame.site {
        Site::Kernel { .. } => true,
        Site::SomewhereIn { file: None } => options.layout.is_some(),
        _ => false,
    };
    let kernel = match frames.iter().any(needs_kernel) {
        true => find_kernel(
            (layout, running_layout.and_then(|reader| reader.join().ok())),
            &frames,
            &files,
            options,
            &mut warnings,
        )?,
        false => Err(String::new()),
    };
    let (profile, losses) = Default::default();
    let offsets = place_frames(&frames, &mut files);
    let has_file = |it: &RawFrame| {
        matches!(it.site, Site::File { .. } | Site::Printed { .. } | Site::SomewhereIn { file: Some(_) })
    };
    let mut namer = Namer {
        lacks_files: files.provenance.has_names && !frames.iter().any(has_file),
        lacks_rows: unwinding_failures.values().any(Option::is_some),
        files,
        kernel,
        is_kernel_given: options.layout.is_some(),
        offsets,
        raw: &frames,
        profile,
        losses,
        numbers: vec![[UNSEEN; 2]; frames.len()],
        named: Vec::new(),
        unnamed: Vec::new(),
        spellings: Spellings::default(),
        linker: Linker::default(),
    };
    namer.profile.intern("");

    let commands = Vec::from_iter(commands.iter().map(|command| namer.profile.intern(command)));
    let mut paths = stacks.numbers;
    for (range, weight) in stacks.list {
        let command = commands[paths[range.start] as usize];
        let event = namer.profile.intern(events.name(paths[range.start + 1]));
        let (path, mut is_interrupted) = (range.start + 2..range.end, false);
        for frame in &mut paths[path.clone()] {
            *frame = namer.location_of(*frame as usize, is_interrupted);
            is_interrupted = namer.named[*frame as usize].has_interrupted;
        }
        namer.profile.stacks.push(Stack { command, event, path, weight });
    }
    namer.name_files();
    let places = Places {
        files: &namer.files,
        kernel: namer.kernel.as_ref().ok(),
        offsets: &namer.offsets,
        raw: &frames,
    };
    let paths = namer.linker.link_stacks(&places, &mut namer.profile, paths);
    let mut losses = Vec::new();
    for stack in &namer.profile.stacks {
        losses.clear();
        for loss in
            paths[stack.path.clone()].iter().filter_map(|&location| namer.named.get(location as usize)?.loss)
        {
            losses.extend(Some(loss).filter(|loss| !losses.contains(loss)));
        }
        namer.losses.add(&losses, stack.weight);
    }

    warnings.extend(namer.losses.warnings(namer.profile.samples()));
    // A file that has no names either has had its warning.
    let failures = unwinding_failures.into_iter().filter(|&(file, _)| has_names(namer.files.locate(file, 0)));
    warnings.extend(failures.filter_map(|(file, why)| {
        let path = namer.files.get(file).path.display();
        Some(Warning::new(WarningKind::Incomplete, format_args!("{path}: its callers may be lost: {}", why?)))
    }));
    Ok(Profile { warnings, paths, ..namer.profile })
}

fn has_names(place: Place<'_>) -> bool {
    place.module.is_some_and(|module| module.miss().is_none())
}

impl Namer<'_> {
    #[inline]
    fn location_of(&mut self, frame: usize, is_interrupted: bool) -> u32 {
        let known = self.numbers[frame][usize::from(is_interrupted)];
        if known == UNSEEN { self.add_location(frame, is_interrupted) } else { known }
    }

    fn add_location(&mut self, frame: usize, is_interrupted: bool) -> u32 {
        let (raw, number) = (&self.raw[frame], self.named.len() as u32);
        let kind = if is_interrupted { AddressKind::Instruction } else { raw.kind };
        self.numbers[frame][usize::from(is_interrupted)] = number;
        self.named.push(Named::default());
        self.profile.locations.push(Location::default());
        match raw.site {
            Site::File { file, .. } | Site::Printed { file, .. } => {
                self.unnamed.push((file, frame, kind, number))
            }
            _ => self.fill(frame, kind, number),
        }
        number
    }

    fn name_files(&mut self) {
        let mut unnamed = std::mem::take(&mut self.unnamed);
        unnamed.sort_by_key(|&(file, ..)| file);
        for of_file in unnamed.chunk_by(|a, b| a.0 == b.0) {
            of_file.iter().for_each(|&(_, frame, kind, number)| self.fill(frame, kind, number));
            self.files.close(of_file[0].0);
            self.spellings = Spellings::default();
        }
    }

    fn fill(&mut self, frame: usize, kind: AddressKind, number: u32) {
        let found = self.find(frame, kind);
        let has_calls = found.has_calls;
        let (location, loss) = self.location(frame, found);
        if loss.is_none() {
            let places = Places {
                files: &self.files,
                kernel: self.kernel.as_ref().ok(),
                offsets: &self.offsets,
                raw: self.raw,
            };
            self.linker.add(number, frame, kind, has_calls.then_some(&places));
        }
        let outer = location.calls.last().filter(|_| location.origin == Origin::Kernel);
        self.named[number as usize] = Named {
            loss: loss.map(|(path, cause)| self.losses.number(path, cause)),
            has_interrupted: outer
                .is_some_and(|call| is_exception_entry(self.profile.text(call.mangled_name).as_bytes())),
        };
        self.profile.locations[number as usize] = location;
    }

    fn find(&mut self, frame: usize, kind: AddressKind) -> Found {
        let raw = &self.raw[frame];
        let recorded = raw.recorded_name.as_deref();
        match raw.site {
            Site::Lost => Found::miss("", if self.lacks_rows { NOT_UNWOUND } else { CUT_SHORT }),
            Site::Nowhere => Found::miss("", if self.lacks_files { FILELESS } else { UNMAPPED }),
            Site::SomewhereIn { file: Some(file) } => {
                self.missed_in(file, "the text has no name for it; give perf.data itself")
            }
            Site::SomewhereIn { file: None } => {
                let kernel = self.kernel.as_ref().ok().filter(|_| self.is_kernel_given);
                let place =
                    kernel.zip(recorded).and_then(|(kernel, recorded)| by_name(kernel, recorded, kind));
                let missed = Found {
                    origin: Origin::Kernel,
                    ..Found::miss(KERNEL, "the text does not give its address")
                };
                match place {
                    Some(place) => Found {
                        calls: calls_at(&mut self.profile, &mut self.spellings, &place.answer(0, kind)),
                        ..missed
                    },
                    None => missed,
                }
            }
            Site::Kernel { address, changed_at } => self.in_kernel(address, changed_at, kind, recorded),
            Site::File { file, offset } => self.in_file(file, offset, kind),
            Site::Printed { file, .. } => match self.offsets.get(&frame) {
                Some(&Ok(offset)) => self.in_file(file, offset, kind),
                Some(Err(why)) => self.missed_in(file, why),
                None => {
                    self.missed_in(file, why_unnamed(self.files.locate(file, 0).module.map(|it| &**it), None))
                }
            },
        }
    }

    /// Gives the path and the cause too, if the frame is left without a name.
    fn location(&mut self, frame: usize, found: Found) -> (Location, Option<(String, String)>) {
        let raw = &self.raw[frame];
        let recorded = raw.recorded_name.as_deref();
        let Found { path, build_id, address, is_linked, origin, calls, .. } = found;
        // The recorder may have had the debug info that is missing here.
        let knows_more = |recorded: &&RecordedName| {
            let has_lines = calls.as_ref().is_ok_and(|calls| calls[0].line != 0);
            calls.is_err() || !has_lines && (recorded.function.line != 0 || !recorded.inlined.is_empty())
        };
        let (calls, loss) = match (recorded.filter(knows_more), calls) {
            (Some(recorded), _) => {
                let calls = recorded.inlined.iter().chain([&recorded.function]);
                (calls.map(|call| recorded_call(&mut self.profile, call, origin)).collect(), None)
            }
            (None, Ok(calls)) => (calls, None),
            (None, Err(why)) => {
                let shown = if raw.site == Site::Lost { LOST.into() } else { stand_in_for(&path) };
                let name = self.profile.intern(&shown);
                let call = Call { short_name: name, full_name: name, mangled_name: name, ..Call::default() };
                (vec![call], Some((if path.is_empty() { shown } else { path.clone() }, why)))
            }
        };
        let [path, build_id] =
            [path, build_id.map(|id| id.to_string()).unwrap_or_default()].map(|it| self.profile.intern(&it));
        let module = self.profile.modules.insert_full(ModuleName { path, build_id, is_linked }).0;
        let is_named = loss.is_none() && !self.profile.text(calls[0].short_name).starts_with('[');
        (Location { module, address, origin, is_named, calls }, loss)
    }

    fn missed_in(&self, file: u64, why: impl ToString) -> Found {
        let Backing { path, build_id, .. } = self.files.get(file);
        let origin = if path == Path::new(JIT) { Origin::Jit } else { Origin::Process };
        Found { build_id: build_id.clone(), origin, ..Found::miss(&path.to_string_lossy(), why) }
    }

    fn in_file(&mut self, file: u64, offset: u64, kind: AddressKind) -> Found {
        let missed = self.missed_in(file, "");
        let (kind, place) = self.files.locate(file, kind.adjust(offset)).as_frame(kind);
        let indexed = place.module.and_then(|module| module.indexed());
        let link = place.address.map_or(0, |link| kind.restore(link.0));
        Found {
            build_id: missed
                .build_id
                .or_else(|| indexed.filter(|it| !it.object().has_content_id())?.build_id()),
            address: if indexed.is_some() {
                link
            } else if missed.origin == Origin::Jit {
                0
            } else {
                offset
            },
            is_linked: indexed.is_some(),
            has_calls: place.module.is_some_and(|it| calls_of(it).is_some()),
            calls: calls_at(&mut self.profile, &mut self.spellings, &place.answer(offset, kind)),
            ..missed
        }
    }

    fn in_kernel(
        &mut self,
        given: u64,
        changed_at: Option<u64>,
        kind: AddressKind,
        recorded: Option<&RecordedName>,
    ) -> Found {
        let mut found = Found { origin: Origin::Kernel, is_linked: true, ..Found::miss(KERNEL, "") };
        let kernel = match &self.kernel {
            Ok(kernel) => kernel,
            Err(why) => return Found { calls: Err(why.clone()), ..found },
        };
        let place = kernel.locate(kind.adjust(given), changed_at);
        if let Some(module) = place.module.filter(|module| !module.name().is_empty()) {
            found.path = module.name().into();
            found.build_id = module.build_id().cloned();
        }
        found.has_calls = place.module.is_some_and(|it| calls_of(it).is_some());
        // A run-time address would reveal the slide.
        let is_linked = |module: &Module| module.indexed().is_some_and(|it| it.object().machine() != 0);
        found.address = place
            .linked()
            .filter(|(module, _)| is_linked(module))
            .map_or(0, |(_, link)| kind.restore(link.0));
        let is_own = |it: &RecordedName| {
            !it.is_final && compare(kernel.locate(given, changed_at), it) == Finding::Agrees
        };
        if recorded.is_none_or(is_own) {
            let named = calls_at(&mut self.profile, &mut self.spellings, &place.answer(given, kind));
            found.calls = named.map_err(|why| kernel.unavailable().map_or(why, ToString::to_string));
        }
        found
    }
}

/// The place of `NAME+OFFSET`, if only one of the kernel's functions has that name.
fn by_name<'a>(kernel: &'a Kernel, recorded_name: &RecordedName, kind: AddressKind) -> Option<Place<'a>> {
    let named = |module| {
        Module::symbols_named(module, &recorded_name.function.name)
            .unwrap_or_default()
            .into_iter()
            .map(move |it| (module, it))
    };
    let mut found =
        kernel.modules().iter().flat_map(|module| named(module).map(move |(_, symbol)| (module, symbol)));
    let (module, symbol) = found.next().filter(|_| found.next().is_none())?;
    Some(Place::within(
        module,
        Ok(module.address_in_symbol(&symbol, recorded_name.offset?, None, kind).ok()?),
    ))
}
