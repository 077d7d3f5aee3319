//! What `lookup` prints.

use super::frame::{FrameReport, spell};
use super::location::Location;
use crate::source::SourceReader;
use crate::space::Found;
use std::fmt;
use symidx_base::text::printable;
use symidx_model::{Answer, Error, Reason, Spelling};

/// JSON has them all.
const MAX_TWINS_SHOWN: usize = 8;

/// The answer to one query.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "json", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Report {
    /// The query as it was given, if it was text.
    #[cfg_attr(feature = "json", serde(skip_serializing_if = "Option::is_none"))]
    pub query: Option<String>,
    /// Where it is.
    #[cfg_attr(feature = "json", serde(flatten))]
    pub location: Location,
    /// The function and the calls inlined there, innermost first. A miss has none.
    pub frames: Vec<FrameReport>,
    /// The other functions that have this very code.
    #[cfg_attr(feature = "json", serde(skip_serializing_if = "Vec::is_empty"))]
    pub folded: Vec<String>,
    /// Why it is a miss.
    pub reason: Option<Reason>,
    /// If it is ambiguous, each place that it could be.
    #[cfg_attr(feature = "json", serde(skip_serializing_if = "Vec::is_empty"))]
    pub candidates: Vec<Report>,
    /// In a stack, the frames that tail calls have hidden, innermost first.
    #[cfg_attr(feature = "json", serde(skip_serializing_if = "Vec::is_empty"))]
    pub tail_calls: Vec<Report>,
}

impl Report {
    /// Reports what was `found` for the text `query`. It fails if the index is damaged.
    pub fn new(query: &str, found: &Found<'_>, spelling: Spelling) -> Result<Self, Error> {
        Ok(Self { query: Some(query.into()), ..Self::of_found(found, spelling)? })
    }

    /// Reports one answer of a batch. It fails if the index is damaged.
    pub fn of_answer(answer: &Answer<'_>, spelling: Spelling) -> Result<Self, Error> {
        Self::at(Location::of_answer(answer, spelling), answer, spelling)
    }

    /// Gives each frame its source text, if `reader` finds it. The candidates' frames get theirs too.
    pub fn add_source(&mut self, reader: &mut SourceReader) {
        self.frames.iter_mut().for_each(|frame| frame.add_source(reader));
        self.candidates.iter_mut().chain(&mut self.tail_calls).for_each(|other| other.add_source(reader));
    }

    fn of_found(found: &Found<'_>, spelling: Spelling) -> Result<Self, Error> {
        let candidates = found.candidates.iter().map(|candidate| Self::of_found(candidate, spelling));
        let report = Self::at(Location::of_found(found, spelling), &found.answer, spelling)?;
        let tail_calls = found.tail_calls.iter().map(|answer| Self::of_answer(answer, spelling));
        Ok(Self {
            candidates: candidates.collect::<Result<_, _>>()?,
            tail_calls: tail_calls.collect::<Result<_, _>>()?,
            ..report
        })
    }

    fn at(location: Location, answer: &Answer<'_>, spelling: Spelling) -> Result<Self, Error> {
        let report = |frame| FrameReport::new(frame, answer, spelling);
        let frames = answer.frames().map(|frame| frame.map(report).map_err(|cause| answer.damaged(cause)));
        Ok(Self {
            frames: frames.collect::<Result<_, Error>>()?,
            folded: answer.folded().into_iter().map(|name| spell(name, answer, spelling)).collect(),
            location,
            reason: answer.reason,
            ..Self::default()
        })
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { query, location, frames, folded, reason, candidates, tail_calls } = self;
        if let Some(reason) = reason {
            match query {
                Some(query) => f.write_str(&printable(query))?,
                None => location.address.iter().try_for_each(|address| write!(f, "{:#x}", address.0))?,
            }
            write!(f, " ?? ({reason})")?;
            location.module.iter().try_for_each(|module| write!(f, " [{}]", printable(module)))?;
            return candidates
                .iter()
                .try_for_each(|candidate| write!(f, "\n    could be {}", candidate.location));
        }
        location.fmt(f)?;
        let has_only_name =
            matches!(&frames[..], [only] if only.file.is_none() && only.function == location.symbol);
        for (frame, depth) in frames.iter().zip(1..).filter(|_| !has_only_name) {
            write!(f, "\n    {frame}{}", if depth < frames.len() { " (inlined)" } else { "" })?;
            frame.source.iter().try_for_each(|excerpt| excerpt.fmt(f))?;
        }
        // The function that was asked for is shown however many there are.
        let is_asked = |name: &&String| {
            query.as_ref().is_some_and(|query| query.starts_with(name.split('(').next().unwrap_or(name)))
        };
        let (asked, others): (Vec<_>, Vec<_>) = folded.iter().partition(is_asked);
        for name in asked.iter().chain(&others).take(MAX_TWINS_SHOWN) {
            write!(f, "\n    folded with {}", printable(name))?;
        }
        if let more @ 1.. = folded.len().saturating_sub(MAX_TWINS_SHOWN) {
            write!(f, "\n    and with {more} more")?;
        }
        tail_calls.iter().try_for_each(|hidden| write!(f, "\ntail call: {hidden}"))
    }
}
