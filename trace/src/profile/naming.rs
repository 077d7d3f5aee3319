//! Gives a recording's frames their names, each once.

use super::agreement::{agrees, find_kernel, vote};
use super::error::Error;
use super::files::Files;
use super::losses::{LOST, Loss, Losses};
use super::model::{Call, Location, ModuleName, Profile, Stack};
use super::options::Options;
use super::recording::{Numbered, RawFrame, RecordedName, Recording, Site};
use foldhash::HashMap;
use std::path::Path;
use symidx_kernel::Kernel;
use symidx_model::is_exception_entry;
use symidx_symbolizer::{AddressKind, Answer, Frame, Module, Place, Reason, Spelling, Warning, WarningKind};

const KERNEL: &str = "kernel";
const UNKNOWN: &str = "unknown";

const UNCHECKED: &str = "the text has no name or build ID to check the file here by; give perf.data itself";
const OTHER_BUILD: &str = "the file here has other names than the text, so it is of another build";

struct Namer<'a> {
    files: Files,
    /// The error says why the kernel is unknown.
    kernel: Result<Kernel, String>,
    /// Whether the user has said which kernel it is. Only then does a name alone give a place in it.
    is_kernel_given: bool,
    /// For each file that is known only by the recorder's names, their votes on whether it is the file here.
    verdicts: HashMap<u64, i64>,
    raw: &'a Numbered<RawFrame>,
    profile: Profile,
    losses: Losses,
    /// By frame, and then by whether it was interrupted.
    named: Vec<[Option<Named>; 2]>,
}

#[derive(Clone, Copy)]
struct Named {
    location: u32,
    loss: Option<Loss>,
    /// Whether the frame after it is an instruction that was interrupted, and no return address.
    has_interrupted: bool,
}

pub fn name_frames(recording: Recording, files: Files, options: &Options) -> Result<Profile, Error> {
    let Recording { commands, events, frames, stacks, layout, mut warnings, unwinding_failures, .. } =
        recording;
    let needs_kernel = |frame: &RawFrame| match frame.site {
        Site::Kernel { .. } => true,
        Site::SomewhereIn { file: None } => options.layout.is_some(),
        _ => false,
    };
    let kernel = match frames.iter().any(needs_kernel) {
        true => find_kernel(layout, &frames, &files, options, &mut warnings)?,
        false => Err(String::new()),
    };
    let (verdicts, profile, losses) = Default::default();
    let named = vec![[None; 2]; frames.len()];
    let mut namer = Namer {
        files,
        kernel,
        is_kernel_given: options.layout.is_some(),
        verdicts,
        raw: &frames,
        profile,
        losses,
        named,
    };
    namer.profile.intern("");
    if namer.files.provenance.has_names {
        namer.compare_files_with_names();
    }

    for (key, weight) in stacks {
        let mut losses = Vec::new();
        let mut is_interrupted = false;
        let locations = key[2..].iter().map(|&frame| {
            let Named { location, loss, has_interrupted } = namer.named(frame as usize, is_interrupted);
            is_interrupted = has_interrupted;
            losses.extend(loss.filter(|loss| !losses.contains(loss)));
            location
        });
        let locations = locations.collect();
        namer.losses.add(&losses, weight);
        let [command, event] =
            [&commands[key[0] as usize], events.name(key[1])].map(|it| namer.profile.intern(it));
        namer.profile.stacks.push(Stack { command, event, locations, weight });
    }

    warnings.extend(namer.losses.warnings(namer.profile.samples()));
    // A file that has no names either has had its warning.
    let failures = unwinding_failures.into_iter().filter(|&(file, _)| has_names(namer.files.locate(file, 0)));
    warnings.extend(failures.filter_map(|(file, why)| {
        let path = namer.files.get(file).path.display();
        Some(Warning::new(WarningKind::Incomplete, format_args!("{path}: stacks end there: {}", why?)))
    }));
    Ok(Profile { warnings, ..namer.profile })
}

fn has_names(place: Place<'_>) -> bool {
    place.module.is_some_and(|module| module.miss().is_none())
}

impl Namer<'_> {
    /// A file here counts as the one recorded if most of the recorder's names are its own.
    fn compare_files_with_names(&mut self) {
        let mut votes = HashMap::<u64, i64>::default();
        for frame in self.raw {
            let Site::File { file, offset } = frame.site else { continue };
            let recorded = self.files.get(file);
            if recorded.build_id.is_none()
                && recorded.inode.is_none()
                && has_names(self.files.locate(file, offset))
            {
                let recorded_name =
                    frame.recorded_name.as_ref().filter(|recorded_name| !recorded_name.is_final);
                *votes.entry(file).or_default() += recorded_name
                    .map_or(0, |recorded_name| vote(self.files.locate(file, offset), recorded_name));
            }
        }
        self.verdicts = votes;
    }

    #[inline]
    fn named(&mut self, frame: usize, is_interrupted: bool) -> Named {
        if let Some(known) = self.named[frame][usize::from(is_interrupted)] {
            return known;
        }
        let raw = &self.raw[frame];
        let (location, loss) =
            self.name(raw, if is_interrupted { AddressKind::Instruction } else { raw.kind });
        let outer = location
            .calls
            .last()
            .filter(|_| location.is_kernel)
            .map(|call| self.profile.text(call.mangled_name));
        let named = Named {
            location: self.profile.locations.len() as u32,
            loss: loss.map(|(path, cause)| self.losses.number(path, cause)),
            has_interrupted: outer.is_some_and(|name| is_exception_entry(name.as_bytes())),
        };
        self.profile.locations.push(location);
        *self.named[frame][usize::from(is_interrupted)].insert(named)
    }

    fn name(&mut self, raw: &RawFrame, kind: AddressKind) -> (Location, Option<(String, String)>) {
        let recorded_name = raw.recorded_name.as_deref();
        let mut path = UNKNOWN.to_owned();
        let mut build_id = None;
        let mut address = 0;
        let mut is_kernel = false;
        let calls = match raw.site {
            Site::Lost => {
                let why = "the recording has only their innermost frames, or they could not be unwound; for --call-graph dwarf, \
                           a larger size may help";
                let location = self.location(("", None), 0, false, vec![]);
                let calls = vec![plain_call(&mut self.profile, LOST)];
                return (Location { calls, ..location }, Some((LOST.into(), why.into())));
            }
            Site::Nowhere => Err("it is in no mapping that was recorded, as when code without frame pointers is walked by them; \
                                  try --call-graph dwarf"
                .into()),
            Site::SomewhereIn { file: Some(file) } => {
                path = self.files.get(file).path.to_string_lossy().into();
                Err("the text does not give its offset; record with call chains, or give perf.data itself".into())
            }
            Site::SomewhereIn { file: None } => {
                path = KERNEL.into();
                is_kernel = true;
                let kernel = self.kernel.as_ref().ok().filter(|_| self.is_kernel_given);
                let place = kernel.zip(recorded_name).and_then(|(kernel, recorded_name)| by_name(kernel, recorded_name, kind));
                place.map_or(Err("the text does not give its address".into()), |it| calls_at(&mut self.profile, &it.answer(0, kind)))
            }
            Site::Kernel { address: given, changed_at } => {
                path = KERNEL.into();
                is_kernel = true;
                self.kernel.as_ref().map_err(String::clone).and_then(|kernel| {
                    let place = kernel.locate(kind.adjust(given), changed_at);
                    if let Some(module) = place.module.filter(|module| !module.name().is_empty()) {
                        path = module.name().into();
                        build_id = module.build_id().cloned();
                    }
                    // A run-time address would reveal the slide.
                    let is_linked = |module: &Module| module.indexed().is_some_and(|it| it.object().machine() != 0);
                    address = place.linked().filter(|(module, _)| is_linked(module)).map_or(0, |(_, link)| kind.restore(link.0));
                    if recorded_name.is_some_and(|recorded_name| recorded_name.is_final || !agrees(kernel.locate(given, changed_at), recorded_name)) {
                        return Err(String::new());
                    }
                    let named = calls_at(&mut self.profile, &place.answer(given, kind));
                    named.map_err(|why| kernel.unavailable().map_or(why, ToString::to_string))
                })
            }
            Site::File { file, offset } => {
                let recorded = self.files.get(file);
                let (kind, place) = self.files.locate(file, kind.adjust(offset)).as_frame(kind);
                path = recorded.path.to_string_lossy().into();
                address = offset;
                build_id = recorded.build_id.clone().or_else(|| place.module?.indexed().filter(|it| !it.object().has_content_id())?.build_id());
                let verdict = self.verdicts.get(&file);
                let is_doubted = |recorded_name: &RecordedName| recorded_name.is_final || (verdict.is_some() && !agrees(self.files.locate(file, offset), recorded_name));
                if verdict == Some(&0) && recorded_name.is_none() {
                    Err(UNCHECKED.into())
                } else if verdict.is_some_and(|&votes| votes < 0) || recorded_name.is_some_and(is_doubted) {
                    Err(OTHER_BUILD.into())
                } else {
                    calls_at(&mut self.profile, &place.answer(offset, kind))
                }
            }
        };
        let (calls, loss) = match (calls, recorded_name) {
            (Ok(calls), _) => (calls, None),
            (Err(_), Some(recorded_name)) => (
                vec![Call {
                    is_inlined: recorded_name.is_inlined,
                    ..plain_call(&mut self.profile, &recorded_name.name)
                }],
                None,
            ),
            (Err(why), None) => {
                let file_name = Path::new(&path).file_name().unwrap_or_default().to_string_lossy();
                let shown = format!("[{}]", file_name.trim_matches(['[', ']']));
                let calls = vec![plain_call(&mut self.profile, &shown)];
                (calls, Some((if path == UNKNOWN { shown } else { path.clone() }, why)))
            }
        };
        (self.location((&path, build_id.map(|id| id.to_string())), address, is_kernel, calls), loss)
    }

    fn location(
        &mut self,
        (path, build_id): (&str, Option<String>),
        address: u64,
        is_kernel: bool,
        calls: Vec<Call>,
    ) -> Location {
        let module = ModuleName {
            path: self.profile.intern(path),
            build_id: self.profile.intern(&build_id.unwrap_or_default()),
        };
        Location { module: self.profile.modules.insert_full(module).0, address, is_kernel, calls }
    }
}

/// The place of `NAME+OFFSET`, if only one of the kernel's functions has that name.
fn by_name<'a>(kernel: &'a Kernel, recorded_name: &RecordedName, kind: AddressKind) -> Option<Place<'a>> {
    let named = |module| {
        Module::symbols_named(module, &recorded_name.name)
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

fn plain_call(profile: &mut Profile, name: &str) -> Call {
    let [short_name, full_name, mangled_name] = [Spelling::Short, Spelling::Demangled, Spelling::Mangled]
        .map(|how| profile.intern(&how.spell(name.into())));
    Call { short_name, full_name, mangled_name, ..Call::default() }
}

/// The error says why there are none.
fn calls_at(profile: &mut Profile, answer: &Answer<'_>) -> Result<Vec<Call>, String> {
    let module = match (answer.module, answer.reason) {
        (Some(module), None) => module,
        (module, reason) => {
            return Err(match (module.and_then(Module::miss), reason) {
                (Some(miss), _) => miss.to_string(),
                (_, Some(Reason::UnknownAddress)) => {
                    "no symbol covers it; install the debug package, or set DEBUGINFOD_URLS".into()
                }
                (_, Some(Reason::MissingComponent)) if module.is_some() => {
                    "the index has no load segments: run `symidx store add` on the executable too".into()
                }
                (_, Some(Reason::Unmapped)) => {
                    "no module is known there; if one was loaded later, pass a snapshot with --layout".into()
                }
                (_, reason) => reason.unwrap_or(Reason::Unmapped).to_string(),
            });
        }
    };
    let frames: Vec<Frame<'_>> =
        answer.frames().collect::<Result<_, _>>().map_err(|error| error.to_string())?;
    let calls = frames.iter().zip(1..).map(|(frame, depth)| {
        let is_inlined = depth < frames.len();
        let name = frame
            .function
            .or(answer.symbol.filter(|_| !is_inlined).map(|symbol| symbol.name))
            .unwrap_or("[unknown]".into());
        let mut spell = |text, how| profile.intern(&module.spell(text, how));
        Call {
            short_name: spell(name, Spelling::Short),
            full_name: spell(name, Spelling::Demangled),
            mangled_name: spell(name, Spelling::Mangled),
            file: spell(frame.file.unwrap_or_default(), Spelling::Mangled),
            line: frame.line.unwrap_or(0),
            column: frame.column.unwrap_or(0),
            start_line: frame.start_line.unwrap_or(0),
            is_inlined,
        }
    });
    Some(calls.collect::<Vec<_>>())
        .filter(|calls| !calls.is_empty())
        .ok_or_else(|| Reason::UnknownAddress.to_string())
}
