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
use mappings::{Named, is_kernel_address, recorded_layout};
use profile::{Additions, Profile};
use std::collections::{BTreeMap, HashSet};
use std::io::{BufRead, Read, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use symidx_kernel::{Kernel, Layout, select};
use symidx_model::Provenance;
use symidx_symbolizer::{
    AddressKind, Answer, Config, Frame, Indexer, Place, Reason, Spelling, Stack, Symbolizer, Warning,
    WarningKind,
};

mod error;
mod mappings;
mod profile;
mod wire;

pub use error::Error;
#[cfg(feature = "profile")]
pub(crate) use profile::{FUNCTION, Function, LOCATION, Location, MAPPING, Mapping, SAMPLE, STRING};
pub(crate) use profile::{Line, Resolution};
#[cfg(feature = "profile")]
pub(crate) use wire::put_field;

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
    /// Locations that are no sample's leaf point after their calls, rather than into them.
    pub return_addresses: bool,
    /// Demangle functions' names; true by default. Their system names stay mangled.
    pub demangle: bool,
}

impl Options {
    /// The defaults, with indexes from `indexer`.
    pub fn new(indexer: Indexer) -> Self {
        Self { indexer, layout: None, kernel_root: "/".into(), return_addresses: false, demangle: true }
    }
}

/// A symbolized profile.
#[derive(Debug)]
#[non_exhaustive]
pub struct Completed {
    /// The profile, compressed with gzip.
    pub bytes: Vec<u8>,
    /// What was left without a name and why, and what was assumed. They hold text from the profile.
    pub warnings: Vec<Warning>,
}

/// Gives lines to the locations that have none, in a profile that may be compressed with gzip.
///
/// A line in a function without a name, which is what Go's profiler gives C code, counts as none, and is replaced.
/// It adds the functions and strings that those lines need, and sets the `has_`
/// flags of their mappings. Every other field keeps its bytes, known or not.
pub fn symbolize(input: impl BufRead, options: &Options) -> Result<Completed, Error> {
    let bytes = read(input)?;
    refuse_legacy(&bytes)?;
    let profile = Profile::parse(&bytes)?;
    let mut filler = Filler {
        profile: &profile,
        options,
        callers: if options.return_addresses { profile.callers()? } else { HashSet::new() },
        additions: Additions::new(&profile),
        warnings: Vec::new(),
    };

    // Taking a mapping at a time keeps one index open, however many the profile needs.
    let mut in_kernel = Vec::new();
    let mut by_mapping = BTreeMap::<_, Vec<_>>::new();
    let kernel_mappings: HashSet<_> =
        profile.mappings.iter().filter(|it| Named::new(&profile, it).is_kernel()).map(|it| it.id).collect();
    for (position, location) in profile.locations.iter().enumerate().filter(|(_, it)| !profile.is_named(it)) {
        if kernel_mappings.contains(&location.mapping_id)
            || location.mapping_id == 0 && is_kernel_address(location.address)
        {
            in_kernel.push(position);
        } else {
            by_mapping.entry(location.mapping_id).or_default().push(position);
        }
    }
    let symbolizer = Symbolizer::new(Config::new(options.indexer.clone()));
    let nanoseconds = u64::try_from(profile.time_nanos).ok().filter(|&time| time != 0);
    let time = nanoseconds.map(|time| SystemTime::UNIX_EPOCH + Duration::from_nanos(time));
    let provenance = Arc::new(Provenance { time, is_local: true, ..Provenance::default() });
    for positions in by_mapping.values() {
        let Some(mapping) = profile.mapping_of(&profile.locations[positions[0]]) else {
            filler.warn("no mapping", positions.len(), Reason::Unmapped);
            continue;
        };
        let mapping = Named::new(&profile, mapping);
        let space = symbolizer.open_recorded(&provenance, None, mapping.table());
        let name = mapping.backing.path.to_string_lossy();
        let name = if name.is_empty() { "a mapping without a name" } else { &name };
        filler.fill(name, positions, |address| mapping.locate(&space, address));
    }
    if !in_kernel.is_empty() {
        match select::for_recording(
            recorded_layout(&profile),
            options.layout.as_ref(),
            &provenance,
            &options.kernel_root,
        ) {
            Ok((layout, doubt)) => {
                filler.warnings.extend(doubt);
                let kernel = Kernel::find(&layout, &options.indexer);
                let unavailable = kernel.unavailable().map(|miss| format!("kernel: {miss}"));
                filler.warnings.extend(unavailable.map(|why| Warning::new(WarningKind::MissingIndex, why)));
                filler.fill("kernel", &in_kernel, |address| kernel.locate(address, None));
            }
            Err(why) => filler.warn("kernel", in_kernel.len(), why),
        }
    }

    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(&filler.additions.apply()?)?;
    Ok(Completed { bytes: encoder.finish()?, warnings: filler.warnings })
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
    /// The IDs of the locations that hold return addresses.
    callers: HashSet<u64>,
    additions: Additions<'a>,
    warnings: Vec<Warning>,
}

impl Filler<'_> {
    fn fill<'m>(&mut self, name: &str, positions: &[usize], locate: impl Fn(u64) -> Place<'m>) {
        let mut misses = BTreeMap::<String, usize>::new();
        let places = positions.iter().map(|&position| {
            let location = &self.profile.locations[position];
            let is_caller = self.callers.contains(&location.id);
            let kind = if is_caller { AddressKind::Return } else { AddressKind::Instruction };
            (location.address, kind, locate(kind.adjust(location.address)))
        });
        let mut positions = positions.iter();
        Stack::from_iter(places).for_each(|answer, frames| {
            let position = *positions.next().expect("each has one answer");
            if let Err(why) =
                frames.map_err(|error| error.to_string()).and_then(|it| self.add(position, answer, it))
            {
                *misses.entry(why).or_default() += 1;
            }
        });
        misses.into_iter().for_each(|(why, count)| self.warn(name, count, why));
    }

    fn add(&mut self, position: usize, answer: &Answer<'_>, frames: &[Frame<'_>]) -> Result<(), String> {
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
        self.additions.lines.insert(position, lines);

        let mapping_id = self.profile.locations[position].mapping_id;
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
