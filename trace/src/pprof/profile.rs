//! The parts of `profile.proto` that symbolizing reads or adds to.
//!
//! A profile is never encoded afresh, which would lose the fields that are not
//! declared here. Protobuf merges messages that are joined, so additions are
//! appended to the original bytes.

use super::error::Error;
use super::stacks::Stacks;
use super::wire::{fields, put_field};
use prost::Message;
use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::num::NonZeroU64;
use std::time::{Duration, SystemTime};
use symidx_symbolizer::AddressKind::{self, Instruction, Return};
use symidx_symbolizer::Spelled;

pub const SAMPLE: u64 = 2;
pub const MAPPING: u64 = 3;
pub const LOCATION: u64 = 4;
pub const FUNCTION: u64 = 5;
pub const STRING: u64 = 6;
/// A field of a location.
const LINE: u64 = 4;
/// A field of a sample.
const LOCATION_IDS: u64 = 1;

#[derive(Message)]
struct Header {
    #[prost(int64, tag = "9")]
    time_nanos: i64,
    #[prost(int64, tag = "10")]
    duration_nanos: i64,
}

#[derive(Message)]
struct Sample {
    /// Leaf first.
    #[prost(uint64, repeated, tag = "1")]
    location_ids: Vec<u64>,
}

#[derive(Message)]
pub struct Mapping {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(uint64, tag = "2")]
    pub start: u64,
    #[prost(uint64, tag = "3")]
    pub limit: u64,
    #[prost(uint64, tag = "4")]
    pub file_offset: u64,
    #[prost(uint64, tag = "5")]
    pub filename: u64,
    #[prost(uint64, tag = "6")]
    pub build_id: u64,
}

/// The fields of a mapping that say what its locations have.
#[derive(Message)]
pub struct Resolution {
    #[prost(bool, tag = "7")]
    pub has_functions: bool,
    #[prost(bool, tag = "8")]
    pub has_filenames: bool,
    #[prost(bool, tag = "9")]
    pub has_line_numbers: bool,
    #[prost(bool, tag = "10")]
    pub has_inline_frames: bool,
}

#[derive(Message)]
pub struct Location {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(uint64, tag = "2")]
    pub mapping_id: u64,
    #[prost(uint64, tag = "3")]
    pub address: u64,
    /// Leaf first.
    #[prost(message, repeated, tag = "4")]
    pub lines: Vec<Line>,
}

#[derive(PartialEq, Message)]
pub struct Line {
    #[prost(uint64, tag = "1")]
    pub function_id: u64,
    #[prost(int64, tag = "2")]
    pub line: i64,
    #[prost(int64, tag = "3")]
    pub column: i64,
}

#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub struct Function {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(uint64, tag = "2")]
    pub name: u64,
    #[prost(uint64, tag = "3")]
    pub system_name: u64,
    #[prost(uint64, tag = "4")]
    pub filename: u64,
    #[prost(int64, tag = "5")]
    pub start_line: i64,
}

/// A profile, with the bytes that it was read from.
#[derive(Default)]
pub struct Profile<'a> {
    bytes: &'a [u8],
    pub mappings: Vec<Mapping>,
    pub locations: Vec<Location>,
    /// When it ended.
    pub time: Option<SystemTime>,
    samples: Vec<&'a [u8]>,
    functions: Vec<Function>,
    strings: Vec<&'a [u8]>,
    mapping_positions: HashMap<u64, usize>,
    /// The IDs of the functions that have a name.
    named_functions: HashSet<u64>,
}

fn decode<M: Message + Default>(bytes: &[u8]) -> Result<M, Error> {
    M::decode(bytes).map_err(|error| Error::Malformed(error.to_string()))
}

impl<'a> Profile<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let mut profile = Self { bytes, ..Self::default() };
        for field in fields(bytes) {
            let field = field?;
            match (field.number, field.contents) {
                (SAMPLE, Some(contents)) => profile.samples.push(contents),
                (MAPPING, Some(contents)) => profile.mappings.push(decode(contents)?),
                (LOCATION, Some(contents)) => profile.locations.push(decode(contents)?),
                (FUNCTION, Some(contents)) => profile.functions.push(decode(contents)?),
                (STRING, Some(contents)) => profile.strings.push(contents),
                (number @ SAMPLE..=STRING, None) => {
                    return Err(Error::Malformed(format!("field {number} has the wrong type")));
                }
                _ => {}
            }
        }
        let Header { time_nanos, duration_nanos } = decode(bytes)?;
        let end =
            u64::try_from(time_nanos.saturating_add(duration_nanos.max(0))).ok().filter(|_| time_nanos > 0);
        profile.time = end.map(|end| SystemTime::UNIX_EPOCH + Duration::from_nanos(end));
        profile.mapping_positions = profile.mappings.iter().map(|mapping| mapping.id).zip(0..).collect();
        profile.check().map_err(Error::Malformed)?;
        let is_named =
            |it: &&Function| [it.name, it.system_name].iter().any(|&at| !profile.string(at).is_empty());
        profile.named_functions =
            profile.functions.iter().filter(is_named).map(|function| function.id).collect();
        Ok(profile)
    }

    /// A reference to nothing would come to mean something that is added.
    fn check(&self) -> Result<(), String> {
        if self.strings.first().is_none_or(|first| !first.is_empty()) {
            return Err("it has no string table that starts with the empty string".into());
        }
        let of_mappings = self.mappings.iter().flat_map(|mapping| [mapping.filename, mapping.build_id]);
        let of_functions = self.functions.iter().flat_map(|it| [it.name, it.system_name, it.filename]);
        if let Some(index) = of_mappings.chain(of_functions).find(|&at| at >= self.strings.len() as u64) {
            return Err(format!("it has no string {index}"));
        }
        if self.mapping_positions.len() < self.mappings.len() || self.mapping_positions.contains_key(&0) {
            return Err("a mapping's ID is 0, or is used twice".into());
        }
        let functions: HashSet<_> = self.functions.iter().map(|function| function.id).collect();
        for Location { id, mapping_id, lines, .. } in &self.locations {
            if *mapping_id != 0 && !self.mapping_positions.contains_key(mapping_id) {
                return Err(format!("location {id} is in mapping {mapping_id}, which is missing"));
            }
            let mut called = lines.iter().map(|line| line.function_id);
            if let Some(function) = called.find(|id| *id != 0 && !functions.contains(id)) {
                return Err(format!("location {id} is in function {function}, which is missing"));
            }
        }
        Ok(())
    }

    /// A string that a mapping refers to.
    pub fn string(&self, index: u64) -> &'a [u8] {
        self.strings[index as usize]
    }

    /// Whether any line of `location` is in a function with a name.
    pub fn is_named(&self, location: &Location) -> bool {
        location.lines.iter().any(|line| self.named_functions.contains(&line.function_id))
    }

    pub fn mapping_of(&self, location: &Location) -> Option<&Mapping> {
        self.mapping_positions.get(&location.mapping_id).map(|&position| &self.mappings[position])
    }

    /// Each location's ID, with each kind that it has in some sample.
    pub fn uses(&self, stacks: &Stacks) -> Result<HashSet<(u64, AddressKind)>, Error> {
        let mut uses = HashSet::new();
        for sample in &self.samples {
            uses.extend(stacks.kinds(&decode::<Sample>(sample)?.location_ids));
        }
        Ok(uses)
    }
}

/// What is to be added to a profile.
pub struct Additions<'a> {
    profile: &'a Profile<'a>,
    /// By the location's position, and what it is in the samples.
    pub lines: HashMap<(usize, AddressKind), Vec<Line>>,
    /// By the mapping's ID.
    pub resolutions: HashMap<u64, Resolution>,
    string_indexes: HashMap<Cow<'a, [u8]>, u64>,
    /// By [`Spelled::id`].
    spelled_indexes: HashMap<NonZeroU64, u64>,
    string_count: u64,
    /// The keys' own IDs are 0.
    function_ids: HashMap<Function, u64>,
    taken_ids: HashSet<u64>,
    last_id: u64,
    /// New functions and strings, as fields of the profile.
    appendix: Vec<u8>,
}

impl<'a> Additions<'a> {
    pub fn new(profile: &'a Profile<'a>) -> Self {
        let strings = profile.strings.iter().enumerate();
        let functions = profile.functions.iter();
        Self {
            profile,
            lines: HashMap::new(),
            resolutions: HashMap::new(),
            // Of equal strings the first is kept, so that the empty one is 0.
            string_indexes: strings.rev().map(|(index, &text)| (text.into(), index as u64)).collect(),
            spelled_indexes: HashMap::new(),
            string_count: profile.strings.len() as u64,
            function_ids: functions.clone().map(|old| (Function { id: 0, ..*old }, old.id)).collect(),
            taken_ids: functions.map(|function| function.id).collect(),
            last_id: 0,
            appendix: Vec::new(),
        }
    }

    fn string(&mut self, text: &str) -> u64 {
        if let Some(&index) = self.string_indexes.get(text.as_bytes()) {
            return index;
        }
        put_field(&mut self.appendix, STRING, &[text.as_bytes()]);
        self.string_indexes.insert(text.as_bytes().to_vec().into(), self.string_count);
        self.string_count += 1;
        self.string_count - 1
    }

    /// Most texts come again and again, and only their first use hashes them.
    fn spelled(&mut self, text: &Spelled<'_>) -> u64 {
        if let Some(&index) = text.id().and_then(|id| self.spelled_indexes.get(&id)) {
            return index;
        }
        let index = self.string(text);
        self.spelled_indexes.extend(text.id().map(|id| (id, index)));
        index
    }

    /// The ID of a function with this name, system name and file. It is added unless the profile has it.
    pub fn function(&mut self, texts: [Spelled<'_>; 3], start_line: i64) -> u64 {
        let [name, system_name, filename] = texts.map(|text| self.spelled(&text));
        let function = Function { id: 0, name, system_name, filename, start_line };
        *self.function_ids.entry(function).or_insert_with_key(|function| {
            self.last_id += 1;
            while self.taken_ids.contains(&self.last_id) {
                self.last_id += 1;
            }
            let encoded = Function { id: self.last_id, ..*function }.encode_to_vec();
            put_field(&mut self.appendix, FUNCTION, &[&encoded]);
            self.last_id
        })
    }

    /// The profile's bytes, with the additions.
    ///
    /// A location that is a sampled instruction and also a return address may need two sets of lines. Its callers get a copy.
    pub fn apply(mut self, stacks: &Stacks) -> Result<Vec<u8>, Error> {
        let profile = self.profile;
        let taken: HashSet<_> = profile.locations.iter().map(|location| location.id).collect();
        let mut free_ids = (1..).filter(|id| !taken.contains(id));
        let has_two = |position| {
            let [own, call] = [Instruction, Return].map(|kind| self.lines.get(&(position, kind)));
            own.zip(call).is_some_and(|(own, call)| own != call)
        };
        let doubled = (0..profile.locations.len()).filter(|&position| has_two(position));
        let copies: HashMap<u64, u64> =
            doubled.map(|position| profile.locations[position].id).zip(&mut free_ids).collect();

        let mut out = Vec::with_capacity(profile.bytes.len() + self.appendix.len());
        let mut mappings = profile.mappings.iter();
        let mut locations = profile.locations.iter().enumerate();
        for field in fields(profile.bytes) {
            let field = field?;
            let start = out.len();
            let contents = field.contents.unwrap_or_default();
            match field.number {
                MAPPING => {
                    if let Some(added) = mappings.next().and_then(|mapping| self.resolutions.get(&mapping.id))
                    {
                        put_field(&mut out, MAPPING, &[contents, &added.encode_to_vec()]);
                    }
                }
                LOCATION => {
                    let (position, location) = locations.next().expect("each was parsed");
                    let sets = [Instruction, Return]
                        .into_iter()
                        .filter_map(|kind| self.lines.remove(&(position, kind)));
                    // An ID of 0 is not written, so the location keeps its own.
                    for (lines, id) in sets.zip([0].into_iter().chain(copies.get(&location.id).copied())) {
                        let added = Location { id, lines, ..Location::default() }.encode_to_vec();
                        put_field(&mut out, LOCATION, &[&without(LINE, contents)?, &added]);
                    }
                }
                SAMPLE if !copies.is_empty() => {
                    let old = decode::<Sample>(contents)?.location_ids;
                    let copied =
                        |(id, kind)| copies.get(&id).copied().filter(|_| kind == Return).unwrap_or(id);
                    let new = Sample { location_ids: stacks.kinds(&old).map(copied).collect() };
                    if new.location_ids != old {
                        put_field(
                            &mut out,
                            SAMPLE,
                            &[&new.encode_to_vec(), &without(LOCATION_IDS, contents)?],
                        );
                    }
                }
                _ => {}
            }
            if out.len() == start {
                out.extend_from_slice(field.encoded);
            }
        }
        out.append(&mut self.appendix);
        Ok(out)
    }
}

/// A message's bytes, less the fields with this `number`.
fn without(number: u64, message: &[u8]) -> Result<Vec<u8>, Error> {
    let mut kept = Vec::new();
    for field in fields(message) {
        let field = field?;
        if field.number != number {
            kept.extend_from_slice(field.encoded);
        }
    }
    Ok(kept)
}
