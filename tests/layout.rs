//! The libraries' modules import one way, as docs/dev/architecture.md describes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

type ModulePath = Vec<String>;

/// Each module under `folder`, with its code less comments and unit tests.
fn read_modules(folder: &Path, parent: &[String], modules: &mut BTreeMap<ModulePath, String>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let module: Vec<_> =
            parent.iter().cloned().chain((name != "mod" && name != "lib").then(|| name.into())).collect();
        if path.is_dir() {
            read_modules(&path, &module, modules);
        } else if path.extension().is_some_and(|extension| extension == "rs") && name != "tests" {
            let text = fs::read_to_string(&path).unwrap();
            let code = text.lines().take_while(|line| *line != "mod tests {");
            modules.insert(
                module,
                code.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join(" "),
            );
        }
    }
}

/// The modules that `code`, which is `module`'s, names.
fn named_modules(module: &[String], code: &str, modules: &BTreeMap<ModulePath, String>) -> Vec<ModulePath> {
    let paths =
        code.split(|c: char| !c.is_alphanumeric() && c != '_' && c != ':').filter(|word| word.contains("::"));
    let resolve = |path: &str| {
        let mut reached = module.to_vec();
        for segment in path.split("::") {
            match segment {
                "crate" => reached.clear(),
                "super" => drop(reached.pop()),
                child if modules.contains_key(&[&reached[..], &[child.into()]].concat()) => {
                    reached.push(child.into())
                }
                _ => break,
            }
        }
        reached
    };
    paths.map(resolve).collect()
}

/// The imports that are part of a cycle, or lie between two. A folder counts as one module to those outside it.
fn cycles(modules: &BTreeMap<ModulePath, String>) -> BTreeSet<[String; 2]> {
    let mut edges = BTreeSet::new();
    for (module, code) in modules {
        for named in named_modules(module, code, modules).iter().filter(|named| *named != module) {
            let shared = module.iter().zip(named).take_while(|(a, b)| a == b).count();
            edges.insert([module, named].map(|path| match path.get(..=shared) {
                Some(child) => child.join("::"),
                None => format!("{}::self", path.join("::")),
            }));
        }
    }
    loop {
        let before = edges.clone();
        edges.retain(|[from, to]| {
            before.iter().any(|edge| edge[0] == *to) && before.iter().any(|edge| edge[1] == *from)
        });
        if edges == before {
            return edges;
        }
    }
}

#[test]
fn no_module_imports_one_that_imports_it() {
    for name in ["base", "builder", "model", "store", "perf-data", "kernel", "symbolizer", "trace"] {
        let mut modules = BTreeMap::new();
        read_modules(&Path::new(env!("CARGO_MANIFEST_DIR")).join(name).join("src"), &[], &mut modules);
        assert!(modules.len() > 5);
        assert_eq!(cycles(&modules), BTreeSet::new(), "in {name}");
    }
}

#[test]
fn a_cycle_between_folders_is_found() {
    let sources =
        [("", ""), ("a", ""), ("a x", "use crate::b::B;"), ("a y", ""), ("b", "use super::a::y::Y;")];
    let modules =
        sources.map(|(path, code)| (path.split_whitespace().map(String::from).collect(), code.into()));
    assert_eq!(cycles(&modules.into()).len(), 2);
}
