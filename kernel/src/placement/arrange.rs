//! Decides which index or names answer for each area of a kernel's memory.

use super::areas::{Area, Claim};
use super::sections::{EM_X86_64, is_32_bit, lacks_module_unload, may_be_listed, place_sections};
use crate::identity::KernelIdentity;
use crate::layout::Layout;
use crate::module_search::ModuleSearch;
use crate::select::{check_bundle, link_address};
use crate::statement::{LoadedModule, Slide};
use crate::text::X86_SLIDE_STEP;
use foldhash::{HashMap, HashMapExt};
use std::ops::Range;
use std::sync::Arc;
use symidx_model::{
    BuildId, Indexed, Miss, Module, NameSource, NameTable, NamedRange, PAGE_SIZE, Reason, same_module_name,
};
use symidx_store::Indexer;

/// What an image is taken to span when nothing says: the x86-64 limit without KASLR.
const MAX_IMAGE_SIZE: u64 = 512 << 20;
/// Sections further apart than this are not one stretch of memory. arm links its vectors far above the rest.
const MAX_SECTION_GAP: u64 = 64 << 20;

#[derive(Debug)]
pub struct Arrangement {
    /// The image first.
    pub modules: Vec<Arc<Module>>,
    pub stext: Option<u64>,
    /// Why the image has no address.
    pub unplaced: Option<Miss>,
    /// Why the image has no index.
    pub image_miss: Option<Miss>,
    pub is_32_bit: bool,
    bundled: HashMap<String, usize>,
    /// Why an address outside the image may yet be a module's.
    pub unplaced_modules: Option<Miss>,
    can_unload: Option<bool>,
}

impl Arrangement {
    pub fn new(layout: &Layout, bundle: Result<Indexed, Miss>, indexer: &Indexer) -> (Self, Vec<Area>) {
        let image = bundle.as_ref().ok().map(Indexed::outline).filter(|image| !image.is_relocatable());
        let mut arrangement = Self {
            modules: Vec::new(),
            stext: None,
            unplaced: None,
            image_miss: None,
            is_32_bit: image.is_some_and(is_32_bit),
            bundled: HashMap::new(),
            unplaced_modules: (!layout.lists_modules() || layout.text_delta.is_some()).then(|| {
                Reason::MissingComponent
                    .because("the layout does not list the modules: add a snapshot, or /proc/modules")
            }),
            can_unload: image.map(|image| !lacks_module_unload(image)),
        };
        let mut arranger = arrangement.arranger(layout, indexer);
        let (stext, unplaced) = arranger.add_image(bundle);
        // The modules of a later boot say nothing of the boot that `text_delta` leads to.
        if layout.text_delta.is_none() {
            layout.modules.iter().for_each(|module| arranger.add_module(module, stext));
            arranger.add_pseudo_modules();
        }
        let Arranger { mut areas, image_miss, .. } = arranger;
        arrangement.image_miss = image_miss;
        arrangement.stext = stext;
        arrangement.unplaced = unplaced;
        arrangement.wrap(layout, &mut areas);
        (arrangement, areas)
    }

    /// The areas of one more of `layout`'s modules.
    pub fn add(&mut self, layout: &Layout, module: &LoadedModule, indexer: &Indexer) -> Vec<Area> {
        let stext = self.stext;
        let mut arranger = self.arranger(layout, indexer);
        if layout.text_delta.is_none() {
            arranger.add_module(module, stext);
        }
        let mut areas = arranger.areas;
        self.wrap(layout, &mut areas);
        areas
    }

    fn arranger<'a>(&'a mut self, layout: &'a Layout, indexer: &'a Indexer) -> Arranger<'a> {
        let Self { modules, bundled, can_unload, .. } = self;
        Arranger {
            layout,
            indexer,
            modules,
            areas: Vec::new(),
            bundled,
            image_miss: None,
            can_unload: *can_unload,
        }
    }

    /// Slides and offsets are modulo 2^32 in a 32-bit kernel, so a sum may have carried.
    fn wrap(&mut self, layout: &Layout, areas: &mut [Area]) {
        if self.is_32_bit && layout.effective_slide() != Some(&Slide::Relative) {
            let wrap = |address: u64| u64::from(address as u32);
            self.stext = self.stext.map(wrap);
            for Area { range, .. } in areas {
                *range = wrap(range.start)..wrap(range.start).saturating_add(range.end - range.start);
            }
        }
    }
}

struct Arranger<'a> {
    layout: &'a Layout,
    indexer: &'a Indexer,
    modules: &'a mut Vec<Arc<Module>>,
    areas: Vec<Area>,
    /// The bundle's modules, by name.
    bundled: &'a mut HashMap<String, usize>,
    image_miss: Option<Miss>,
    /// Whether the image has `CONFIG_MODULE_UNLOAD`, as nearly all have.
    can_unload: Option<bool>,
}

impl<'a> Arranger<'a> {
    fn push(&mut self, module: Module) -> usize {
        self.modules.push(Arc::new(module));
        self.modules.len() - 1
    }

    /// Returns the address of `_stext`, or why the image has none.
    fn add_image(&mut self, bundle: Result<Indexed, Miss>) -> (Option<u64>, Option<Miss>) {
        let layout = self.layout;
        let image = bundle.clone().and_then(|bundle| check_bundle(layout, bundle));
        let slide = image.clone().and_then(|image| self.slide(&image));
        self.image_miss = image
            .as_ref()
            .err()
            .or(slide.as_ref().err().filter(|miss| miss.reason == Reason::BuildIdMismatch))
            .cloned();
        let mut stext = match layout.effective_slide() {
            Some(Slide::Symbol(name, address)) if name == "_stext" => Some(*address),
            Some(Slide::Relative) => Some(0),
            _ => None,
        };
        let mut unplaced = None;
        match (&image, self.image_miss.clone()) {
            (Ok(image), None) => {
                self.push(image.clone().into());
                match slide {
                    Ok(slide) => {
                        stext = link_address(image, "_stext").ok().map(|link| link.wrapping_add(slide));
                        self.place_image(image, slide);
                    }
                    Err(miss) => unplaced = Some(miss),
                }
            }
            (_, miss) => {
                let miss = miss.unwrap_or_else(|| Reason::MissingSymbols.because("no bundle"));
                let is_usable = miss.reason != Reason::BuildIdMismatch && layout.text_delta.is_none();
                if !(is_usable && self.add_names("", "vmlinux", layout.build_id.clone(), None)) {
                    self.push(Module::new(
                        "vmlinux",
                        layout.build_id.clone(),
                        NameSource::Missing(miss.clone()),
                    ));
                    self.areas.extend(
                        stext.map(|stext| Area {
                            claim: Claim::Rough,
                            ..Area::new(stext, MAX_IMAGE_SIZE, 0, 0)
                        }),
                    );
                    unplaced = stext.is_none().then(|| layout.unavailable.clone().unwrap_or(miss));
                }
            }
        }
        // A lone module's index counts as a bundle without an image.
        for module in
            bundle.iter().flat_map(Indexed::siblings).filter(|module| module.outline().is_relocatable())
        {
            let name = module.name();
            let module = match self.image_miss.clone().filter(|miss| miss.reason == Reason::BuildIdMismatch) {
                Some(miss)
                    if !layout
                        .modules
                        .iter()
                        .any(|loaded| loaded.build_id.is_some() && loaded.build_id == module.build_id()) =>
                {
                    Module::new(&name, None, NameSource::Missing(miss))
                }
                _ => module.into(),
            };
            let position = self.push(module);
            self.bundled.entry(name).or_insert(position);
        }
        (stext, unplaced)
    }

    fn slide(&self, image: &Indexed) -> Result<u64, Miss> {
        let layout = self.layout;
        let slide = match layout.effective_slide() {
            Some(Slide::Offset(offset)) => *offset,
            Some(Slide::Symbol(name, address)) => {
                let slide = address.wrapping_sub(link_address(image, name)?);
                if slide % PAGE_SIZE != 0 {
                    return Err(Reason::BuildIdMismatch.because(format_args!(
                        "{name} cannot be at {address:#x} in this kernel: KASLR moves whole pages"
                    )));
                }
                // `_stext` is linked at the same address in every build, and any other symbol says more.
                let is_x86_64 = image.outline().is_kernel() && image.outline().machine() == EM_X86_64;
                if is_x86_64 && slide % X86_SLIDE_STEP != 0 && !name.starts_with('_') {
                    return Err(Reason::BuildIdMismatch.because(format_args!(
                        "{name} cannot be at {address:#x} in this kernel: KASLR moves it by multiples of 2 MiB"
                    )));
                }
                let is_elsewhere = |(other, address): &&(String, u64)| {
                    link_address(image, other).is_ok_and(|link| link.wrapping_add(slide) != *address)
                };
                if let Some((other, _)) = layout.witnesses.iter().find(is_elsewhere) {
                    return Err(Reason::BuildIdMismatch
                        .because(format_args!("{other} and {name} are not so far apart in this kernel")));
                }
                slide
            }
            Some(Slide::Relative) => link_address(image, "_stext")?.wrapping_neg(),
            None => {
                let unknown = Reason::MissingComponent.because("the kernel's slide is unknown: add a snapshot, `Kernel Offset:` or SYMBOL=ADDRESS to the layout");
                return Err(layout.unavailable.clone().unwrap_or(unknown));
            }
        };
        Ok(slide.wrapping_sub(layout.text_delta.unwrap_or(0) as u64))
    }

    fn place_image(&mut self, image: &Indexed, slide: u64) {
        let is_relative = self.layout.effective_slide() == Some(&Slide::Relative);
        let sections = image.outline().sections().flatten().filter(|section| section.size > 0);
        // x86-64 links its per-CPU section at 0, and does not slide it.
        let (fixed, mut sliding): (Vec<_>, Vec<_>) =
            sections.partition(|section| section.address == 0 && !section.executable);
        self.areas
            .extend(fixed.iter().filter(|_| !is_relative).map(|section| Area::new(0, section.size, 0, 0)));

        sliding.sort_by_key(|section| section.address);
        let mut stretches: Vec<Range<u64>> = Vec::new();
        for section in sliding {
            let end = section.address.saturating_add(section.size);
            match stretches.last_mut() {
                Some(last) if section.address.saturating_sub(last.end) <= MAX_SECTION_GAP => {
                    last.end = last.end.max(end);
                }
                _ => stretches.push(section.address..end),
            }
        }
        // The index of a symbol list has no sections.
        if stretches.is_empty()
            && let Ok(start) = link_address(image, "_text").or_else(|_| link_address(image, "_stext"))
        {
            stretches
                .push(start..link_address(image, "_end").unwrap_or(start.saturating_add(MAX_IMAGE_SIZE)));
        }
        for Range { start, end } in stretches {
            // Labels such as `_end` stand just past their section.
            let size = end.saturating_sub(start).saturating_add(1);
            let area = Area::new(start.wrapping_add(slide), size, 0, start);
            // In a relative layout, what lies below `_stext` wraps around.
            let below = (area.range.end - area.range.start).saturating_add(1);
            self.areas
                .extend((below < size).then(|| Area::new(0, size - below, 0, start.wrapping_add(below))));
            self.areas.push(area);
        }
    }

    fn add_module(&mut self, loaded: &LoadedModule, stext: Option<u64>) {
        let Some(origin) = (if loaded.is_relative { stext } else { Some(0) }) else { return };
        let timed =
            |area: Area| Area { loaded_at: loaded.loaded_at, unloaded_at: loaded.unloaded_at, ..area };
        let position = match self.index_of(loaded) {
            Ok(position) => position,
            Err(miss) => {
                let may_use_names = miss.reason != Reason::BuildIdMismatch || loaded.is_out_of_tree;
                if may_use_names
                    && self.add_names(&loaded.name, &loaded.name, loaded.build_id.clone(), Some(loaded))
                {
                    self.modules.len() - 1
                } else {
                    self.push(Module::new(&loaded.name, loaded.build_id.clone(), NameSource::Missing(miss)))
                }
            }
        };
        let module = self.modules[position].clone();
        let rough = loaded.base.map(|base| base.wrapping_add(origin)).map(|base| {
            let area = Area::new(base, loaded.size.unwrap_or(PAGE_SIZE), position, base);
            timed(Area { claim: Claim::Rough, ..area })
        });
        let Some(indexed) = module.indexed() else {
            self.areas.extend(rough);
            return;
        };
        let can_unload = loaded
            .is_unload_unsupported
            .then_some(false)
            .or(self.can_unload)
            .or(indexed.outline().has_module_unload());
        let listed = self.listed(&loaded.name, Some(loaded));
        let placement = place_sections(indexed.outline(), loaded, listed, can_unload);
        self.areas.extend(rough.filter(|_| placement.lacks_code));
        self.areas.extend(placement.sections.into_iter().map(|placed| {
            let area = Area::new(
                placed.address.wrapping_add(origin),
                placed.section.size,
                position,
                placed.section.address,
            );
            timed(Area { claim: if placed.is_init { Claim::Init } else { Claim::Exact }, ..area })
        }));
    }

    /// The position of the indexed module that `loaded` is.
    fn index_of(&mut self, loaded: &LoadedModule) -> Result<usize, Miss> {
        let identity = self.layout.identity();
        let of_image = self.modules[0].indexed().and_then(|image| KernelIdentity::of_bundle(image).release);
        let release = identity.whole_release().or(of_image.as_deref());
        let bundled = self.bundled.get(&loaded.name.replace('-', "_")).copied();
        let found = bundled.map(|position| (position, self.modules[position].clone()));
        let in_bundle = found.as_ref().and_then(|(_, module)| module.indexed());
        let search = ModuleSearch::new(self.indexer, &loaded.name, release, loaded.build_id.as_ref())
            .beside(in_bundle);
        let listed = self.listed(&loaded.name, Some(loaded));
        let fits = |index: &Indexed| loaded.build_id.is_some() || may_be_listed(index.outline(), listed);
        let is_of_other_kernel =
            self.modules[0].miss().is_some_and(|miss| miss.reason == Reason::BuildIdMismatch);
        let is_apart = |it: &Indexed| in_bundle.is_none_or(|own| own.build_id() != it.build_id());
        // The user's files come before the bundle, and the bundle's build is one among the store's.
        let mut builds: Vec<_> = search.given().into_iter().filter(fits).collect();
        let is_bundled =
            loaded.build_id.is_some() && in_bundle.is_some_and(|own| own.build_id() == loaded.build_id);
        if builds.is_empty() && !is_bundled && (loaded.build_id.is_some() || !is_of_other_kernel) {
            builds.extend(search.stored().into_iter().filter(|it| fits(it) && is_apart(it)));
            let may_be_bundled = loaded.build_id.is_none() && !loaded.is_out_of_tree && !builds.is_empty();
            builds.extend(in_bundle.filter(|own| may_be_bundled && fits(own)).cloned());
        }
        let is_ambiguous = builds.len() > 1;
        let apart = builds.pop().filter(|it| !is_ambiguous && is_apart(it));

        let miss = match (&found, &loaded.build_id) {
            // Addresses cannot tell several builds apart.
            _ if is_ambiguous => Some(Reason::Ambiguous.because(format_args!(
                "several builds of the module {} fit; a snapshot would say which was loaded",
                loaded.name
            ))),
            (Some((_, module)), _) if module.miss().is_some() => module.miss().cloned(),
            (Some((_, module)), Some(id)) if module.build_id().is_some_and(|has| has != id) => {
                Some(Reason::BuildIdMismatch.because(format_args!(
                    "the loaded module {} has build ID {id}, which is not the indexed one's",
                    loaded.name
                )))
            }
            (Some((position, _)), _) if apart.is_none() => return Ok(*position),
            _ => None,
        };
        let miss = miss.unwrap_or_else(|| search.absent());
        // A name in a trace means the loaded module, so the bundle's must no longer answer to it.
        if let Some(position) =
            bundled.filter(|&position| self.areas.iter().all(|area| area.module != position))
        {
            self.modules[position] = Arc::new(Module::new(
                &loaded.name,
                loaded.build_id.clone(),
                NameSource::Missing(miss.clone()),
            ));
        }
        apart.map(|indexed| self.push(indexed.into())).ok_or(miss)
    }

    /// BPF programs, trampolines, and modules known from kallsyms alone.
    fn add_pseudo_modules(&mut self) {
        let layout = self.layout;
        for listed in layout.names.iter().filter(|listed| !listed.name.is_empty()) {
            if !layout.modules.iter().any(|loaded| same_module_name(&loaded.name, &listed.name)) {
                self.add_names(&listed.name, &listed.name, None, None);
            }
        }
    }

    /// The names that kallsyms lists under `name`, if they are of this stay of the module.
    fn listed(&self, name: &str, loaded: Option<&LoadedModule>) -> &'a [NamedRange] {
        // The names are of the stay that the snapshot saw, not of a later load.
        if loaded.is_some_and(|loaded| loaded.is_relative) {
            return &[];
        }
        let listed =
            self.layout.names.iter().find(|listed| listed.name == name && !listed.symbols.is_empty());
        listed.map_or(&[], |listed| &listed.symbols)
    }

    /// Adds a module of the names listed under `listed_as`, if there are any.
    fn add_names(
        &mut self,
        listed_as: &str,
        name: &str,
        build_id: Option<BuildId>,
        loaded: Option<&LoadedModule>,
    ) -> bool {
        let symbols = self.listed(listed_as, loaded);
        if symbols.is_empty() {
            return false;
        }
        let position = self.modules.len();
        for run in symbols.chunk_by(|a, b| a.start.saturating_add(a.extent) >= b.start) {
            let start = run[0].start;
            let last = &run[run.len() - 1];
            let area = Area::new(start, (last.start - start).saturating_add(last.extent), position, start);
            self.areas.push(Area {
                loaded_at: loaded.and_then(|loaded| loaded.loaded_at),
                unloaded_at: loaded.and_then(|loaded| loaded.unloaded_at),
                ..area
            });
        }
        self.push(Module::new(
            name,
            build_id,
            NameSource::Names(NameTable { ranges: symbols.to_vec(), is_sized: false }),
        ));
        true
    }
}
