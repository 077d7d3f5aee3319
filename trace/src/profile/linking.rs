//! Gives a profile's stacks the twins that their callers pick, and the frames that tail calls have hidden.

use super::agreement::{Finding, compare};
use super::calls::{Spellings, calls_at};
use super::files::Files;
use super::frame::{Numbered, RawFrame, Site};
use super::model::{Location, ModuleName, Profile};
use super::placing::Offsets;
use foldhash::HashMap;
use std::sync::Arc;
use symidx_kernel::Kernel;
use symidx_model::{is_telling, link};
use symidx_symbolizer::{AddressKind, Answer, Module, Place};

const TAIL_CALL: &str = " [tail call]";

/// What it takes to place a recorded frame.
pub struct Places<'a> {
    pub files: &'a Files,
    pub kernel: Option<&'a Kernel>,
    pub offsets: &'a Offsets,
    pub raw: &'a Numbered<RawFrame>,
}

impl<'a> Places<'a> {
    /// Where a frame is, if the recording gives its address.
    fn locate(&self, Source { frame, kind, .. }: Source) -> Option<Place<'a>> {
        let raw = &self.raw[frame as usize];
        Some(match raw.site {
            Site::File { file, offset } => self.files.locate(file, kind.adjust(offset)),
            Site::Printed { file, .. } => {
                self.files.locate(file, kind.adjust(*self.offsets.get(&(frame as usize))?.as_ref().ok()?))
            }
            Site::Kernel { address, changed_at } => {
                let kernel = self.kernel?;
                let agrees = |it| compare(kernel.locate(address, changed_at), it) == Finding::Agrees;
                raw.recorded_name
                    .as_deref()
                    .is_none_or(agrees)
                    .then(|| kernel.locate(kind.adjust(address), changed_at))?
            }
            _ => return None,
        })
    }
}

/// The frame that a location was made from.
#[derive(Clone, Copy)]
struct Source {
    frame: u32,
    kind: AddressKind,
    /// Whether it is a call that may say something of the frame before it.
    is_telling: bool,
}

#[derive(Default)]
pub struct Linker {
    /// By location. One without a name has none.
    sources: Vec<Option<Source>>,
    /// The modules that have calls.
    modules: Vec<Arc<Module>>,
}

impl Linker {
    /// Notes a location that has a name. Give `places` only if its index has calls.
    pub fn add(&mut self, location: u32, frame: usize, kind: AddressKind, places: Option<&Places<'_>>) {
        let mut source = Source { frame: frame as u32, kind, is_telling: false };
        if let Some(place) = places.and_then(|places| places.locate(source)) {
            source.is_telling = kind == AddressKind::Return && place.linked().is_some_and(is_telling);
            let new = place.module.filter(|new| !self.modules.iter().any(|it| Arc::ptr_eq(it, new)));
            self.modules.extend(new.cloned());
        }
        self.sources.resize(self.sources.len().max(location as usize + 1), None);
        self.sources[location as usize] = Some(source);
    }

    fn source(&self, location: u32) -> Option<Source> {
        *self.sources.get(location as usize)?
    }

    /// Returns the new `paths` of the profile's stacks.
    pub fn link_stacks(&self, places: &Places<'_>, profile: &mut Profile, paths: Vec<u32>) -> Vec<u32> {
        if !self.sources.iter().flatten().any(|it| it.is_telling) {
            return paths;
        }
        let mut linked = Vec::with_capacity(paths.len());
        let mut known = HashMap::default();
        let mut spellings = Spellings::default();
        for stack in 0..profile.stacks.len() {
            let start = linked.len();
            let path = &paths[profile.stacks[stack].path.clone()];
            for (position, &callee) in path.iter().enumerate() {
                match path.get(position + 1).filter(|&&it| self.source(it).is_some_and(|it| it.is_telling)) {
                    Some(&caller) => {
                        let between = || self.between(places, profile, &mut spellings, callee, caller);
                        let found = known.entry((callee, caller)).or_insert_with(between);
                        linked.extend(found.as_deref().unwrap_or(&[callee]));
                    }
                    None => linked.push(callee),
                }
            }
            profile.stacks[stack].path = start..linked.len();
        }
        linked
    }

    /// The locations that stand for `callee`, if its caller says more of it.
    fn between(
        &self,
        places: &Places<'_>,
        profile: &mut Profile,
        spellings: &mut Spellings,
        callee: u32,
        caller: u32,
    ) -> Option<Vec<u32>> {
        let source = self.source(callee)?;
        let place = places.locate(source)?;
        let found = link(place.linked()?, places.locate(self.source(caller)?)?.linked()?, &self.modules);
        let mut add = |answer: &Answer<'_>, is_hidden: bool| {
            let mut calls = calls_at(profile, spellings, answer).ok()?;
            let Location { mut module, mut address, origin, .. } = profile.locations[callee as usize];
            if is_hidden {
                let outer = calls.last_mut()?;
                for name in [&mut outer.short_name, &mut outer.full_name] {
                    *name = profile.intern(&format!("{}{TAIL_CALL}", profile.text(*name)));
                }
                module = number_of(answer.module?, profile);
                address = answer.link_address?.0;
            }
            profile.locations.push(Location { module, address, origin, is_named: true, calls });
            Some(profile.locations.len() as u32 - 1)
        };
        let own = found
            .twin
            .map_or(Some(callee), |_| add(&place.answer(0, source.kind).as_twin(found.twin), false));
        [own].into_iter().chain(found.answers().iter().map(|it| add(it, true))).collect()
    }
}

/// The profile's number for a module, under the path that its other frames have.
fn number_of(module: &Module, profile: &mut Profile) -> usize {
    let build_id = profile.intern(&module.build_id().map(ToString::to_string).unwrap_or_default());
    let path = profile.modules.iter().find(|it| it.build_id == build_id).map(|it| it.path);
    let path = path.unwrap_or_else(|| profile.intern(module.name()));
    profile.modules.insert_full(ModuleName { path, build_id, is_linked: true }).0
}
