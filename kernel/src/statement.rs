//! The pieces of a layout, which every reader of one produces.

use crate::identity::KernelIdentity;
use std::collections::BTreeMap;
use symidx_model::{
    BuildId, KERNEL_IMAGE, ListedModule, Miss, SymbolList, addresses_hidden, kernel_module_name,
};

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
    /// Where its code starts, as in `/proc/modules`.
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
    /// Whether its kernel was seen to lack `CONFIG_MODULE_UNLOAD`.
    pub(crate) is_unload_unsupported: bool,
    /// When it was loaded; `None` for before the trace.
    pub loaded_at: Option<u64>,
    /// When it was unloaded.
    pub unloaded_at: Option<u64>,
}

impl LoadedModule {
    /// Ends its stay at `time`, unless it began later or has ended. Returns whether it is over.
    pub(super) fn unload(&mut self, time: u64) -> bool {
        if self.loaded_at.is_none_or(|loaded| loaded <= time) {
            self.unloaded_at.get_or_insert(time);
        }
        self.unloaded_at.is_some()
    }

    /// A module known by where its code starts.
    pub fn at_base(name: &str, base: u64) -> Self {
        Self { name: name.replace('-', "_"), base: Some(base), ..Self::default() }
    }
}

/// One thing that a source says of a boot.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Statement {
    Identity(KernelIdentity),
    Slide(Slide),
    TextDelta(i64),
    /// Where the image's mapping ends.
    ImageEnd(u64),
    /// What follows is of another boot than what came before.
    OtherBoot,
    Load(LoadedModule),
    Unload {
        name: String,
        time: u64,
    },
    Names(Vec<ListedModule>),
    /// Why the source could not give the slide.
    Unavailable(Miss),
}

/// The slide, if the list has a symbol to tell it by, and the names.
pub fn list_statements(list: SymbolList) -> Vec<Statement> {
    let mut marks = ["_stext", "_text"].into_iter();
    let slide = marks.find_map(|name| Some(Slide::Symbol(name.into(), list.address_of(name)?)));
    slide.map(Statement::Slide).into_iter().chain([Statement::Names(list.modules)]).collect()
}

/// A mapping in the kernel as perf records it, whether it comes in perf.data, in `perf script`'s text or through pprof.
#[derive(Clone, Debug)]
pub struct KernelMapping<'a> {
    /// `[kernel.kallsyms]SYMBOL`, a module's file, or `[MODULE]`.
    pub name: &'a str,
    /// Its first address.
    pub start: u64,
    /// Its size in bytes.
    pub size: Option<u64>,
    /// For the image, perf puts the address of that symbol here.
    pub offset: u64,
    /// Its build ID.
    pub build_id: Option<BuildId>,
    /// When it was loaded; `None` for before the recording.
    pub time: Option<u64>,
}

impl KernelMapping<'_> {
    /// No kernel's image is larger.
    pub const MAX_IMAGE_SIZE: u64 = 1 << 30;

    pub(crate) fn into_statements(self) -> Vec<Statement> {
        let Self { name, start, size, offset, build_id, time } = self;
        let Some(symbol) = name.strip_prefix(KERNEL_IMAGE) else {
            let module = kernel_module_name(name)
                .filter(|_| start != 0)
                .map(|name| LoadedModule::at_base(name, start));
            return Vec::from_iter(
                module.map(|it| Statement::Load(LoadedModule { build_id, size, loaded_at: time, ..it })),
            );
        };
        let has_address = offset != 0 && (start == 0 || offset.abs_diff(start) <= Self::MAX_IMAGE_SIZE);
        let slide = match if has_address { offset } else { start } {
            _ if symbol.is_empty() => None,
            0 => Some(Statement::Unavailable(addresses_hidden())),
            address => Some(Statement::Slide(Slide::Symbol(symbol.into(), address))),
        };
        let identity = build_id.map(|id| KernelIdentity { build_id: Some(id), ..KernelIdentity::default() });
        let end =
            size.filter(|_| start != 0).and_then(|size| start.checked_add(size)).map(Statement::ImageEnd);
        identity.map(Statement::Identity).into_iter().chain(slide).chain(end).collect()
    }
}
