//! The part of the symbolizer's private model that its files in `targets.rs` use.

#![allow(dead_code)]

#[path = "../../symbolizer/src/model/build_id.rs"]
mod build_id;
#[path = "../../symbolizer/src/model/segment.rs"]
mod segment;

pub(crate) use build_id::BuildId;
pub(crate) use segment::Segment;
pub(crate) use symidx_symbolizer::{Warning, WarningKind};
