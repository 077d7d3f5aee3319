//! A kernel, ready for the questions that its logs raise.

use super::modules::Searches;
use crate::decode::warnings::Warnings;
use foldhash::{HashMap, HashMapExt};
use std::cell::OnceCell;
use std::sync::Arc;
use symidx_kernel::{Kernel, KernelIdentity, Layout, ModuleSearch, Slide};
use symidx_symbolizer::{BuildId, Indexed, Indexer, Module, Reason, WarningKind};

pub struct PlacedKernel {
    pub kernel: Kernel,
    /// What stands before `init/main.c` in the kernel's paths.
    pub source_root: String,
    lowest_address: u64,
    /// Positions in the kernel's modules, by name.
    positions: HashMap<String, usize>,
    bundle: Option<Indexed>,
    pub module_builds: Searches,
    /// The one that its modules were built for.
    release: Option<String>,
    /// The same kernel with `_stext` at 0, for when the slide is unknown.
    relative: OnceCell<Kernel>,
    relative_layout: Layout,
    indexer: Indexer,
    updates: usize,
}

impl PlacedKernel {
    pub fn new(layout: &Layout, bundle: Option<Indexed>, indexer: &Indexer) -> Self {
        let kernel = open(layout, bundle.clone(), indexer);
        let mut positions = HashMap::new();
        for (position, module) in kernel.modules().iter().enumerate().skip(1) {
            let known = positions.entry(module.name().replace('-', "_")).or_insert(position);
            if kernel.modules()[*known].miss().is_some() {
                *known = position;
            }
        }
        let mut relative_layout = Layout::default();
        relative_layout.identify(layout.identity());
        relative_layout.slide = Some(Slide::Relative);
        relative_layout.modules =
            layout.modules.iter().filter(|module| module.is_relative).cloned().collect();
        Self {
            source_root: source_root(kernel.image()).unwrap_or_default(),
            lowest_address: linked_stext(kernel.image()).unwrap_or(u64::MAX).min(1 << 31),
            positions,
            module_builds: Searches::default(),
            release: kernel
                .image()
                .indexed()
                .and_then(|image| KernelIdentity::of_bundle(image).release)
                .or_else(|| Some(layout.identity().whole_release()?.into())),
            bundle: bundle.or_else(|| kernel.image().indexed().cloned()),
            kernel,
            relative: OnceCell::new(),
            relative_layout,
            indexer: indexer.clone(),
            updates: 0,
        }
    }

    /// Follows a load or an unload. Returns false if it is time to place the whole kernel again.
    pub fn update_module(&mut self, layout: &Layout, name: &str) -> bool {
        /// Each load of a module without an index leaves a little behind.
        const MAX_UPDATES: usize = 4096;
        self.updates += 1;
        self.kernel.update_module(layout, name, &self.indexer);
        self.updates < MAX_UPDATES && self.kernel.stext().is_some()
    }

    /// A kernel that has `_stext` at a known address, and that address.
    pub fn with_stext(&self) -> (&Kernel, u64) {
        match self.kernel.stext() {
            Some(stext) => (&self.kernel, stext),
            None => (
                self.relative.get_or_init(|| open(&self.relative_layout, self.bundle.clone(), &self.indexer)),
                0,
            ),
        }
    }

    /// No kernel address is lower. Only s390 and 32-bit kernels lie below 2 GiB.
    pub fn lowest_address(&self) -> u64 {
        self.lowest_address
    }

    pub fn slide(&self) -> Option<u64> {
        Some(self.kernel.stext()?.wrapping_sub(linked_stext(self.kernel.image())?))
    }

    pub fn module(&self, name: &str) -> Option<&Arc<Module>> {
        self.positions.get(&name.replace('-', "_")).map(|&position| &self.kernel.modules()[position])
    }

    /// The bundle's modules that have a symbol `name`, in one search rather than one for each module.
    pub fn modules_with(&self, name: &str) -> Vec<&Arc<Module>> {
        // No bundle has BPF programs, and the kernel prints them without a module.
        if let Some(programs) = name.starts_with("bpf_prog_").then(|| self.module("bpf")).flatten()
            && programs.symbols_named(name).is_ok_and(|found| !found.is_empty())
        {
            return vec![programs];
        }
        let Some(index) = self.bundle.as_ref().map(|bundle| bundle.outline_file().index()) else {
            return Vec::new();
        };
        let objects =
            index.symbols_named(name.as_bytes()).flatten().filter_map(|(position, _)| index.object(position));
        let mut modules: Vec<_> =
            objects.filter_map(|object| self.module(&object.name().ok()?.to_string())).collect();
        modules.dedup_by(|a, b| Arc::ptr_eq(a, b));
        modules
    }

    /// A search for the module `name` outside the bundle.
    pub fn search<'s>(&'s self, name: &'s str, build_id: Option<&'s BuildId>) -> ModuleSearch<'s> {
        let bundled = self.module(name).and_then(|module| module.indexed());
        ModuleSearch::new(&self.indexer, name, self.release.as_deref(), build_id).beside(bundled)
    }

    /// Returns whether there was one.
    pub fn warn_of_mismatch(&self, warnings: &Warnings) -> bool {
        let miss = self.kernel.image().miss().filter(|miss| miss.reason == Reason::BuildIdMismatch);
        miss.inspect(|miss| {
            warnings.say(
                WarningKind::Mismatch,
                format_args!("the index does not match the log, and is not used: {miss}"),
            )
        })
        .is_some()
    }
}

fn open(layout: &Layout, bundle: Option<Indexed>, indexer: &Indexer) -> Kernel {
    bundle.map_or_else(|| Kernel::find(layout, indexer), |bundle| Kernel::new(layout, bundle, indexer))
}

fn linked_stext(image: &Module) -> Option<u64> {
    Some(image.symbols_named("_stext").ok()?.first()?.start.0)
}

fn source_root(image: &Module) -> Option<String> {
    let indexed = image.indexed()?;
    let symbol = indexed.outline().symbols_named(b"start_kernel").next()?.ok()?;
    // In an older index, a function's first bytes may have no line.
    let middle = symbol.start.wrapping_add(symbol.size / 2);
    let file = indexed.object_at(middle).frames(middle).last()?.ok()?.file?.to_string();
    file.strip_suffix("init/main.c").map(str::to_owned)
}
