//! What reading any unit needs to know of the file around it.

use crate::model::Symbols;
use crate::model::calls::{CallLog, TwinCandidates};
use crate::model::folded::Suspects;
use crate::model::layers::Layer;
use crate::model::packed::Pool;
use crate::options::Options;
use std::sync::Mutex;

pub struct Context<'a> {
    pub options: &'a Options<'a>,
    pub symbols: &'a Symbols,
    pub suspects: &'a Suspects<'a>,
    /// Where calls go, if they are wanted.
    pub calls: Option<&'a Mutex<CallLog>>,
    pub twins: &'a TwinCandidates<'a>,
    pub pool: &'a Mutex<Pool>,
    /// Where the file has code, flattened.
    pub code_ranges: &'a [Layer<()>],
}
