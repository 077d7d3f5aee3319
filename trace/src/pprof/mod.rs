//! Fills in the functions, lines and inlined calls of a pprof profile.
//!
//! ```no_run
//! use symidx_symbolizer::Indexer;
//! use symidx_trace::pprof::{self, Options};
//!
//! let profile = std::fs::read("cpu.pb.gz")?;
//! let completed = pprof::symbolize(&profile[..], &Options::new(Indexer::from_env()))?;
//! completed.warnings.iter().for_each(|warning| eprintln!("{}", warning.message.escape_debug()));
//! std::fs::write("cpu.pb.gz", completed.bytes)?;
//! # Ok::<(), pprof::Error>(())
//! ```

use flate2::Compression;
use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;
use mappings::{Named, recorded_layout};
use profile::{Additions, Profile};
use stacks::Stacks;
use std::collections::{BTreeMap, HashSet};
use std::io::{BufRead, Read, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;
use symidx_base::rooted;
use symidx_kernel::{Kernel, Layout, select};
use symidx_model::is_kernel_address;
use symidx_model::{Callee, ElfFile, ElfImage, Provenance};
use symidx_store::fitted;
use symidx_symbolizer::{
    AddressKind, Answer, Config, Frame, Indexer, Place, Reason, Spelling, Stack, Symbolizer, Warning,
    WarningKind,
};

mod error;
mod mappings;
mod profile;
#[cfg(feature = "profile")]
mod samples;
mod stacks;
mod wire;

pub use error::Error;
#[cfg(feature = "profile")]
pub(crate) use profile::{FUNCTION, Function, LOCATION, Location, MAPPING, Mapping, SAMPLE, STRING};
pub(crate) use profile::{Line, Resolution};
#[cfg(feature = "profile")]
pub(crate) use samples::{Label, Sample, ValueType, Whole};
#[cfg(feature = "profile")]
pub(crate) use wire::{may_start_profile, put_field};

/// The most that a profile may hold, once decompressed.
const MAX_SIZE: u64 = 1 << 30;

/// How to symbolize a profile.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Where indexes come from.
    pub indexer: Indexer,
    /// Where the kernel was loaded, for a profile that does not say.
    pub layout: Option<Layout>,
    /// Where the running kernel's `proc` and `sys` are; `/` by default.
    pub kernel_root: PathBuf,
    /// What the addresses of callers are.
    pub callers: Callers,
    /// When the profile's file was written, for a profile that does not say when it was taken.
    pub written_at: Option<SystemTime>,
    /// Where the profiled machine's files are.
    pub root: Option<PathBuf>,
    /// Demangle functions' names; true by default. Their system names stay mangled.
    pub demangle: bool,
}

impl Options {
    /// The defaults, with indexes from `indexer`.
    pub fn new(indexer: Indexer) -> Self {
        Self {
            indexer,
            layout: None,
            kernel_root: "/".into(),
            callers: Callers::default(),
            written_at: None,
            root: None,
            demangle: true,
        }
    }
}

/// What the locations of a sample are, after its leaf. Profilers differ, and a profile does not say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Callers {
    /// Return addresses, but for those that the file at hand shows to follow no call. One that the profiler has taken
    /// back by a byte is in its call either way.
    #[default]
    ByTheCode,
    /// Return addresses.
    ReturnAddresses,
    /// Addresses to be looked up as they are.
    Exact,
}

/// A symbolized profile.
#[derive(Debug)]
#[non_exhaustive]
pub struct Completed {
    /// The profile, compressed with gzip.
    pub bytes: Vec<u8>,
    /// Whether it has a kernel's addresses, which reveal the KASLR slide.
    pub reveals_slide: bool,
    /// Whether it says when it was taken.
    pub has_time: bool,
    /// What was left without a name, and why. They hold text from the profile.
    pub warnings: Vec<Warning>,
}

/// Gives lines to the locations that have none, in a profile that may be compressed with gzip.
///
/// A line in a function without a name, which is what Go's profiler gives C code, counts as none, and is replaced.
/// It adds the functions and strings that those lines need, and sets the `has_`
/// flags of their mappings. Every other field keeps its bytes, known or not.
pub fn symbolize(input: impl BufRead, options: &Options) -> Result<Completed, Error> {
    let mut completed = complete(input, options)?;
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(&completed.bytes)?;
    completed.bytes = encoder.finish()?;
    Ok(completed)
}

/// The same, but that the result is not compressed.
pub(crate) fn complete(input: impl BufRead, options: &Options) -> Result<Completed, Error> {
    let bytes = read(input)?;
    refuse_legacy(&bytes)?;
    let profile = Profile::parse(&bytes)?;
    let provenance = Arc::new(Provenance {
        time: profile.time.or(options.written_at),
        is_local: true,
        root: options.root.clone(),
        ..Provenance::default()
    });
    let kernel_mappings: HashSet<_> =
        profile.mappings.iter().filter(|it| Named::new(&profile, it).is_kernel()).map(|it| it.id).collect();
    let mut stacks = Stacks::default();
    let mut in_kernel = Vec::new();
    let mut by_mapping = BTreeMap::<_, Vec<_>>::new();
    for (position, location) in profile.locations.iter().enumerate() {
        let is_kernel = kernel_mappings.contains(&location.mapping_id)
            || location.mapping_id == 0 && is_kernel_address(location.address);
        stacks.in_kernel.extend(is_kernel.then_some(location.id));
        if !profile.is_named(location) {
            if is_kernel { &mut in_kernel } else { by_mapping.entry(location.mapping_id).or_default() }
                .push(position);
        }
    }
    let kernel = (!in_kernel.is_empty()).then(|| {
        let recorded = recorded_layout(&profile);
        match select::for_recording(recorded, options.layout.as_ref(), &provenance, &options.kernel_root)? {
            (layout, None) => Ok(Kernel::find(&layout, &options.indexer)),
            (_, Some(doubt)) => Err(doubt),
        }
    });
    if let Some(Ok(kernel)) = &kernel {
        let locations = in_kernel.iter().map(|&position| &profile.locations[position]);
        let entries =
            locations.filter(|it| kernel.locate(it.address, None).callee() == Callee::ExceptionEntry);
        stacks.exception_entries.extend(entries.map(|location| location.id));
    }
    let mut filler = Filler {
        profile: &profile,
        options,
        uses: if options.callers == Callers::Exact { HashSet::new() } else { profile.uses(&stacks)? },
        additions: Additions::new(&profile),
        warnings: Vec::new(),
    };

    // Taking a mapping at a time keeps one index open, however many the profile needs.
    let symbolizer = Symbolizer::new(Config::for_scripts(options.indexer.clone()));
    for positions in by_mapping.values() {
        let first = &profile.locations[positions[0]];
        let Some(mapping) = profile.mapping_of(first) else {
            filler.warn("no mapping", positions.len(), Reason::Unmapped);
            continue;
        };
        let mapping = Named::new(&profile, mapping);
        let space = symbolizer.open_recorded(&provenance, None, mapping.table());
        let path = &mapping.backing.path;
        let name = path.to_string_lossy();
        let name = if name.is_empty() { "a mapping without a name" } else { &name };
        let indexed = space.locate(first.address).module.and_then(|module| module.indexed());
        let is_that_build =
            |file: &ElfFile| file.image().zip(indexed).is_some_and(|(code, it)| fitted(it, &code).is_some());
        let under_root = options.root.as_ref().and_then(|root| rooted::resolve(root, path));
        let paths = under_root
            .as_deref()
            .into_iter()
            .chain([&**path])
            .filter(|_| options.callers == Callers::ByTheCode);
        let file = paths.filter_map(ElfFile::open).find(is_that_build);
        let code = file.as_ref().and_then(ElfFile::image);
        filler.fill(name, positions, code.as_ref(), |address| mapping.locate(&space, address));
    }
    match kernel {
        Some(Ok(kernel)) => {
            let unavailable = kernel.unavailable().map(|miss| format!("kernel: {miss}"));
            filler.warnings.extend(unavailable.map(|why| Warning::new(WarningKind::MissingIndex, why)));
            filler.fill("kernel", &in_kernel, None, |address| kernel.locate(address, None));
        }
        Some(Err(why)) => filler.warn("kernel", in_kernel.len(), why),
        None => {}
    }

    let has_address =
        |mapping: &profile::Mapping| kernel_mappings.contains(&mapping.id) && mapping.start != 0;
    let is_placed = |location: &profile::Location| {
        stacks.in_kernel.contains(&location.id) && location.address != 0
            || is_kernel_address(location.address)
                && profile.mapping_of(location).is_some_and(|it| it.start == 0)
    };
    let reveals_slide = profile.mappings.iter().any(has_address) || profile.locations.iter().any(is_placed);
    Ok(Completed {
        bytes: filler.additions.apply(&stacks)?,
        reveals_slide,
        has_time: profile.time.is_some(),
        warnings: filler.warnings,
    })
}

fn read(mut input: impl BufRead) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    // No message starts with gzip's first byte, which would be a field of wire type 7.
    if input.fill_buf()?.first() == Some(&0x1f) {
        let failed = |error| Error::Malformed(format!("cannot decompress: {error}"));
        MultiGzDecoder::new(input).take(MAX_SIZE + 1).read_to_end(&mut bytes).map_err(failed)?;
    } else {
        input.take(MAX_SIZE + 1).read_to_end(&mut bytes)?;
    }
    if bytes.len() as u64 > MAX_SIZE { Err(Error::TooLarge) } else { Ok(bytes) }
}

/// gperftools writes pprof's older formats, which are not protobuf.
fn refuse_legacy(bytes: &[u8]) -> Result<(), Error> {
    // A CPU profile starts with the machine words 0 and 3.
    let is_cpu = [(4, 4), (4, 7), (8, 8), (8, 15)].into_iter().any(|(word, three_at): (usize, usize)| {
        let expected = (0..2 * word).map(|position| if position == three_at { 3 } else { 0 });
        bytes.iter().copied().take(2 * word).eq(expected)
    });
    if is_cpu || bytes.starts_with(b"heap profile:") {
        return Err(Error::Malformed(
            "it is in gperftools' format; convert it with \
             `go tool pprof -proto -symbolize=none -output=OUT.pb.gz PROGRAM PROFILE`"
                .into(),
        ));
    }
    Ok(())
}

struct Filler<'a> {
    profile: &'a Profile<'a>,
    options: &'a Options,
    /// Each location's ID, with each kind that it has in some sample.
    uses: HashSet<(u64, AddressKind)>,
    additions: Additions<'a>,
    warnings: Vec<Warning>,
}

impl Filler<'_> {
    fn fill<'m>(
        &mut self,
        name: &str,
        positions: &[usize],
        code: Option<&ElfImage<'_>>,
        locate: impl Fn(u64) -> Place<'m>,
    ) {
        let mut wanted = Vec::new();
        for &position in positions {
            let has = |kind| self.uses.contains(&(self.profile.locations[position].id, kind));
            let is_caller = has(AddressKind::Return);
            wanted.extend(
                (!is_caller || has(AddressKind::Instruction)).then_some((position, AddressKind::Instruction)),
            );
            wanted.extend(is_caller.then_some((position, AddressKind::Return)));
        }
        let places = wanted.iter().map(|&(position, kind)| {
            let address = self.profile.locations[position].address;
            let place = locate(kind.adjust(address));
            let follows_call = || code?.follows_call(kind.restore(place.address.ok()?.0));
            let (kind, place) = match kind == AddressKind::Return && follows_call() == Some(false) {
                true => (AddressKind::Instruction, locate(address)),
                false => place.as_frame(kind),
            };
            (address, kind, place)
        });
        let mut misses = BTreeMap::<String, usize>::new();
        let mut last_missed = None;
        let stack = Stack::from_iter(places);
        let mut wanted = wanted.into_iter();
        stack.for_each(|answer, frames| {
            let key = wanted.next().expect("each has one answer");
            let added = frames.map_err(|error| error.to_string()).and_then(|it| self.add(key, answer, it));
            if let Err(why) = added
                && last_missed.replace(key.0) != Some(key.0)
            {
                *misses.entry(why).or_default() += 1;
            }
        });
        misses.into_iter().for_each(|(why, count)| self.warn(name, count, why));
    }

    fn add(
        &mut self,
        key: (usize, AddressKind),
        answer: &Answer<'_>,
        frames: &[Frame<'_>],
    ) -> Result<(), String> {
        if let Some(reason) = answer.reason {
            let module = answer.module;
            return Err(match module.and_then(|module| module.miss()) {
                Some(miss) => miss.to_string(),
                None if reason == Reason::MissingComponent && module.is_some() => {
                    "the index has no load segments: run `symidx store add` on the executable too".into()
                }
                None => reason.to_string(),
            });
        }
        let Some(module) = answer.module else { return Err(Reason::Unmapped.to_string()) };
        let spelling = if self.options.demangle { Spelling::Demangled } else { Spelling::Mangled };
        let number = |known: Option<u32>| known.map_or(0, i64::from);
        let lines = frames.iter().zip(1..).map(|(frame, depth)| {
            let symbol = answer.symbol.filter(|_| depth == frames.len()).map(|symbol| symbol.name);
            let stored = frame.function.or(symbol).unwrap_or_default();
            let texts = [
                (stored, spelling),
                (stored, Spelling::Mangled),
                (frame.file.unwrap_or_default(), Spelling::Mangled),
            ];
            let function_id = self
                .additions
                .function(texts.map(|(text, how)| module.spell(text, how)), number(frame.start_line));
            Line { function_id, line: number(frame.line), column: number(frame.column) }
        });
        let lines = lines.collect();
        self.additions.lines.insert(key, lines);

        let mapping_id = self.profile.locations[key.0].mapping_id;
        let resolution: &mut Resolution = self.additions.resolutions.entry(mapping_id).or_default();
        let has_lines = frames.iter().any(|frame| frame.line.is_some());
        resolution.has_functions = true;
        resolution.has_filenames |= frames.iter().any(|frame| frame.file.is_some());
        resolution.has_line_numbers |= has_lines;
        resolution.has_inline_frames |= has_lines;
        Ok(())
    }

    fn warn(&mut self, name: &str, count: usize, why: impl std::fmt::Display) {
        let plural = if count == 1 { "" } else { "s" };
        let message = format!("{name}: {count} location{plural} left without a name: {why}");
        self.warnings.push(Warning::new(WarningKind::MissingIndex, message));
    }
}
