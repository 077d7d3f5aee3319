//! Where a kernel and its modules are loaded, as far as it is known.

use crate::identity::KernelIdentity;
use crate::running::read_root;
use crate::statement::{KernelMapping, LoadedModule, Slide, Statement};
use crate::text::{parse_log_line, parse_seconds, parse_text};
use foldhash::HashMap;
use std::collections::HashSet;
use std::path::Path;
use symidx_model::{BuildId, ListedModule, Miss, same_module_name};
use symidx_store::Store;

/// What is known of one boot of a kernel. Times are nanoseconds on the trace's clock.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Layout {
    /// The kernel's `uname -r`.
    pub release: Option<String>,
    /// The kernel's build ID.
    pub build_id: Option<BuildId>,
    /// The kernel's `uname -v`, or as much of it as a log gave. Snapshots leave it out.
    pub version: Option<String>,
    /// How far KASLR moved the image. It is never assumed.
    pub slide: Option<Slide>,
    /// The layout is of a later boot, whose text is this far past that of the boot wanted.
    pub text_delta: Option<i64>,
    /// Modules, in the order they were loaded.
    pub modules: Vec<LoadedModule>,
    /// kallsyms' names, for what no index holds.
    pub(crate) names: Vec<ListedModule>,
    /// Why the slide is unknown, if the kernel was asked.
    pub unavailable: Option<Miss>,
    /// Other symbols' addresses that a user gave, which must agree with the slide.
    pub(crate) witnesses: Vec<(String, u64)>,
    /// Where perf's mapping of the image ends.
    pub(crate) image_end: Option<u64>,
}

impl Layout {
    /// Reads the kernel whose `proc` and `sys` are under `root`, which is `/` for the running one.
    ///
    /// What cannot be read is left unknown; [`unavailable`](Self::unavailable) says why.
    pub fn from_root(root: &Path) -> Self {
        let mut layout = Self::default();
        layout.apply_all(read_root(root));
        layout
    }

    /// The same, unless its slide cannot be read.
    pub fn running(root: &Path) -> Result<Self, Miss> {
        let mut layout = Self::from_root(root);
        layout.unavailable.take().map_or(Ok(layout), Err)
    }

    /// Adds what a recording's mapping of the image or of a module says.
    pub fn read_mapping(&mut self, mapping: KernelMapping<'_>) {
        mapping.into_statements().into_iter().for_each(|statement| self.apply(statement));
    }

    /// Adds what `text` says: a symbol list, `/proc/modules`, `last_boot_info`, VMCOREINFO,
    /// a log or trace, or lines of `SYMBOL=ADDRESS` and `[MODULE]=ADDRESS`.
    pub fn read_text(&mut self, text: &str) -> Result<(), Miss> {
        self.apply_all(parse_text(text)?);
        Ok(())
    }

    /// Adds what one line of a log or trace says, and returns whether it said anything.
    ///
    /// That is a panic's slide, a module's load or unload, or perf's mapping of the image or of a module.
    pub fn read_log_line(&mut self, line: &str) -> bool {
        let statements = parse_log_line(line);
        let has_said = !statements.is_empty();
        statements.into_iter().for_each(|statement| self.apply(statement));
        has_said
    }

    /// A time on a layout's clock, from seconds as traces print them.
    pub fn parse_time(seconds: &str) -> Option<u64> {
        parse_seconds(seconds)
    }

    fn apply_all(&mut self, statements: impl IntoIterator<Item = Statement>) {
        let mut loads = Loads::new(std::mem::take(&mut self.modules));
        let mut is_other_boot = false;
        for statement in statements {
            match statement {
                Statement::OtherBoot => {
                    is_other_boot = true;
                    loads = Loads::default();
                    self.apply(statement);
                }
                Statement::Load(module) => loads.load(module),
                Statement::Unload { name, time } => loads.unload(&name, time),
                other => self.apply(other),
            }
        }
        self.modules = loads.into_modules();
        if !self.slide_names() && is_other_boot {
            self.names.clear();
        }
    }

    /// Moves the image's names to where a later source has put the image. Returns whether they are known to be there.
    fn slide_names(&mut self) -> bool {
        let Some(Slide::Symbol(name, address)) = &self.slide else { return false };
        let Some(image) = self.names.iter_mut().find(|listed| listed.name.is_empty()) else { return false };
        let mut starts =
            image.symbols.iter().filter(|symbol| *symbol.name == **name).map(|symbol| symbol.start);
        let Some(listed) = starts.next() else { return false };
        if listed != *address && !starts.any(|start| start == *address) {
            // A per-CPU symbol does not slide.
            let sliding = image.symbols.iter_mut().filter(|symbol| symbol.start >= listed / 2);
            sliding
                .for_each(|symbol| symbol.start = symbol.start.wrapping_sub(listed).wrapping_add(*address));
            image.symbols.sort_by_key(|symbol| symbol.start);
            self.names.retain(|listed| listed.name.is_empty());
        }
        true
    }

    fn set_slide(&mut self, slide: Slide) {
        let is_anonymous = !self.has_names() && self.identity().is_empty();
        match (self.slide.replace(slide.clone()), slide) {
            (Some(Slide::Symbol(old, address)), Slide::Symbol(new, _)) if is_anonymous => {
                self.witnesses.push((old, address));
                self.witnesses.retain(|(name, _)| *name != new);
            }
            _ => self.witnesses.clear(),
        }
    }

    fn apply(&mut self, statement: Statement) {
        match statement {
            Statement::Identity(identity) => self.identify(identity),
            Statement::Slide(slide) => self.set_slide(slide),
            Statement::ImageEnd(end) => self.image_end = Some(end),
            Statement::OtherBoot => {
                self.slide = None;
                self.names.retain(|listed| listed.name.is_empty());
            }
            Statement::TextDelta(delta) => self.text_delta = Some(delta),
            Statement::Load(module) => self.load(module),
            Statement::Unload { name, time } => self.unload(&name, time),
            Statement::Names(names) => self.merge(Self { names, ..Self::default() }),
            Statement::Unavailable(miss) => self.unavailable = Some(miss),
        }
    }

    /// Which kernel it says that it is of.
    pub fn identity(&self) -> KernelIdentity {
        KernelIdentity {
            release: self.release.clone(),
            build_id: self.build_id.clone(),
            version: self.version.clone(),
        }
    }

    /// Adds what `identity` says of which kernel it is of.
    pub fn identify(&mut self, identity: KernelIdentity) {
        let mut merged = self.identity();
        merged.merge(identity);
        KernelIdentity { release: self.release, build_id: self.build_id, version: self.version } = merged;
    }

    /// Whether it has names from kallsyms, which answer where no index does.
    pub fn has_names(&self) -> bool {
        !self.names.is_empty()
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

    /// With no slide known, a trace that gives its modules as offsets from `_stext` gives all its addresses so.
    pub(super) fn effective_slide(&self) -> Option<&Slide> {
        self.slide
            .as_ref()
            .or_else(|| self.modules.iter().any(|module| module.is_relative).then_some(&Slide::Relative))
    }

    /// Records a load. An earlier stay of the same module ends then.
    pub fn load(&mut self, module: LoadedModule) {
        match module.loaded_at {
            Some(time) => self.unload(&module.name, time),
            None => self
                .modules
                .retain(|old| old.loaded_at.is_some() || !same_module_name(&old.name, &module.name)),
        }
        self.modules.push(module);
    }

    /// Records an unload.
    pub fn unload(&mut self, name: &str, time: u64) {
        let loads = self.modules.iter_mut().filter(|module| same_module_name(&module.name, name));
        loads.for_each(|module| _ = module.unload(time));
    }

    /// Adds what `later` knows. Where they disagree, `later` wins.
    pub fn merge(&mut self, later: Self) {
        self.release = later.release.or(self.release.take());
        self.build_id = later.build_id.or(self.build_id.take());
        self.version = later.version.or(self.version.take());
        if later.slide.is_some() {
            self.slide = later.slide;
            self.witnesses = later.witnesses;
        }
        self.text_delta = later.text_delta.or(self.text_delta);
        self.unavailable = later.unavailable.or(self.unavailable.take());
        self.names.retain(|old| later.names.iter().all(|new| new.name != old.name));
        self.names.extend(later.names);
        self.apply_all(later.modules.into_iter().map(Statement::Load));
    }

    /// Whether it comes from a source that lists every module, and not only those that a user or an event named.
    pub(crate) fn lists_modules(&self) -> bool {
        let has_kallsyms = self.has_names() && self.slide != Some(Slide::Relative);
        has_kallsyms || self.modules.iter().any(|module| module.size.is_some() || !module.sections.is_empty())
    }

    /// Drops all that it places beside the image: modules, BPF programs and trampolines.
    pub fn drop_modules(&mut self) {
        self.modules.clear();
        self.names.retain(|listed| listed.name.is_empty());
    }

    /// The same layout in offsets from `_stext`. `None` unless `_stext`'s address is known.
    ///
    /// Modules, BPF programs and trampolines do not move with the image, so their offsets still give most
    /// of the slide away. After [`drop_modules`](Self::drop_modules), the result reveals nothing of it.
    pub fn into_relative(mut self) -> Option<Self> {
        let stext = match self.slide.replace(Slide::Relative)? {
            Slide::Symbol(name, address) if name == "_stext" => address,
            Slide::Relative => return Some(self),
            _ => return None,
        };
        for module in self.modules.iter_mut().filter(|module| !module.is_relative) {
            let addresses =
                module.base.iter_mut().chain(&mut module.init_base).chain(module.sections.values_mut());
            addresses.for_each(|address| *address = address.wrapping_sub(stext));
        }
        for module in &mut self.names {
            // A per-CPU symbol does not slide, so its offset from `_stext` would give the slide away.
            let is_image = module.name.is_empty();
            module.symbols.retain(|symbol| !is_image || symbol.start >= stext / 2);
            module.symbols.iter_mut().for_each(|symbol| symbol.start = symbol.start.wrapping_sub(stext));
            module.symbols.sort_by_key(|symbol| symbol.start);
        }
        Some(self)
    }
}

/// A layout's modules while they are being changed.
#[derive(Default)]
pub struct Loads {
    /// `None` for one that has been replaced.
    modules: Vec<Option<LoadedModule>>,
    by_name: HashMap<String, Known>,
}

/// Positions of the loads of one module.
#[derive(Default)]
struct Known {
    open: Vec<usize>,
    untimed: Vec<usize>,
}

impl Loads {
    pub fn new(modules: Vec<LoadedModule>) -> Self {
        let mut loads = Self::default();
        modules.into_iter().for_each(|module| loads.push(module));
        loads
    }

    /// As [`Layout::load`](super::Layout::load).
    pub fn load(&mut self, module: LoadedModule) {
        match module.loaded_at {
            Some(time) => self.unload(&module.name, time),
            None => {
                let known = self.by_name.get_mut(&module.name.replace('-', "_"));
                known
                    .into_iter()
                    .flat_map(|it| it.untimed.drain(..))
                    .for_each(|old| self.modules[old] = None);
            }
        }
        self.push(module);
    }

    /// As [`Layout::unload`](super::Layout::unload).
    pub fn unload(&mut self, name: &str, time: u64) {
        let Some(known) = self.by_name.get_mut(&name.replace('-', "_")) else { return };
        known
            .open
            .retain(|&position| self.modules[position].as_mut().is_some_and(|module| !module.unload(time)));
    }

    fn push(&mut self, module: LoadedModule) {
        let known = self.by_name.entry(module.name.replace('-', "_")).or_default();
        known.open.extend(module.unloaded_at.is_none().then_some(self.modules.len()));
        known.untimed.extend(module.loaded_at.is_none().then_some(self.modules.len()));
        self.modules.push(Some(module));
    }

    pub fn into_modules(self) -> Vec<LoadedModule> {
        self.modules.into_iter().flatten().collect()
    }
}
