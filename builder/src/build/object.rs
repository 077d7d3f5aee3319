//! Puts what each reader finds in a file together as one object.

use crate::error::{Cause, Error};
use crate::input::elf::Elf;
use crate::locate::DebugFiles;
use crate::model::call_graph::{self, CodeBytes};
use crate::model::calls::TwinCandidates;
use crate::model::entries::add_entry_rows;
use crate::model::folded::{self, Suspects};
use crate::model::layers::{self, Layer};
use crate::model::merge::merge;
use crate::model::packed::PackedCode;
use crate::model::slim::drop_data_symbols;
use crate::model::symbol_set::{Candidate, Ranking, SymbolSet};
use crate::model::{Code, NO_SCOPE, Object, Symbol, Symbols};
use crate::options::{Options, Progress};
use crate::read::elf::{header, kernel, symbol_tables, trampolines};
use crate::read::{dwarf, go};
use crate::warning::{WarningKind, Warnings};
use std::sync::{Mutex, PoisonError};
use symidx_base::sync::lock;
use symidx_format::records::object_flags;

/// The symbols, functions and lines of `files`.
pub fn read(
    files: &DebugFiles<'_>,
    options: &Options<'_>,
    warnings: &mut Warnings<'_>,
) -> Result<Object, Error> {
    let (main, debug) = (&files.main, files.debug());
    options.report(Progress::Stage { name: "loading sections", steps: 0 });
    let reads_dwarf = debug.has_dwarf() && !options.symbols_only && !options.skips_dwarf;
    let (named, (header, sections)) = rayon::join(
        || read_names(files, options, warnings),
        || (header::read(main, debug), reads_dwarf.then(|| dwarf::SharedSections::load(files))),
    );
    let Named { mut symbols, has_all_symbols, go_table, is_go_table_lost } = named?;
    let release = || [main, debug].iter().for_each(|file| file.input.release(file.bytes));
    release();

    let pool = Mutex::default();
    let mut units = Vec::from_iter(go_table.map(|table| PackedCode::new(table, &pool)));
    let suspects = if reads_dwarf { Suspects::among(&symbols) } else { Suspects::default() };
    let wants_twins = reads_dwarf && (options.calls || may_fold_across_units(files));
    let twins = if wants_twins { TwinCandidates::among(&symbols) } else { TwinCandidates::default() };
    let log = (reads_dwarf && options.calls || !twins.is_empty()).then(Mutex::default);
    if let Some(sections) = sections {
        let code_ranges = code_ranges(files);
        let context = dwarf::Context {
            options,
            symbols: &symbols,
            suspects: &suspects,
            pool: &pool,
            calls: log.as_ref(),
            twins: &twins,
            code_ranges: &code_ranges,
        };
        units.extend(dwarf::read(files, sections, &context, warnings)?);
        release();
    }
    let defined = suspects.into_defined();
    folded::mark(&mut symbols, &defined);
    options.report(Progress::Stage { name: "merging", steps: 0 });
    let mut code = merge(units, pool.into_inner().unwrap_or_else(PoisonError::into_inner), &symbols);
    add_entry_rows(&mut code, &symbols);
    let has_lines = !code.rows.is_empty();
    if !has_all_symbols && has_lines {
        symbols = with_unnamed_functions(symbols, &code);
    }

    let is_x86 =
        [object::elf::EM_X86_64, object::elf::EM_386].contains(&main.machine) && !main.is_relocatable;
    let bytes_at: &CodeBytes<'_> = &|address| main.bytes_at(address);
    let calls = log.filter(|_| has_lines).map(|log| {
        call_graph::link(&lock(&log), options.calls, &symbols, &mut code, is_x86.then_some(bytes_at))
    });

    if !has_lines && symbols.list.is_empty() {
        let nothing = || Cause::NoSymbols(files.explain_absence()).at(main.path);
        return Err(warnings.take_error().unwrap_or_else(nothing));
    }
    // A Go table that could not be read has had its own warning.
    if !has_lines && !debug.has_dwarf() && !is_go_table_lost {
        let why = files.explain_absence();
        warnings.add(WarningKind::NoDebugInfo, format_args!("no debug info, so names only; {why}"));
    } else {
        files.ignored.iter().for_each(|ignored| warnings.add(WarningKind::IgnoredFile, ignored));
    }
    let mut object = Object { symbols, code, calls: calls.unwrap_or_default(), ..header };
    describe(&mut object, files, has_all_symbols, has_lines, options, warnings);
    if options.slim {
        drop_data_symbols(&mut object);
        object.flags |= object_flags::SLIM;
    }
    Ok(object)
}

/// Where the file has code, flattened.
pub fn code_ranges(files: &DebugFiles<'_>) -> Vec<Layer<()>> {
    let sections = header::file_with_addresses(&files.main, files.debug()).sections.iter();
    layers::flatten(sections.filter(|it| it.is_code()).map(|it| Layer::new(it.range(), ())).collect())
}

/// Sets its flags, and which kernel it is of.
pub fn describe(
    object: &mut Object,
    files: &DebugFiles<'_>,
    has_all_symbols: bool,
    has_lines: bool,
    options: &Options<'_>,
    warnings: &Warnings<'_>,
) {
    let (main, debug) = (&files.main, files.debug());
    let addressed = header::file_with_addresses(main, debug);
    let lacks_debug_file = !debug.has_dwarf() && !files.ignored.is_empty();
    let has_columns = options.keeps_columns() && debug.export.is_none_or(|export| export.has_columns);
    object.flag_if(object_flags::ALL_SYMBOLS, has_all_symbols);
    object.flag_if(object_flags::LINES, has_lines);
    object.flag_if(object_flags::COLUMNS, has_lines && has_columns);
    object.flag_if(object_flags::INCOMPLETE, lacks_debug_file || warnings.has(WarningKind::Incomplete));
    object.flag_if(object_flags::DAMAGED, warnings.has_damage());
    if let Some(export) = debug.export {
        object.flag_if(object_flags::INCOMPLETE, export.is_incomplete);
        object.flag_if(object_flags::SLIM, export.is_slim);
        object.kernel_release = export.kernel_release.to_vec();
        object.kernel_version = export.kernel_version.to_vec();
    }
    if kernel::is_image(addressed)
        && let Some(banner) = kernel::banner(main, &object.symbols)
    {
        object.kernel_release = banner.release.to_vec();
        object.kernel_version = banner.version.to_vec();
    }
    if kernel::is_module(addressed) {
        object.module_release = kernel::module_release(main).unwrap_or_default().to_vec();
        object.flag_if(object_flags::MODULE_UNLOAD, kernel::has_module_unload(main) == Some(true));
        object.flag_if(object_flags::NO_MODULE_UNLOAD, kernel::has_module_unload(main) == Some(false));
    }
}

/// What a file says without DWARF.
pub struct Named {
    pub symbols: Symbols,
    pub has_all_symbols: bool,
    pub go_table: Option<Code>,
    is_go_table_lost: bool,
}

pub fn read_names(
    files: &DebugFiles<'_>,
    options: &Options<'_>,
    warnings: &mut Warnings<'_>,
) -> Result<Named, Error> {
    let (main, debug) = (&files.main, files.debug());
    let go_table = go::read(main, debug.has_dwarf(), options, warnings)?;
    let is_go_table_lost = warnings.has(WarningKind::Incomplete);
    let mut set = SymbolSet::default();
    let mut has_all_symbols = symbol_tables::read(files, &mut set, warnings)?;
    if let Some(table) = go_table.as_ref().filter(|_| !has_all_symbols) {
        add_functions_as_symbols(table, &mut set);
        has_all_symbols = true;
    }
    if !kernel::is_image(main) && go_table.is_none() && !set.is_empty() {
        trampolines::add_labels(main, &mut set);
    }
    let symbols = set.finish(ranking(header::file_with_addresses(main, debug)));
    let go_table = go_table.filter(|_| !options.symbols_only);
    Ok(Named { symbols, has_all_symbols, go_table, is_go_table_lost })
}

fn ranking(file: &Elf<'_>) -> Ranking {
    match (kernel::is_image(file), kernel::is_module(file)) {
        (true, _) => Ranking::Kernel,
        (_, true) => Ranking::Module,
        _ => Ranking::Program,
    }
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
        let name = symbols.names.push(added.names.get(symbol.name));
        symbols.list.push(Symbol { name, ..*symbol });
    }
    symbols.list.sort_by_key(|symbol| symbol.address);
    symbols
}

/// GNU ld folds no functions, and kernels do not ask other linkers to. Those others leave their names in the file.
pub fn may_fold_across_units(files: &DebugFiles<'_>) -> bool {
    let both = [&files.main, files.debug()];
    let mut comments =
        both.iter().filter_map(|file| file.section(".comment")).filter(|it| !it.data.is_empty()).peekable();
    let names_linker = |text: &[u8]| {
        [&b"LLD"[..], b"mold", b"Linker"].iter().any(|it| memchr::memmem::find(text, it).is_some())
    };
    let is_gold = |file: &&Elf<'_>| file.section(".note.gnu.gold-version").is_some();
    !kernel::is_image(&files.main)
        && (comments.peek().is_none() || comments.any(|it| names_linker(it.data)) || both.iter().any(is_gold))
}
