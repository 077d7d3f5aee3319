//! Finds types by name in DWARF, and lays them out.

mod graph;
mod layout;
mod outline;
mod request;
mod spelling;
mod survey;

use crate::elf::Elf;
use crate::error::{Cause, Error, Fault};
use crate::locate::path_of;
use crate::model::Layout;
use crate::options::Options;
use gimli::{AttributeValue, constants as dw};
use graph::{Node, OpenUnit};
use layout::{Flattener, Known};
use outline::Outline;
use request::{Definition, Keyword, Request};
use std::collections::BTreeSet;
use std::path::PathBuf;
use survey::Survey;

/// How deep typedefs, members and scopes are followed.
const MAX_NESTING: usize = 128;

/// How many times the units are searched for the types that the last search found only declared.
const MAX_ROUNDS: usize = 16;

/// The types that `options` names, sorted by those names. `debug` has the DWARF of `main`.
pub fn read(
    main: &Elf<'_>,
    debug: &Elf<'_>,
    supplement: Option<&Elf<'_>>,
    options: &Options<'_>,
    warnings: &mut Vec<String>,
) -> Result<Vec<(String, Layout)>, Error> {
    let names: BTreeSet<_> = options.types.iter().map(|name| name.trim()).collect();
    survey::with_survey(main, debug, supplement, options, |survey| {
        let (definitions, missing_files) = define(survey, &names)?;
        let missing = missing_files.first().map(|path| {
            format!(
                "the types in {} of its .dwo files, such as {}, are missing",
                missing_files.len(),
                path.display()
            )
        });
        warnings.extend(missing.clone());
        let choose = |&name: &&str| {
            let matches = Request::parse(name).matches(&definitions);
            let candidates = request::distinct(&matches);
            let cause = match (&candidates[..], matches.first()) {
                ([only], _) if only.shape.layout.is_some() => {
                    if !only.shape.undefined.is_empty() {
                        let undefined =
                            Vec::from_iter(only.shape.undefined.iter().map(String::as_str)).join(", ");
                        warnings.push(format!(
                            "type '{name}' lacks the sizes and fields of types without exactly one definition: {undefined}"
                        ));
                    }
                    return Ok(only.shape.layout.clone().map(|layout| (name.to_owned(), layout)));
                }
                ([], Some(opaque)) => explain_opaque(name, opaque, &definitions),
                ([], None) => {
                    let advice = missing.clone().map(|missing| format!("; {missing}")).unwrap_or_default();
                    Cause::Absent(explain_unknown(name, &definitions, survey)? + &advice)
                }
                _ => ambiguous(name, &candidates, &definitions),
            };
            Err(cause.at(main.path))
        };
        names.iter().map(choose).filter_map(Result::transpose).collect()
    })
}

/// Every definition that shares its last part with one of `names`, or with a type that those need.
fn define(survey: &Survey<'_, '_>, names: &BTreeSet<&str>) -> Result<(Vec<Definition>, Vec<PathBuf>), Error> {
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
        (known, needed) = (now_known, now_needed);
    }
}

fn aggregates_named<'d>(full_name: &str, definitions: &'d [Definition]) -> Vec<&'d Definition> {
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

fn ambiguous(name: &str, candidates: &[&Definition], definitions: &[Definition]) -> Cause {
    Cause::Ambiguous(format!(
        "type '{name}' is ambiguous; candidates: {}",
        request::list(candidates, definitions)
    ))
}

/// Why a typedef that was found has no size.
fn explain_opaque(name: &str, opaque: &Definition, definitions: &[Definition]) -> Cause {
    let Some(target) = opaque.shape.undefined.first() else {
        return Cause::Absent(format!("type '{name}' has no fixed size"));
    };
    match &request::distinct(&aggregates_named(target, definitions))[..] {
        [] => Cause::Absent(format!("type '{name}' has no layout: '{target}' is declared but never defined")),
        candidates => ambiguous(name, candidates, definitions),
    }
}

/// Lists the types of that name which a keyword, scope or file ruled out, or else the nearest names.
fn explain_unknown(name: &str, definitions: &[Definition], survey: &Survey<'_, '_>) -> Result<String, Error> {
    const MAX_LISTED: usize = 8;
    let wanted = Request::parse(name).last_part();
    let namesakes: Vec<_> = (definitions.iter())
        .filter(|definition| {
            request::last_part(&definition.full_name) == wanted && definition.size().is_some()
        })
        .collect();
    if !namesakes.is_empty() {
        return Ok(format!(
            "no type is named '{name}'; candidates: {}",
            request::list(&namesakes, definitions)
        ));
    }

    let (mut nearest, mut is_declared) = (BTreeSet::new(), false);
    survey.run(
        |home, outline| {
            let defined = outline.types.iter().filter(|named| !named.is_declaration);
            let mut ranked: Vec<_> = defined.map(|named| (distance(wanted, named.name), *named)).collect();
            ranked.sort_by_key(|&(distance, named)| (distance, named.name));
            let spelled = ranked.into_iter().take(MAX_LISTED).map(|(distance, named)| {
                let full_name = outline.full_name(home, named)?;
                Ok(match named.keyword {
                    Keyword::Typedef => (distance, format!("'{full_name}'")),
                    keyword => (distance, format!("'{keyword} {full_name}'")),
                })
            });
            let is_declared = outline.types.iter().any(|named| named.name == wanted.as_bytes());
            Ok((spelled.collect::<Result<Vec<_>, Fault>>()?, is_declared))
        },
        |(found, is_declared_here)| {
            nearest.extend(found);
            is_declared |= is_declared_here;
        },
    )?;
    let problem = match is_declared {
        true => format!("type '{name}' is declared but never defined"),
        false => format!("no type is named '{name}'"),
    };
    let nearest: Vec<_> = nearest.into_iter().take(MAX_LISTED).map(|(_, name)| name).collect();
    Ok(match nearest.is_empty() {
        true => format!(
            "{problem}; its debug info defines no types, so build it with -g, not -g1 or line tables only"
        ),
        false => format!("{problem}; nearest candidates: {}", nearest.join(", ")),
    })
}

/// Small for a slip of the keyboard, a difference in case, or a name that holds the wanted one.
fn distance(wanted: &str, name: &[u8]) -> u32 {
    const COMPARED_BYTES: usize = 64;
    let [wanted, name] = [wanted.as_bytes(), name]
        .map(|text| String::from_utf8_lossy(&text[..text.len().min(COMPARED_BYTES)]).to_ascii_lowercase());
    let distance = 1000.0 * (1.0 - strsim::jaro_winkler(&wanted, &name));
    (if name.contains(&wanted) { distance / 4.0 } else { distance }) as u32
}
