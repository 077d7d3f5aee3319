//! Where a kernel and its modules are loaded, as far as it is known.

mod bpf;
#[cfg(feature = "snapshot")]
mod json_log;
mod kallsyms;
mod log_line;
mod parts;
mod root;
#[cfg(feature = "snapshot")]
mod snapshot;
#[cfg(feature = "snapshot")]
mod snapshot_lines;
mod stays;
mod text;
mod vmcoreinfo;

#[cfg(feature = "build")]
pub(crate) use kallsyms::SymbolList;
pub(crate) use parts::PAGE_SIZE;
pub use parts::{LoadedModule, Slide};
pub(crate) use root::modules_fingerprint;
#[cfg(feature = "snapshot")]
pub use snapshot::SnapshotError;

use crate::kernel::identity::KernelIdentity;
use crate::model::{BuildId, Miss, same_module_name};
use crate::store::Store;
use parts::{ListedModule, Statement};
#[cfg(feature = "snapshot")]
use snapshot::Snapshot;
use stays::Stays;
use std::collections::HashSet;
use std::path::Path;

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
}

impl Layout {
    /// Reads the kernel whose `proc` and `sys` are under `root`, which is `/` for the running one.
    ///
    /// What cannot be read is left unknown; [`unavailable`](Self::unavailable) says why.
    pub fn from_root(root: &Path) -> Self {
        let mut layout = Self::default();
        layout.apply_all(root::read_root(root));
        layout
    }

    /// Adds what `text` says: a symbol list, `/proc/modules`, `last_boot_info`, VMCOREINFO,
    /// a log or trace, or lines of `SYMBOL=ADDRESS` and `[MODULE]=ADDRESS`.
    pub fn read_text(&mut self, text: &str) -> Result<(), Miss> {
        self.apply_all(text::parse_text(text)?);
        Ok(())
    }

    /// Adds what one line of a log or trace says, and returns whether it said anything.
    ///
    /// That is a panic's slide, a module's load or unload, or perf's mapping of the image or of a module.
    pub fn read_log_line(&mut self, line: &str) -> bool {
        let statements = log_line::parse_log_line(line);
        let has_said = !statements.is_empty();
        statements.into_iter().for_each(|statement| self.apply(statement));
        has_said
    }

    /// A time on a layout's clock, from seconds as traces print them.
    pub fn parse_time(seconds: &str) -> Option<u64> {
        log_line::parse_seconds(seconds)
    }

    fn apply_all(&mut self, statements: impl IntoIterator<Item = Statement>) {
        let mut stays = Stays::new(std::mem::take(&mut self.modules));
        for statement in statements {
            match statement {
                Statement::Load(module) => stays.load(module),
                Statement::Unload { name, time } => stays.unload(&name, time),
                other => self.apply(other),
            }
        }
        self.modules = stays.into_modules();
    }

    fn apply(&mut self, statement: Statement) {
        match statement {
            Statement::Identity(identity) => self.identify(identity),
            Statement::Slide(slide) => self.slide = Some(slide),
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
        let stays = self.modules.iter_mut().filter(|module| same_module_name(&module.name, name));
        stays.for_each(|module| _ = module.unload(time));
    }

    /// Adds what `later` knows. Where they disagree, `later` wins.
    pub fn merge(&mut self, later: Self) {
        self.release = later.release.or(self.release.take());
        self.build_id = later.build_id.or(self.build_id.take());
        self.version = later.version.or(self.version.take());
        self.slide = later.slide.or(self.slide.take());
        self.text_delta = later.text_delta.or(self.text_delta);
        self.unavailable = later.unavailable.or(self.unavailable.take());
        self.names.retain(|old| later.names.iter().all(|new| new.name != old.name));
        self.names.extend(later.names);
        self.apply_all(later.modules.into_iter().map(Statement::Load));
    }

    /// Whether it places anything beside the image: a module, a BPF program or a trampoline.
    pub fn has_modules(&self) -> bool {
        !self.modules.is_empty() || self.names.iter().any(|listed| !listed.name.is_empty())
    }

    /// Drops all that [`has_modules`](Self::has_modules) counts.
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

#[cfg(feature = "snapshot")]
impl Layout {
    /// Adds what `--layout` takes: a snapshot, a file for [`read_text`](Self::read_text), a log in
    /// JSON, a folder with a saved `proc` and `sys`, or such text itself, as in `SYMBOL=ADDRESS`.
    pub fn read_source(&mut self, source: &Path) -> Result<(), Miss> {
        use crate::model::Reason;
        use std::io::Read;

        /// The kallsyms of a kernel with every module loaded has under 30 MB.
        const MAX_SIZE: u64 = 256 << 20;

        if source.is_dir() {
            let saved = Self::from_root(source);
            if let Some(miss) = saved.unavailable {
                return Err(miss);
            }
            self.merge(saved);
            return Ok(());
        }
        let is_inline = |text: &&str| {
            !source.exists()
                && (text.contains('=')
                    || text.contains("Kernel Offset:")
                    || text.contains("Kernel relocated by"))
        };
        if let Some(text) = source.to_str().filter(is_inline) {
            return self.read_text(text);
        }
        let mut bytes = Vec::new();
        let unreadable = |error| Reason::MissingComponent.because(error);
        let mut file = std::fs::File::open(source).map_err(unreadable)?.take(MAX_SIZE + 1);
        (&mut file).take(16).read_to_end(&mut bytes).map_err(unreadable)?;
        text::refuse_binary(&bytes)?;
        file.read_to_end(&mut bytes).map_err(unreadable)?;
        if bytes.len() as u64 > MAX_SIZE {
            return Err(Reason::MissingComponent.because("too large: a layout has at most 256 MiB"));
        }
        if !Snapshot::is_binary(&bytes) {
            let text = crate::text::decode_text(&bytes);
            if !text.trim_start().starts_with('{') {
                return self.read_text(&text).map_err(|miss| match Snapshot::is_within(&text) {
                    true => miss.reason.because("malformed snapshot: other text comes before its `{`"),
                    false => miss,
                });
            }
            let malformed =
                |error| Reason::MissingComponent.because(format_args!("malformed JSON log: {error}"));
            if let Some(log) = json_log::messages(&text).map_err(malformed)? {
                return self.read_text(&log);
            }
        }
        self.merge(Self::from_snapshot(&bytes).map_err(|error| Reason::MissingComponent.because(error))?);
        Ok(())
    }

    /// Reads a snapshot in either form.
    ///
    /// ```
    /// use symidx_symbolizer::kernel::Layout;
    ///
    /// let mut layout = Layout::default();
    /// layout.read_text("_stext=0xffffffff9f000000\n[xfs]=0xffffffffc0400000")?;
    /// assert_eq!(Layout::from_snapshot(&layout.to_binary()?)?, layout);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn from_snapshot(bytes: &[u8]) -> Result<Self, SnapshotError> {
        let Snapshot { release, build_id, slide, modules, names } = Snapshot::parse(bytes)?;
        Ok(Self { release, build_id, slide, modules, names, ..Self::default() })
    }

    /// The layout as JSON. Its slide must be `_stext`'s address, or relative.
    pub fn to_json(&self) -> Result<Vec<u8>, SnapshotError> {
        self.to_snapshot()?.to_json()
    }

    /// As [`to_json`](Self::to_json), in the compact form.
    pub fn to_binary(&self) -> Result<Vec<u8>, SnapshotError> {
        self.to_snapshot()?.to_binary()
    }

    fn to_snapshot(&self) -> Result<Snapshot, SnapshotError> {
        let is_placed = match &self.slide {
            Some(Slide::Symbol(name, _)) => name == "_stext" && self.text_delta.is_none(),
            slide => *slide == Some(Slide::Relative),
        };
        if !is_placed {
            let why = self.unavailable.as_ref().map(ToString::to_string);
            return Err(SnapshotError(why.unwrap_or("a snapshot needs the address of _stext".into())));
        }
        let Self { release, build_id, slide, modules, names, .. } = self.clone();
        Ok(Snapshot { release, build_id, slide, modules, names })
    }
}
