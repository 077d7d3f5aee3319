//! What `find` prints.

use super::frame::{FrameReport, spell};
use super::location::{Hex, Location};
use crate::space::{Match, MatchKind};
use std::fmt;
use symidx_base::text::printable;
use symidx_model::Spelling;

/// One match of a search.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "json", derive(serde::Serialize))]
#[non_exhaustive]
pub struct MatchReport {
    /// `function`, `data`, `inlined` or `line`.
    pub kind: &'static str,
    /// Where the matching bytes start.
    #[cfg_attr(feature = "json", serde(flatten))]
    pub location: Location,
    /// Where they stop.
    pub end: Option<Hex>,
    /// The inlined function.
    #[cfg_attr(feature = "json", serde(skip_serializing_if = "Option::is_none"))]
    pub function: Option<String>,
    /// The call that was inlined.
    #[cfg_attr(feature = "json", serde(skip_serializing_if = "Option::is_none"))]
    pub caller: Option<FrameReport>,
    /// For the site of a probe in a program, where it is in the file.
    #[cfg_attr(feature = "json", serde(skip_serializing_if = "Option::is_none"))]
    pub file_offset: Option<Hex>,
}

impl MatchReport {
    /// Reports `matched`.
    pub fn new(matched: &Match<'_>, spelling: Spelling) -> Self {
        let (kind, function, caller) = match matched.kind {
            MatchKind::Function => ("function", None, None),
            MatchKind::Data => ("data", None, None),
            MatchKind::Line => ("line", None, None),
            MatchKind::Inlined { function, caller } => {
                let answer = &matched.start.answer;
                (
                    "inlined",
                    Some(spell(function, answer, spelling)),
                    Some(FrameReport::new(caller, answer, spelling)),
                )
            }
        };
        let location = Location::of_found(&matched.start, spelling);
        let end = location.address.map(|start| Hex(start.0.wrapping_add(matched.extent)));
        Self { kind, location, end, function, caller, file_offset: None }
    }
}

impl fmt::Display for MatchReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.location, self.kind)?;
        if let (Some(start), Some(end), "inlined" | "line") = (self.location.address, self.end, self.kind) {
            write!(f, ", {} bytes", end.0.wrapping_sub(start.0))?;
        }
        let call = self.function.as_ref().zip(self.caller.as_ref());
        call.map_or(Ok(()), |(function, caller)| write!(f, ": {} in {caller}", printable(function)))
    }
}
