//! Where a kernel and its modules are loaded, as far as it is known.

use super::ListedModule;
use crate::module::same_module_name;
use crate::{BuildId, Miss};
use std::collections::BTreeMap;

/// What is known of one boot of a kernel. Times are nanoseconds on the trace's clock.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Layout {
    /// The kernel's `uname -r`.
    pub release: Option<String>,
    /// The kernel's build ID.
    pub build_id: Option<BuildId>,
    /// How far KASLR moved the image. It is never assumed.
    pub slide: Option<Slide>,
    /// The layout is of a later boot, whose text is this far past that of the boot wanted.
    pub text_delta: Option<i64>,
    /// Modules, in the order they were loaded.
    pub modules: Vec<LoadedModule>,
    /// kallsyms' names, for what no index holds.
    ///
    /// Not covered by the compatibility promise.
    #[doc(hidden)]
    pub names: Vec<ListedModule>,
    /// Why the slide is unknown, if the kernel was asked.
    pub unavailable: Option<Miss>,
}

/// A way of knowing the slide.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Slide {
    /// Run-time less link-time addresses, as in `Kernel Offset:`.
    Offset(u64),
    /// A symbol's run-time address.
    Symbol(String, u64),
    /// Every address, in the layout and in queries, is an offset from `_stext`, modulo 2^64.
    Relative,
}

/// One stay of a module in memory.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LoadedModule {
    /// Its name.
    pub name: String,
    /// Its build ID.
    pub build_id: Option<BuildId>,
    /// Where its code starts.
    pub base: Option<u64>,
    /// The size of its code, or of all its memory.
    pub size: Option<u64>,
    /// Where its init code starts.
    pub init_base: Option<u64>,
    /// Each section's address. Where known, these are used instead of the bases.
    pub sections: BTreeMap<String, u64>,
    /// Whether its addresses are offsets from `_stext`, whatever the layout's are.
    pub is_relative: bool,
    /// Whether it was built outside the kernel's tree.
    pub is_out_of_tree: bool,
    /// When it was loaded; `None` for before the trace.
    pub loaded_at: Option<u64>,
    /// When it was unloaded.
    pub unloaded_at: Option<u64>,
}

impl LoadedModule {
    /// A module known by where its code starts.
    pub fn at_base(name: &str, base: u64) -> Self {
        Self { name: name.replace('-', "_"), base: Some(base), ..Self::default() }
    }
}

impl Layout {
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
        for module in stays.filter(|module| module.loaded_at.is_none_or(|loaded| loaded <= time)) {
            module.unloaded_at.get_or_insert(time);
        }
    }

    /// Adds what `later` knows. Where they disagree, `later` wins.
    pub fn merge(&mut self, later: Self) {
        self.release = later.release.or(self.release.take());
        self.build_id = later.build_id.or(self.build_id.take());
        self.slide = later.slide.or(self.slide.take());
        self.text_delta = later.text_delta.or(self.text_delta);
        self.unavailable = later.unavailable.or(self.unavailable.take());
        self.names.retain(|old| later.names.iter().all(|new| new.name != old.name));
        self.names.extend(later.names);
        later.modules.into_iter().for_each(|module| self.load(module));
    }

    /// The same layout in offsets from `_stext`, which do not reveal the slide.
    /// `None` unless `_stext`'s address is known.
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
            module.symbols.retain(|symbol| symbol.start >= stext / 2);
            module.symbols.iter_mut().for_each(|symbol| symbol.start = symbol.start.wrapping_sub(stext));
            module.symbols.sort_by_key(|symbol| symbol.start);
        }
        Some(self)
    }
}
