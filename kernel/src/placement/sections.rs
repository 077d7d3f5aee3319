//! Where each section of a module is: from sysfs, from kallsyms, or from its bases alone.

use crate::statement::LoadedModule;
use std::collections::HashSet;
use symidx_model::{NamedRange, PAGE_SIZE, is_code};
use symidx_reader::{Object, Section};

/// The sections that a loader fills with stubs, whose number depends on the module's relocations and on the
/// kernel's configuration. It makes them code, whatever their flags in the file.
///
/// See `module_frob_arch_sections` in `arch/{arm,arm64}/kernel/module-plts.c`,
/// `arch/{riscv,loongarch}/kernel/module-sections.c` and `arch/powerpc/kernel/module_{32,64}.c`.
const STUB_SECTIONS: [&str; 6] = [
    ".plt",
    ".init.plt",
    ".stubs",
    ".ftrace_trampoline",
    ".text.ftrace_trampoline",
    ".init.text.ftrace_trampoline",
];

/// A section, and where it is loaded.
pub struct PlacedSection<'a> {
    pub section: Section<'a>,
    pub address: u64,
    /// Whether the kernel frees it once the module has started.
    pub is_init: bool,
}

/// A module's sections, as far as their addresses are known.
pub struct Placement<'a> {
    pub sections: Vec<PlacedSection<'a>>,
    /// Whether some of the code that stays in memory could not be placed.
    pub lacks_code: bool,
}

/// Places `module`. `listed` is what kallsyms has for it, and `can_unload` is `CONFIG_MODULE_UNLOAD`, if that is known.
pub fn place_sections<'a>(
    object: Object<'a>,
    module: &LoadedModule,
    listed: &[NamedRange],
    can_unload: Option<bool>,
) -> Placement<'a> {
    let loader = Loader::new(object, can_unload);
    let placed = if module.sections.is_empty() {
        let mut placed = loader.by_bases(module);
        let by_base: HashSet<u64> = placed.iter().map(|placed| placed.section.address).collect();
        let by_name = loader.by_names(listed).unwrap_or_default();
        placed.extend(by_name.into_iter().filter(|placed| !by_base.contains(&placed.section.address)));
        placed
    } else {
        loader.by_sysfs(module)
    };
    let known: HashSet<u64> = placed.iter().map(|placed| placed.section.address).collect();
    let lacks_code = module.sections.is_empty()
        && loader.sections.iter().any(|(name, section)| {
            let is_lasting_code = section.executable && section.size > 0 && !loader.is_init(name);
            is_lasting_code && !STUB_SECTIONS.contains(&&**name) && !known.contains(&section.address)
        });
    Placement { sections: placed, lacks_code }
}

/// Whether what kallsyms lists for a module could be of this build of it.
pub fn may_be_listed(object: Object<'_>, listed: &[NamedRange]) -> bool {
    Loader::new(object, None).by_names(listed).is_some()
}

/// A module's file, as the kernel's loader sees it.
struct Loader<'a> {
    object: Object<'a>,
    /// In the file's order, with their names.
    sections: Vec<(String, Section<'a>)>,
    can_unload: Option<bool>,
}

impl<'a> Loader<'a> {
    fn new(object: Object<'a>, can_unload: Option<bool>) -> Self {
        let sections =
            object.sections().flatten().map(|section| (section.name.to_string(), section)).collect();
        Self { object, sections, can_unload }
    }

    /// As `module_init_layout_section` in `kernel/module/main.c`. ppc64 has its own `module_init_section`,
    /// which keeps init sections with the rest.
    fn is_init(&self, name: &str) -> bool {
        (name.starts_with(".init") && self.object.machine() != EM_PPC64)
            || (name.starts_with(".exit") && self.can_unload == Some(false))
    }

    fn place(&self, (name, section): &(String, Section<'a>), address: u64) -> PlacedSection<'a> {
        PlacedSection { section: *section, address, is_init: self.is_init(name) }
    }

    fn by_sysfs(&self, module: &LoadedModule) -> Vec<PlacedSection<'a>> {
        let mut seen = HashSet::new();
        // Of sections that share a name, sysfs shows only the first.
        let firsts = self.sections.iter().filter(|(name, _)| seen.insert(name));
        let known = firsts.filter_map(|named| {
            // Older ppc64 kernels keep their init sections by renaming them.
            let renamed = || module.sections.get(&named.0.replacen(".init", "_init", 1));
            Some(self.place(named, *module.sections.get(&named.0).or_else(renamed)?))
        });
        known.collect()
    }

    /// Each section that has a listed symbol. `None` if the list is of another build of the module.
    fn by_names(&self, listed: &[NamedRange]) -> Option<Vec<PlacedSection<'a>>> {
        let mut addresses = vec![None; self.sections.len()];
        for symbol in listed {
            let mut found = self.object.symbols_named(symbol.name.as_bytes()).flatten();
            let link = match (found.next(), found.next()) {
                (Some(only), None) => only.start,
                (None, _) if is_code(symbol.kind) => return None,
                _ => continue,
            };
            let Some(position) = self.sections.iter().position(|(_, section)| section.contains(link)) else {
                continue;
            };
            let address = symbol.start.wrapping_sub(link - self.sections[position].1.address);
            if *addresses[position].get_or_insert(address) != address {
                return None;
            }
        }
        let known = self.sections.iter().zip(addresses);
        Some(known.filter_map(|(named, address)| Some(self.place(named, address?))).collect())
    }

    /// Code only: since Linux 6.4 data is allocated apart from it, so a base says nothing of data.
    fn by_bases(&self, module: &LoadedModule) -> Vec<PlacedSection<'a>> {
        let mut placed = Vec::new();
        // PA-RISC puts stubs before each section (`arch_mod_section_prepend`).
        if self.object.machine() == EM_PARISC {
            return placed;
        }
        if let Some(base) = module.base {
            // s390 starts with a GOT and a PLT that are in no section, and whose size depends even on the
            // boot's Spectre mitigations (`module_frob_arch_sections` in `arch/s390/kernel/module.c`).
            if self.object.machine() != EM_S390 {
                placed = self.pack(self.code(false), base, 0);
            }
            // A module's memory starts on a page. Any other base is the address of `.text`, which is
            // what perf records on s390.
            let within_page = base % PAGE_SIZE;
            if placed.is_empty() && within_page != 0 && !module.is_relative {
                let from_text = self.code(false).skip_while(|(name, _)| name != ".text");
                placed = self.pack(from_text, base - within_page, within_page);
            }
        }
        placed.extend(module.init_base.into_iter().flat_map(|base| self.pack(self.code(true), base, 0)));
        placed
    }

    /// The sections that go into the module's init code, or into its lasting code.
    fn code(&self, is_init: bool) -> impl Iterator<Item = &(String, Section<'a>)> {
        self.sections.iter().filter(move |(name, section)| {
            let may_be_either = self.can_unload.is_none() && name.starts_with(".exit");
            (section.executable || STUB_SECTIONS.contains(&&**name))
                && (self.is_init(name) == is_init || may_be_either)
        })
    }

    /// Packs sections in order, as `__layout_sections` in `kernel/module/main.c` does.
    /// It stops at the first stubs, since what follows them could be anywhere, and at exit code that may not be there.
    fn pack<'s>(
        &'s self,
        sections: impl Iterator<Item = &'s (String, Section<'a>)>,
        base: u64,
        mut offset: u64,
    ) -> Vec<PlacedSection<'a>> {
        let mut placed = Vec::new();
        let is_certain = |(name, _): &&(String, Section<'a>)| {
            !STUB_SECTIONS.contains(&&**name) && (self.can_unload.is_some() || !name.starts_with(".exit"))
        };
        for named @ (_, section) in sections.take_while(is_certain) {
            let Some(start) = offset.checked_next_multiple_of(section.alignment) else { break };
            placed.push(self.place(named, base.wrapping_add(start)));
            offset = start.saturating_add(section.size);
        }
        placed
    }
}

const EM_386: u16 = 3;
const EM_MIPS: u16 = 8;
pub const EM_PARISC: u16 = 15;
const EM_PPC: u16 = 20;
pub const EM_PPC64: u16 = 21;
pub const EM_S390: u16 = 22;
const EM_ARM: u16 = 40;
pub const EM_X86_64: u16 = 62;
const EM_RISCV: u16 = 243;
const EM_LOONGARCH: u16 = 258;

/// Whether the kernel's addresses wrap around at 2^32.
pub fn is_32_bit(image: Object<'_>) -> bool {
    match image.machine() {
        EM_386 | EM_ARM | EM_PPC => true,
        // These have one number for both widths. s390x is not among them: it is linked low, and runs high.
        EM_MIPS | EM_RISCV | EM_LOONGARCH => {
            image.sections().flatten().all(|section| section.address >> 32 == 0)
        }
        _ => false,
    }
}

/// Whether the kernel has modules, but was built without `CONFIG_MODULE_UNLOAD`.
pub fn lacks_module_unload(image: Object<'_>) -> bool {
    let has_any = |names: [&str; 2]| {
        names.iter().any(|name| image.symbols_named(name.as_bytes()).flatten().next().is_some())
    };
    // `kernel/module/main.c` defines the first two always, and the others only with that option.
    has_any(["load_module", "__symbol_get"]) && !has_any(["module_refcount", "__symbol_put"])
}
