//! Reads an ELF file, with whatever debug info can be found, into the model.

use crate::elf::{self, Elf};
use crate::error::{At, Cause, Error};
use crate::input::Input;
use crate::layers::{self, Layer};
use crate::locate::Search;
use crate::model::{Code, NO_SCOPE, Object, Section, Symbols};
use crate::options::{Options, Progress};
use crate::symbol_set::{Candidate, Ranking, SymbolSet};
use crate::{dwarf, go, kernel, merge};
use std::os::unix::ffi::OsStrExt;
use symidx_format::records::object_flags;

pub struct Loaded {
    pub object: Object,
    pub warnings: Vec<String>,
}

pub fn load(input: &Input, options: &Options<'_>) -> Result<Loaded, Error> {
    let main = Elf::parse(input)?;
    let mut search = Search::new(options);
    let debug_input = search.debug_file(&main)?;
    let separate = debug_input.as_ref().map(Elf::parse).transpose()?;
    let debug = separate.as_ref().unwrap_or(&main);
    let layout = layout_of(&main, debug);
    let advice = search.advice();

    let go_table = go::read(&main, debug.has_dwarf(), options).at(main.path)?;
    let mut set = SymbolSet::default();
    let mut has_all_symbols = add_symbols(&main, separate.as_ref(), &mut set, &mut search.warnings)?;
    if let Some(table) = go_table.as_ref().filter(|_| !has_all_symbols) {
        add_functions_as_symbols(table, &mut set);
        has_all_symbols = true;
    }
    let is_kernel = kernel::is_image(layout);
    let mut symbols = set.finish(match (is_kernel, kernel::is_module(layout)) {
        (true, _) => Ranking::Kernel,
        (_, true) => Ranking::Module,
        _ => Ranking::Program,
    });

    let mut is_incomplete = false;
    let mut units = Vec::from_iter(go_table);
    if debug.has_dwarf() {
        let supplement = search.supplement(debug).unwrap_or_else(|path| {
            is_incomplete = true;
            search.warnings.push(format!(
                "its dwz file {} is missing, so some inlined functions have no name; pass its folder as --debug-dir",
                path.display()
            ));
            None
        });
        let supplement = supplement.as_ref().map(Elf::parse).transpose()?;
        let code_ranges = layout.sections.iter().filter(|section| section.is_code());
        let code_ranges =
            layers::flatten(code_ranges.map(|section| Layer::new(section.range(), ())).collect());
        let context = dwarf::Context { options, symbols: &symbols, code_ranges: &code_ranges };
        let extracted = dwarf::read(debug, supplement.as_ref(), &main, &context)?;
        is_incomplete |= extracted.is_incomplete;
        search.warnings.extend(extracted.warnings);
        units.extend(extracted.units);
    }
    options.report(Progress::Stage { name: "merging", steps: 0 });
    let code = merge::merge(units, &symbols);
    if !has_all_symbols && !code.rows.is_empty() {
        symbols = with_unnamed_functions(symbols, &code);
    }

    let has_lines = !code.rows.is_empty();
    if !has_lines && symbols.list.is_empty() {
        let rejected: String = search.warnings.iter().map(|warning| format!("{warning}; ")).collect();
        return Err(Cause::NoSymbols(rejected + &advice).at(main.path));
    }
    if !has_lines && !debug.has_dwarf() {
        search.warnings.push(format!("no debug info, so names only; {advice}"));
    }
    let mut object = Object { symbols, code, ..outline(&main, debug) };
    object.flags |= flags_if([
        (object_flags::ALL_SYMBOLS, has_all_symbols),
        (object_flags::LINES, has_lines),
        (object_flags::COLUMNS, has_lines && !options.no_columns),
        (object_flags::INCOMPLETE, is_incomplete),
    ]);
    if is_kernel {
        object.kernel_release = kernel::release(&main, &object.symbols);
    }
    let warnings = search.warnings.iter().map(|warning| format!("{}: {warning}", main.path.display()));
    Ok(Loaded { object, warnings: warnings.collect() })
}

/// The file whose sections give the addresses. A relocatable file's depend on its
/// own section table, so they must come from the file with the DWARF.
fn layout_of<'e, 'a>(main: &'e Elf<'a>, debug: &'e Elf<'a>) -> &'e Elf<'a> {
    if main.is_relocatable || main.sections.is_empty() { debug } else { main }
}

fn flags_if<const N: usize>(flags: [(u32, bool); N]) -> u32 {
    flags.iter().filter(|(_, is_set)| *is_set).map(|(flag, _)| flag).sum()
}

/// An object that says which file it is of and where that loads, and has no symbols or lines.
pub fn outline(main: &Elf<'_>, debug: &Elf<'_>) -> Object {
    let layout = layout_of(main, debug);
    let is_kernel = kernel::is_image(layout);
    Object {
        name: object_name(main, debug, is_kernel),
        build_id: main.id(),
        debug_digest: debug.debug_digest(main.needs_content_id()),
        machine: main.machine.0,
        flags: flags_if([
            (object_flags::RELOCATABLE, main.is_relocatable),
            (object_flags::CONTENT_ID, main.needs_content_id()),
            (object_flags::KERNEL, is_kernel),
        ]),
        segments: if main.is_debug_only() { Vec::new() } else { main.segments.clone() },
        sections: layout.sections.iter().filter(|section| section.is_allocated()).map(describe).collect(),
        ..Object::default()
    }
}

fn describe(section: &elf::Section<'_>) -> Section {
    let elf::Section { name, address, size, alignment, flags, .. } = *section;
    Section { name: name.to_vec(), address, size, alignment, flags }
}

fn object_name(main: &Elf<'_>, debug: &Elf<'_>, is_kernel: bool) -> Vec<u8> {
    if is_kernel {
        return b"vmlinux".to_vec();
    }
    let file_name = main.path.file_name().unwrap_or_default().as_bytes();
    if kernel::is_module(debug) {
        return kernel::module_name(main, file_name);
    }
    let uncompressed =
        [&b".xz"[..], b".zst", b".gz"].iter().find_map(|suffix| file_name.strip_suffix(*suffix));
    uncompressed.unwrap_or(file_name).to_vec()
}

/// Adds every table's symbols, and returns whether one of them was complete.
fn add_symbols(
    main: &Elf<'_>,
    separate: Option<&Elf<'_>>,
    set: &mut SymbolSet,
    warnings: &mut Vec<String>,
) -> Result<bool, Error> {
    if let Some(debug) = separate {
        elf::symbols::add_all(debug, set)?;
        if main.is_relocatable {
            return Ok(debug.has_symtab());
        }
    }
    elf::symbols::add_all(main, set)?;
    elf::plt::add_stubs(main, set).at(main.path)?;
    if main.has_symtab() || separate.is_some_and(Elf::has_symtab) {
        return Ok(true);
    }
    // MiniDebugInfo: a compressed ELF with the functions that `.dynsym` lacks.
    let Some(section) = main.section(".gnu_debugdata") else { return Ok(false) };
    let added = Input::from_bytes(section.data.to_vec(), main.path)
        .and_then(|input| elf::symbols::add_all(&Elf::parse(&input)?, set));
    Ok(added.map_err(|error| warnings.push(format!("ignored .gnu_debugdata: {}", error.cause))).is_ok())
}

/// Each contiguous piece of an outer function, with its name.
fn function_pieces(code: &Code) -> impl Iterator<Item = (&[u8], Candidate)> {
    let mut outer_scopes: Vec<u32> = Vec::with_capacity(code.scopes.len());
    for (scope, index) in code.scopes.iter().zip(0..) {
        outer_scopes.push(if scope.parent == NO_SCOPE { index } else { outer_scopes[scope.parent as usize] });
    }
    let outer = move |scope: u32| outer_scopes[scope as usize];
    let runs: Vec<_> =
        code.rows.chunk_by(|a, b| a.end == b.start && outer(a.scope) == outer(b.scope)).collect();
    runs.into_iter().filter_map(move |run| {
        let name =
            code.names.get(code.functions[code.scopes[outer(run[0].scope) as usize].function as usize].name);
        (!name.is_empty())
            .then(|| (name, Candidate::function(run[0].start, run[run.len() - 1].end - run[0].start)))
    })
}

fn add_functions_as_symbols(code: &Code, set: &mut SymbolSet) {
    function_pieces(code).for_each(|(name, candidate)| set.add(name, candidate));
}

/// Lets functions that only the debug info knows be found by name.
fn with_unnamed_functions(mut symbols: Symbols, code: &Code) -> Symbols {
    let mut set = SymbolSet::default();
    let unnamed = function_pieces(code).filter(|(_, piece)| symbols.names_at(piece.address).next().is_none());
    unnamed.for_each(|(name, piece)| set.add(name, piece));
    let added = set.finish(Ranking::Program);
    for symbol in &added.list {
        let name = symbols.names.intern(added.names.get(symbol.name));
        symbols.list.push(crate::model::Symbol { name, ..*symbol });
    }
    symbols.list.sort_by_key(|symbol| symbol.address);
    symbols
}
