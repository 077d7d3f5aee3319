//! The layout of a running kernel, from `proc` and `sys` or a saved copy of them.

use crate::identity::KernelIdentity;
use crate::statement::{LoadedModule, Statement, list_statements};
use crate::text::proc_modules_line;
use bpf::describe_programs;
use std::fs;
use std::path::Path;
use symidx_base::text::{self, decode_text, parse_hex};
use symidx_model::{BuildId, Reason, SymbolList};

mod bpf;
mod btf;
mod syscall;

fn read_text(path: &Path) -> std::io::Result<String> {
    fs::read(path).map(|bytes| decode_text(&bytes).into_owned())
}

/// Changes whenever a module is loaded or unloaded.
pub fn modules_fingerprint(root: &Path) -> Vec<LoadedModule> {
    let modules = read_text(&root.join("proc/modules")).unwrap_or_default();
    text::lines(&modules).filter_map(proc_modules_line).collect()
}

/// What the kernel whose `proc` and `sys` are under `root` says of itself.
pub fn read_root(root: &Path) -> Vec<Statement> {
    let mut statements = vec![Statement::Identity(KernelIdentity {
        release: read_text(&root.join("proc/sys/kernel/osrelease"))
            .ok()
            .map(|release| release.trim().to_owned()),
        build_id: fs::read(root.join("sys/kernel/notes")).ok().and_then(|notes| BuildId::from_notes(&notes)),
        ..KernelIdentity::default()
    })];
    let path = root.join("proc/kallsyms");
    let text = read_text(&path).map_err(|error| match error.kind() {
        std::io::ErrorKind::PermissionDenied => Reason::PermissionDenied.because(error),
        _ => Reason::MissingComponent.because(error),
    });
    let list = text.and_then(|text| SymbolList::parse(&text)).map(|mut list| {
        if root == Path::new("/") {
            describe_programs(&mut list.modules);
        }
        list_statements(list)
    });
    let miss = match &list {
        Ok(list) if matches!(list[..], [Statement::Slide(_), ..]) => None,
        Ok(_) => Some(
            Reason::AddressesHidden
                .because("it has no _stext; kernel.kptr_restrict or a container may hide it"),
        ),
        Err(miss) => Some(miss.clone()),
    };
    statements.extend(list.unwrap_or_default());
    statements.extend(
        miss.map(|miss| {
            Statement::Unavailable(miss.reason.because(format_args!("{}: {miss}", path.display())))
        }),
    );
    // The newest module is listed first.
    let modules = modules_fingerprint(root).into_iter().rev();
    statements.extend(modules.map(|module| Statement::Load(with_sysfs(module, root))));
    statements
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
