//! Where something is, in a report.

use super::frame::spell;
use crate::space::Found;
use std::fmt;
use symidx_base::text::printable;
use symidx_model::{Answer, Module, Spelling};

/// An address, with its module and its symbol. What is unknown is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "json", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Location {
    /// The address. In a module that is not loaded, an offset into `section`.
    pub address: Option<Hex>,
    /// The section, only in a module that is not loaded.
    #[cfg_attr(feature = "json", serde(skip_serializing_if = "Option::is_none"))]
    pub section: Option<String>,
    /// The module's name.
    pub module: Option<String>,
    /// The module's build ID, in hex.
    pub build_id: Option<String>,
    /// The symbol that covers the address.
    pub symbol: Option<String>,
    /// How far the address is past the symbol's start.
    pub offset: Option<u64>,
    /// The symbol's size.
    pub size: Option<u64>,
}

impl Location {
    pub(super) fn of_answer(answer: &Answer<'_>, spelling: Spelling) -> Self {
        Self {
            address: Some(Hex(answer.address)),
            section: None,
            module: answer.module.map(Module::name).filter(|name| !name.is_empty()).map(str::to_owned),
            build_id: answer.module.and_then(Module::build_id).map(ToString::to_string),
            symbol: answer.symbol.map(|symbol| spell(symbol.name, answer, spelling)),
            offset: answer.offset,
            size: answer.symbol.and_then(|symbol| symbol.size),
        }
    }

    pub(super) fn of_found(found: &Found<'_>, spelling: Spelling) -> Self {
        Self {
            address: found.address.or(found.in_section.map(|(_, offset)| offset)).map(Hex),
            section: found.in_section.map(|(name, _)| name.to_string()),
            ..Self::of_answer(&found.answer, spelling)
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut words = Vec::new();
        let section = self.section.as_ref().map(|section| format!("{section}+")).unwrap_or_default();
        words.extend(self.address.map(|address| format!("{section}{:#x}", address.0)));
        let size = self.size.map(|size| format!("/{size:#x}")).unwrap_or_default();
        words.extend(
            self.symbol.as_ref().map(|symbol| format!("{symbol}+{:#x}{size}", self.offset.unwrap_or(0))),
        );
        words.extend(self.module.as_ref().map(|module| format!("[{module}]")));
        f.write_str(&printable(&words.join(" ")))
    }
}

/// An address. In JSON it is a string of hex digits, since numbers past 2^53 lose precision in many readers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hex(pub u64);

#[cfg(feature = "json")]
impl serde::Serialize for Hex {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:#x}", self.0))
    }
}
