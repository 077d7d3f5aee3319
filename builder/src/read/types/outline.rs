//! The named types of one unit, and the scopes that they are in.

use super::graph::{MAX_NESTING, OpenUnit};
use super::keyword::Keyword;
use crate::error::Fault;
use gimli::{AttributeValue, UnitOffset, constants as dw};

#[derive(Default)]
pub struct Outline<'a> {
    /// By offset.
    pub types: Vec<Named<'a>>,
    /// The positions of the units that it imports.
    pub imports: Vec<usize>,
    /// Each namespace, type or function that has children, with the scope around it.
    scopes: Vec<(UnitOffset, Option<usize>)>,
}

#[derive(Clone, Copy)]
pub struct Named<'a> {
    pub offset: UnitOffset,
    pub keyword: Keyword,
    /// Without its scopes.
    pub name: &'a [u8],
    pub is_declaration: bool,
    scope: Option<usize>,
}

impl<'a> Outline<'a> {
    pub fn read(home: OpenUnit<'_, 'a>) -> Result<Self, Fault> {
        let mut outline = Self::default();
        // The scopes that are open, each with its entry's depth.
        let mut open: Vec<(isize, usize)> = Vec::new();
        let mut entries = home.unit.entries_raw(None)?;
        while !entries.is_empty() {
            let (offset, depth) = (entries.next_offset(), entries.next_depth());
            let Some(abbreviation) = entries.read_abbreviation()? else { continue };
            while open.pop_if(|(outer, _)| *outer >= depth).is_some() {}
            let (tag, mut scope) = (abbreviation.tag(), open.last().map(|&(_, scope)| scope));
            let keyword = Keyword::of_tag(tag);

            if keyword.is_none() && tag != dw::DW_TAG_imported_unit {
                entries.skip_attributes(abbreviation.attributes())?;
            } else {
                let (mut name, mut is_declaration): (&[u8], _) = (&[], false);
                for &specification in abbreviation.attributes() {
                    let attribute = entries.read_attribute(specification)?;
                    match (attribute.name(), attribute.raw_value()) {
                        (dw::DW_AT_name, value) => name = home.unit.attr_string(value)?.slice(),
                        (dw::DW_AT_declaration, AttributeValue::Flag(flag)) => is_declaration |= flag,
                        (dw::DW_AT_signature, _) => is_declaration = true,
                        (dw::DW_AT_import, value) => outline.imports.push(home.locate(value)?.0),
                        // GCC defines a type unit's type outside the scope that declares it.
                        (dw::DW_AT_specification, AttributeValue::UnitRef(declared)) => {
                            if let Some(declared) = outline.at(declared) {
                                name = declared.name;
                                scope = declared.scope;
                            }
                        }
                        _ => {}
                    }
                }
                if let Some(keyword) = keyword.filter(|_| !name.is_empty()) {
                    outline.types.push(Named { offset, keyword, name, is_declaration, scope });
                }
            }
            let is_scope = keyword.is_some() || matches!(tag, dw::DW_TAG_namespace | dw::DW_TAG_subprogram);
            if is_scope && abbreviation.has_children() {
                open.push((depth, outline.scopes.len()));
                outline.scopes.push((offset, scope));
            }
        }
        Ok(outline)
    }

    pub fn at(&self, offset: UnitOffset) -> Option<Named<'a>> {
        self.types.binary_search_by_key(&offset, |named| named.offset).ok().map(|found| self.types[found])
    }

    /// Such as `outer::Inner`. Scopes without a name are left out.
    pub fn full_name(&self, home: OpenUnit<'_, 'a>, named: Named<'a>) -> Result<String, Fault> {
        let mut parts = vec![String::from_utf8_lossy(named.name).into_owned()];
        let around = std::iter::successors(named.scope, |&scope| self.scopes[scope].1);
        for scope in around.take(MAX_NESTING) {
            parts.extend(home.node(self.scopes[scope].0)?.name()?);
        }
        parts.reverse();
        Ok(parts.join("::"))
    }
}
