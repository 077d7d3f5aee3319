//! `export --format debug`, and the two trees of such files.

use crate::messages::{self, Reported};
use crate::output::{Output, Readers, failure};
use anyhow::{Context, Result, anyhow, bail};
use rayon::prelude::*;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;
use symidx_export::{Outcome, Tree, is_fuller_export};
use symidx_symbolizer::{BuildId, Indexed, Module, Space, Store, printable};

/// gimli's writer recurses once for each level of inlining.
const STACK_SIZE: usize = 32 << 20;

fn thread_pool() -> Result<rayon::ThreadPool> {
    Ok(rayon::ThreadPoolBuilder::new().stack_size(STACK_SIZE).build()?)
}

/// The target's modules, or those of that name. There is at least one, and the program or kernel is first.
fn modules<'a>(space: &'a Space, name: Option<&str>) -> Result<Vec<&'a Module>> {
    space.require_symbols()?;
    let all = space.modules().iter().map(|module| &**module);
    let modules: Vec<_> = all.filter(|module| name.is_none_or(|name| module.is_named(name))).collect();
    match name {
        _ if !modules.is_empty() => Ok(modules),
        Some(name) => bail!("the target has no module named {name}"),
        None => bail!("the target has no modules"),
    }
}

fn index_of(module: &Module) -> Result<&Indexed> {
    module.indexed().ok_or_else(|| {
        anyhow!("{}: {}", module.name(), module.miss().map_or("it has no index".into(), ToString::to_string))
    })
}

/// A debug file has no checksums, so damage must not get into one.
fn verify(indexed: &Indexed) -> Result<()> {
    indexed.verify().with_context(|| indexed.name())
}

pub fn write_file(space: &Space, module: Option<&str>, output: &Output) -> Result<()> {
    let indexed = index_of(modules(space, module)?[0])?;
    if is_fuller_export(output.path(), indexed.object()) {
        bail!("{}: the output would replace a fuller export of this build", output.path().display());
    }
    verify(indexed)?;
    let bytes = thread_pool()?.install(|| symidx_export::debug_file(indexed.object()));
    let bytes = bytes.with_context(|| indexed.name())?;
    output.write(&bytes, Readers::given(indexed.may_reveal_slide())).map_err(failure)?;
    if !indexed.object().has_lines() {
        messages::warning(format_args!(
            "{}: its index has no lines, so the file has names only",
            indexed.name()
        ));
    }
    Ok(())
}

pub fn write_tree_of_target(space: &Space, module: Option<&str>, tree: &Tree) -> Result<()> {
    let mut indexes: Vec<&Indexed> = Vec::new();
    for module in modules(space, module)? {
        match index_of(module) {
            Ok(indexed) => {
                if indexes.last().is_none_or(|last| !std::ptr::eq(last.file(), indexed.file())) {
                    verify(indexed)?;
                }
                indexes.push(indexed);
            }
            Err(why) => messages::warning(format_args!("left out {why}")),
        }
    }
    write_tree(tree, &indexes, |&indexed| Some(indexed.clone()))
}

pub fn write_tree_of_store(store: &Store, tree: &Tree) -> Result<()> {
    // A store can hold more indexes than a process may map, so only bundles stay open.
    let mut builds: BTreeMap<String, (BuildId, Option<Indexed>)> = BTreeMap::new();
    let mut rivals = Vec::new();
    for entry in store.entries() {
        match entry.open() {
            Ok(indexed) if !entry.path.ends_with("v1.symidx") => {
                // Another bundle of a kernel may have more of its modules.
                for module in indexed.siblings().skip(1) {
                    let Some(id) = module.build_id() else { continue };
                    builds.entry(id.to_string()).or_insert((id, Some(module)));
                }
                rivals.push((entry.build_id, indexed.name()))
            }
            Ok(indexed) => {
                for (position, object) in indexed.siblings().enumerate() {
                    let Some(id) = object.build_id() else { continue };
                    builds.entry(id.to_string()).or_insert((id, (position > 0).then_some(object)));
                }
            }
            Err(error) => messages::warning(format_args!("left out {}: {error}", entry.path.display())),
        }
    }
    // Other tools go by the ID alone, and would show one program's lines for the other.
    for (id, rival) in rivals {
        let main = store.peek(&id).map(|main| main.indexed.name()).filter(|main| *main != rival);
        if let Some(main) = main.filter(|_| builds.remove(&id.to_string()).is_some()) {
            messages::warning(format_args!(
                "left out {main}: {rival} has the same build ID; export one by its name"
            ));
        }
    }
    if builds.is_empty() {
        bail!("the store has no index to export; add some with `symidx store add`");
    }
    let builds: Vec<_> = builds.into_values().collect();
    write_tree(tree, &builds, |(id, in_bundle)| {
        store.peek(id).map(|it| it.indexed).or_else(|| in_bundle.clone())
    })
}

/// Lists each file, and fails at the end if any could not be written.
fn write_tree<T: Sync>(tree: &Tree, builds: &[T], open: impl Fn(&T) -> Option<Indexed> + Sync) -> Result<()> {
    messages::start_stage("exporting", builds.len() as u64);
    let add = |build| {
        let added = open(build).map(|indexed| (indexed.name(), add_to(tree, &indexed)));
        messages::finish_step();
        added
    };
    let results: Vec<_> = thread_pool()?.install(|| builds.par_iter().filter_map(add).collect());
    messages::clear_progress();
    let (mut has_failed, mut has_file) = (false, false);
    for (name, result) in results {
        match result {
            Ok(Added::File(outcome, path)) => {
                let verb = match outcome {
                    Outcome::Written => "wrote",
                    Outcome::Unchanged => "unchanged",
                    _ => "kept",
                };
                // The work is done, so a closed pipe is no failure.
                drop(writeln!(io::stdout(), "{}", printable(&format!("{verb} {} {name}", path.display()))));
                has_file = true;
            }
            Ok(Added::Nothing(why)) => messages::warning(format_args!("left out {name}: {why}")),
            Err(error) => {
                messages::error(format_args!("{name}: {error}"));
                has_failed = true;
            }
        }
    }
    match (has_failed, has_file) {
        (true, _) => Err(Reported.into()),
        (_, false) => bail!("found nothing to export"),
        _ => Ok(()),
    }
}

enum Added {
    File(Outcome, PathBuf),
    Nothing(&'static str),
}

fn add_to(tree: &Tree, indexed: &Indexed) -> Result<Added, symidx_export::Error> {
    let object = indexed.object();
    let Some(path) = tree.path_of(object) else { return Ok(Added::Nothing("it has no build ID")) };
    // Such a file would add nothing, and would end the search for a better one.
    if !object.has_lines() && !object.has_all_symbols() {
        return Ok(Added::Nothing("its index has only the names that the file itself exports"));
    }
    Ok(Added::File(tree.add(object)?, path))
}
