//! Collects the definitions that some names could mean.

use super::graph::{Node, OpenUnit};
use super::keyword::Keyword;
use super::layout::{Flattener, Known};
use super::outline::Outline;
use super::request::{self, Definition, Request};
use super::survey::Survey;
use crate::error::{Error, Fault};
use crate::locate::path_of;
use gimli::{AttributeValue, constants as dw};
use std::collections::BTreeSet;
use std::path::PathBuf;

/// How many times the units are searched for the types that the last search found only declared.
const MAX_ROUNDS: usize = 16;

/// Every definition that shares its last part with one of `names`, or with a type that those need.
pub fn define(
    survey: &Survey<'_, '_>,
    names: &BTreeSet<&str>,
) -> Result<(Vec<Definition>, Vec<PathBuf>), Error> {
    let requests: Vec<_> = names.iter().map(|name| Request::parse(name)).collect();
    let (mut known, mut needed, mut round) = (Known::new(), BTreeSet::<String>::new(), 0);
    loop {
        let wanted =
            requests.iter().map(Request::last_part).chain(needed.iter().map(|name| request::last_part(name)));
        let wanted: BTreeSet<_> = wanted.map(str::as_bytes).collect();
        let mut definitions: Vec<Definition> = Vec::new();
        let missing_files = survey.run(
            |home, outline| definitions_in(home, outline, &wanted, &known),
            |found| found.into_iter().for_each(|new| merge(&mut definitions, new)),
        )?;

        let (mut now_known, mut now_needed) = (Known::new(), needed.clone());
        let mut in_use: Vec<_> = requests.iter().flat_map(|request| request.matches(&definitions)).collect();
        for name in &needed {
            let matches = aggregates_named(name, &definitions);
            if let [only] = request::distinct(&matches)[..] {
                now_known.insert(name.clone(), only.shape.clone());
            }
            in_use.extend(matches);
        }
        now_needed.extend(in_use.iter().flat_map(|definition| &definition.shape.undefined).cloned());
        round += 1;
        if (now_needed == needed && now_known == known) || round == MAX_ROUNDS {
            return Ok((definitions, missing_files));
        }
        known = now_known;
        needed = now_needed;
    }
}

pub fn aggregates_named<'d>(full_name: &str, definitions: &'d [Definition]) -> Vec<&'d Definition> {
    let is_aggregate =
        |definition: &&Definition| matches!(definition.keyword, Keyword::Struct | Keyword::Union);
    definitions.iter().filter(is_aggregate).filter(|definition| definition.full_name == full_name).collect()
}

fn merge(definitions: &mut Vec<Definition>, new: Definition) {
    let is_same = |old: &&mut Definition| {
        (old.keyword, &old.full_name, &old.shape) == (new.keyword, &new.full_name, &new.shape)
    };
    match definitions.iter_mut().find(is_same) {
        Some(old) => old.places.extend(new.places),
        None => definitions.push(new),
    }
}

fn definitions_in<'a>(
    home: OpenUnit<'_, 'a>,
    outline: &Outline<'a>,
    wanted: &BTreeSet<&[u8]>,
    known: &Known,
) -> Result<Vec<Definition>, Fault> {
    let mut flattener = Flattener::new(known);
    let found = outline.types.iter().filter(|named| !named.is_declaration && wanted.contains(named.name));
    found
        .map(|&named| {
            let node = home.node(named.offset)?;
            Ok(Definition {
                keyword: named.keyword,
                full_name: outline.full_name(home, named)?,
                shape: flattener.shape(&node, 0)?,
                places: places_of(&node),
            })
        })
        .collect()
}

fn places_of(node: &Node<'_, '_>) -> BTreeSet<String> {
    let unit = node.home.unit;
    let source = || {
        let AttributeValue::FileIndex(index) = node.entry.attr_value(dw::DW_AT_decl_file)? else {
            return None;
        };
        let header = unit.line_program.as_ref()?.header();
        let file = header.file(index)?;
        let [folder, name] = [file.directory(header), Some(file.path_name())].map(|part| {
            path_of(part.and_then(|part| unit.attr_string(part).ok()).map_or(&[], |part| part.slice()))
        });
        Some(folder.join(name).display().to_string())
    };
    let files = source().or_else(|| unit.name.map(|name| name.to_string_lossy().into_owned()));
    let line =
        files.as_ref().zip(node.number(dw::DW_AT_decl_line)).map(|(file, line)| format!("{file}:{line}"));
    [files, line, unit.name.map(|name| name.to_string_lossy().into_owned())].into_iter().flatten().collect()
}
