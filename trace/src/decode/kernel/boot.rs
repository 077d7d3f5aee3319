//! What is known so far of the boot that the text is from.

use super::placed::PlacedKernel;
use crate::decode::scan::Fact;
use crate::decode::warnings::Warnings;
use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashSet;
use symidx_kernel::{KernelIdentity, Layout, Slide};
use symidx_symbolizer::{BuildId, Indexed, Indexer, Module, WarningKind};

/// Past this many modules at once, the earliest is forgotten. No kernel has so many loaded.
const MAX_MODULES: usize = 4096;

pub struct Boot {
    indexer: Indexer,
    bundle: Option<Indexed>,
    /// What the user said.
    given: Layout,
    /// That, and what the text has said since its last boot began.
    layout: Layout,
    is_slide_given: bool,
    /// Whether a panic has ended since the slide was read, so that the next may be of another boot.
    is_slide_stale: bool,
    /// When the given layout's modules came and went, in order.
    changes: Vec<u64>,
    /// The last of those that the text has reached.
    time: Option<u64>,
    placed: OnceCell<PlacedKernel>,
    /// Whether the text has named its kernel since the boot began, and given its build ID.
    is_named: bool,
    has_build_id: bool,
    /// Whether the text has been searched for a slide that contradicts the given one.
    is_slide_checked: bool,
    /// Whether the image's functions have other sizes in the text.
    is_other_image: Cell<bool>,
    /// The builds of modules whose functions have.
    other_modules: RefCell<HashSet<(String, Option<BuildId>)>>,
    /// Whether the text has put a function where the layout does not.
    is_other_boot: Cell<bool>,
    /// Changes whenever an answer could.
    generation: Cell<u64>,
}

impl Boot {
    pub fn new(bundle: Option<Indexed>, given: Layout, indexer: Indexer) -> Self {
        let mut changes: Vec<_> = given
            .modules
            .iter()
            .flat_map(|module| [module.loaded_at, module.unloaded_at])
            .flatten()
            .collect();
        changes.sort_unstable();
        Self {
            indexer,
            bundle,
            layout: given.clone(),
            is_slide_given: given.slide.is_some(),
            given,
            is_slide_stale: false,
            changes,
            time: None,
            placed: OnceCell::new(),
            is_named: false,
            has_build_id: false,
            is_slide_checked: false,
            is_other_image: Cell::new(false),
            other_modules: RefCell::default(),
            is_other_boot: Cell::new(false),
            generation: Cell::new(0),
        }
    }

    pub fn placed(&self) -> &PlacedKernel {
        self.placed.get_or_init(|| PlacedKernel::new(&self.layout, self.bundle.clone(), &self.indexer))
    }

    pub fn time(&self) -> Option<u64> {
        self.time
    }

    pub fn is_relative(&self) -> bool {
        self.layout.slide == Some(Slide::Relative)
    }

    pub fn has_relative_modules(&self) -> bool {
        self.layout.modules.iter().any(|module| module.is_relative)
    }

    pub fn is_anonymous(&self) -> bool {
        self.bundle.is_none() && self.layout.identity().is_empty()
    }

    pub fn identity(&self) -> KernelIdentity {
        self.layout.identity()
    }

    pub fn generation(&self) -> u64 {
        self.generation.get()
    }

    fn forget_answers(&self) {
        self.generation.set(self.generation.get() + 1);
    }

    pub fn lacks_identity(&self) -> bool {
        self.is_anonymous() && !self.layout.has_names()
    }

    /// A kernel's log may end with a slide that contradicts the given one. A trace has none.
    pub fn lacks_slide(&self, is_log: bool) -> bool {
        self.layout.slide.is_none()
            || self.is_slide_stale
            || is_log && self.is_slide_given && !self.is_slide_checked
    }

    /// Whether functions' sizes could still show that the index is of another build.
    pub fn is_build_in_doubt(&self) -> bool {
        !self.has_build_id && !self.is_other_image() && self.placed().kernel.image().indexed().is_some()
    }

    pub fn is_named(&self) -> bool {
        self.is_named
    }

    /// No later line gives another slide, so the last one stands.
    pub fn keep_slide(&mut self) {
        self.is_slide_stale = false;
        self.is_slide_checked = true;
    }

    /// A function of the image has another size in the text. So any of its lines may have moved.
    pub fn reject_image(&self) {
        if !self.has_build_id && !self.is_other_image.replace(true) {
            self.forget_answers();
        }
    }

    pub fn is_other_image(&self) -> bool {
        self.is_other_image.get()
    }

    /// The same for one build of a module.
    pub fn reject_module(&self, module: &Module) {
        if self.other_modules.borrow_mut().insert(build_of(module)) {
            self.forget_answers();
        }
    }

    pub fn is_other_module(&self, module: &Module) -> bool {
        let others = self.other_modules.borrow();
        !others.is_empty() && others.contains(&build_of(module))
    }

    pub fn reject_layout(&self) {
        if !self.is_other_boot.replace(true) {
            self.forget_answers();
        }
    }

    pub fn is_other_boot(&self) -> bool {
        self.is_other_boot.get()
    }

    pub fn is_other_kernel(&self, identity: &KernelIdentity) -> bool {
        contradicts(&self.layout, identity)
    }

    /// Sets the slide as if the user had given it.
    pub fn give_slide(&mut self, slide: u64) {
        self.given.slide = Some(Slide::Offset(slide));
        self.given.text_delta = None;
        self.restart();
    }

    /// Takes in the line that is being decoded.
    pub fn learn(&mut self, fact: &Fact, warnings: &Warnings) {
        match fact {
            Fact::Boot(identity) => {
                if self.differs_from_given() {
                    self.restart();
                }
                self.is_slide_checked = false;
                self.identify(identity, warnings);
            }
            Fact::Identity(identity) => self.identify(identity, warnings),
            Fact::Slide(slide) => {
                self.slide(*slide, warnings);
                self.is_slide_stale = !self.is_slide_given;
            }
            // A layout with times has these events already.
            Fact::Event(line) if self.changes.is_empty() => self.follow_event(line),
            Fact::Event(_) => {}
        }
    }

    fn follow_event(&mut self, line: &str) {
        let mut event = Layout::default();
        if !event.read_log_line(line) {
            return;
        }
        let was_relative = self.has_relative_modules();
        self.layout.read_log_line(line);
        let excess = self.layout.modules.len().saturating_sub(MAX_MODULES);
        let mut gone: Vec<_> = self.layout.modules.drain(..excess).collect();
        gone.extend(self.layout.modules.extract_if(.., |module| module.unloaded_at.is_some()));
        // A module with a build ID may come from the store, and the first relative one sets the slide.
        let is_small = event.slide.is_none()
            && was_relative == self.has_relative_modules()
            && gone.iter().chain(&event.modules).all(|module| module.build_id.is_none());
        let mut names = gone.iter().chain(&event.modules).map(|module| &module.name);
        let placed = self.placed.get_mut().filter(|_| is_small);
        if placed.is_some_and(|placed| names.all(|name| placed.update_module(&self.layout, name))) {
            self.forget_answers();
        } else {
            self.changed();
        }
    }

    pub fn identify(&mut self, identity: &KernelIdentity, warnings: &Warnings) {
        if contradicts(&self.layout, identity) {
            if contradicts(&self.given, identity) {
                warnings.say(
                    WarningKind::Mismatch,
                    format_args!("the layout does not match the log, which is of {identity}; it is not used"),
                );
                self.start_from(Layout::default());
            } else {
                self.restart();
            }
        }
        let known = self.layout.identity();
        self.layout.identify(identity.clone());
        if self.layout.identity() != known {
            self.changed();
        }
        self.is_named = true;
        self.has_build_id = self.has_build_id || identity.build_id.is_some();
    }

    pub fn slide(&mut self, slide: u64, warnings: &Warnings) {
        self.keep_slide();
        if self.is_slide_given {
            let Some(given) = self.placed().slide().filter(|&given| given != slide && !self.is_relative())
            else {
                return;
            };
            warnings.say(
                WarningKind::Mismatch,
                format_args!("the layout does not match the log, and is not used: its slide is {given:#x}, and the log's is {slide:#x}"),
            );
            let identity = self.layout.identity();
            self.layout = Layout::default();
            self.is_slide_given = false;
            self.layout.identify(identity);
        }
        if self.layout.slide != Some(Slide::Offset(slide)) {
            self.layout.slide = Some(Slide::Offset(slide));
            self.is_other_boot.set(false);
            self.changed();
        }
    }

    /// Follows the clock of a trace, if the layout varies with it.
    pub fn read_time(&mut self, text: &[u8]) {
        if self.changes.is_empty() {
            return;
        }
        let mut labels = text.split(|&byte| byte == b' ').filter_map(|word| word.strip_suffix(b":"));
        let Some(now) = labels.find_map(|label| Layout::parse_time(str::from_utf8(label).ok()?)) else {
            return;
        };
        let time = self.changes[..self.changes.partition_point(|&change| change <= now)].last().copied();
        if self.time != Some(time.unwrap_or(0)) {
            self.time = Some(time.unwrap_or(0));
            self.forget_answers();
        }
    }

    fn restart(&mut self) {
        self.start_from(self.given.clone());
    }

    fn start_from(&mut self, layout: Layout) {
        self.is_slide_given = layout.slide.is_some();
        self.is_slide_stale = false;
        self.is_slide_checked = false;
        self.is_named = false;
        self.has_build_id = false;
        self.is_other_image.set(false);
        self.other_modules.take();
        self.is_other_boot.set(false);
        self.layout = layout;
        self.changed();
    }

    /// Whether the text has said anything that the next boot could not share.
    fn differs_from_given(&self) -> bool {
        let (layout, given) = (&self.layout, &self.given);
        let has_rejected =
            self.is_other_boot() || self.is_other_image() || !self.other_modules.borrow().is_empty();
        has_rejected
            || (&layout.slide, &layout.build_id, &layout.modules)
                != (&given.slide, &given.build_id, &given.modules)
    }

    fn changed(&mut self) {
        self.placed.take();
        self.forget_answers();
    }
}

fn build_of(module: &Module) -> (String, Option<BuildId>) {
    (module.name().into(), module.build_id().cloned())
}

fn contradicts(layout: &Layout, identity: &KernelIdentity) -> bool {
    layout.identity().difference(identity).is_some()
}
