//! The layout of a running kernel, from `proc` and `sys` or a saved copy of them.

use super::kallsyms::hidden;
use super::layout_text::proc_modules_line;
use super::{Layout, LoadedModule, SymbolList};
use crate::{BuildId, Reason, Store, parse_hex};
use std::collections::HashSet;
use std::fs;
use std::path::Path;

fn read_text(path: &Path) -> std::io::Result<String> {
    fs::read(path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

/// Changes whenever a module is loaded or unloaded.
pub(crate) fn modules_fingerprint(root: &Path) -> Vec<LoadedModule> {
    read_text(&root.join("proc/modules")).unwrap_or_default().lines().filter_map(proc_modules_line).collect()
}

impl Layout {
    /// Reads the kernel whose `proc` and `sys` are under `root`, which is `/` for the running one.
    ///
    /// What cannot be read is left unknown; [`unavailable`](Self::unavailable) says why.
    pub fn from_root(root: &Path) -> Self {
        let mut layout = Self {
            release: read_text(&root.join("proc/sys/kernel/osrelease"))
                .ok()
                .map(|release| release.trim().to_owned()),
            build_id: fs::read(root.join("sys/kernel/notes"))
                .ok()
                .and_then(|notes| BuildId::from_notes(&notes)),
            ..Self::default()
        };
        let path = root.join("proc/kallsyms");
        let list = read_text(&path).map_err(|error| match error.kind() {
            std::io::ErrorKind::PermissionDenied => Reason::PermissionDenied.because(error),
            _ => Reason::MissingComponent.because(error),
        });
        match list.and_then(|text| SymbolList::parse(&text)) {
            Ok(list) => layout.add_symbol_list(list),
            Err(miss) => {
                layout.unavailable = Some(miss.reason.because(format_args!("{}: {miss}", path.display())))
            }
        }
        if layout.slide.is_none() && layout.unavailable.is_none() {
            layout.unavailable = Some(hidden().reason.because(format_args!(
                "{}: it has no _stext; kernel.kptr_restrict or a container may hide it",
                path.display()
            )));
        }
        // The newest module is listed first.
        layout.modules =
            modules_fingerprint(root).into_iter().rev().map(|module| with_sysfs(module, root)).collect();
        layout
    }

    /// Drops the names from kallsyms that the kernel's bundle has, for a small snapshot.
    ///
    /// What stays is BPF programs, trampolines, out-of-tree modules and, if the bundle
    /// is in `store`, any other module that it lacks.
    pub fn drop_indexed_names(&mut self, store: &Store) {
        let bundle = self.build_id.as_ref().and_then(|id| store.find(id));
        let is_indexed = |module: &&LoadedModule| match (&bundle, &module.build_id) {
            (Some(bundle), Some(id)) => bundle.indexed.sibling_with_id(id).is_some(),
            _ => !module.is_out_of_tree,
        };
        let indexed: HashSet<_> = self.modules.iter().filter(is_indexed).map(|module| &module.name).collect();
        self.names.retain(|listed| !listed.name.is_empty() && !indexed.contains(&listed.name));
    }
}

fn with_sysfs(mut module: LoadedModule, root: &Path) -> LoadedModule {
    let folder = root.join("sys/module").join(&module.name);
    module.build_id =
        fs::read(folder.join("notes/.note.gnu.build-id")).ok().and_then(|note| BuildId::from_notes(&note));
    // Where the base is hidden, so are the sections: as 0, or worse, as hashes.
    let entries = fs::read_dir(folder.join("sections"))
        .into_iter()
        .flatten()
        .flatten()
        .filter(|_| module.base.is_some());
    let sections = entries.filter_map(|entry| {
        Some((entry.file_name().into_string().ok()?, parse_hex(read_text(&entry.path()).ok()?.trim())?))
    });
    module.sections = sections.filter(|&(_, address)| address != 0).collect();
    module
}
