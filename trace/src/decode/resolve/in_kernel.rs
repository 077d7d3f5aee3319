//! Seeks a site in a kernel, and notices when the text is of another build or boot.

use super::description::{Outcome, is_in_module};
use super::question::{PAGE_SIZE, Question};
use crate::decode::kernel::Boot;
use crate::decode::warnings::Topic;
use crate::file_names::file_name;
use std::sync::Arc;
use symidx_model::is_kernel_image;
use symidx_symbolizer::{Answer, BuildId, LinkAddress, Miss, Module, Place, Reason, WarningKind};

pub struct InKernel<'q, 'a> {
    pub question: Question<'q>,
    pub boot: &'a Boot,
}

impl<'a> InKernel<'_, 'a> {
    pub fn seek(&self) -> Outcome<'a> {
        let Self { question, boot } = *self;
        let (site, name) = (question.site, question.part(&question.site.name));
        let module = match question.part(&site.file) {
            Some(file) => module_of_file(file).ok_or(Reason::Unmapped)?,
            None => question.part(&site.module),
        };
        // A module that gives its own build ID needs no image to vouch for it.
        if boot.is_other_image() && site.build_id.is_none() {
            return Err(Reason::BuildIdMismatch);
        }
        let from_stext = site.offset.filter(|_| name == Some("_stext") && site.size.is_none());
        if let Some(offset) = from_stext.or(site.address.filter(|_| question.is_relative && name.is_none())) {
            let (kernel, stext) = boot.placed().with_stext();
            self.explain_image();
            return question.by_address(stext.wrapping_add(offset), |address| {
                self.vet(kernel.locate(address, boot.time()))
            });
        }
        match (name, site.address) {
            (Some(name), Some(address)) if !boot.is_relative() => {
                self.by_name_and_address(name, module, address)
            }
            (Some(_), Some(address)) if self.is_in_process(address) => Err(Reason::Unmapped),
            (Some(name), _) => self.by_name(name, module),
            (None, address) => {
                self.explain_image();
                question.by_address(address.ok_or(Reason::InvalidQuery)?, |address| self.locate(address))
            }
        }
    }

    fn locate(&self, address: u64) -> Place<'a> {
        if self.boot.is_other_boot() {
            return Place::nowhere(Reason::BuildIdMismatch);
        }
        self.vet(self.boot.placed().kernel.locate(address, self.boot.time()))
    }

    fn vet<'p>(&self, place: Place<'p>) -> Place<'p> {
        // What the image lacks has been said already.
        let image_miss = self.boot.placed().kernel.image().miss();
        if let Some(miss) =
            place.module.and_then(|module| module.miss()).filter(|&miss| Some(miss) != image_miss)
        {
            self.question.warnings.say(WarningKind::MissingIndex, miss);
        }
        let is_rejected = place.module.is_some_and(|module| self.boot.is_other_module(module));
        if is_rejected { Place::nowhere(Reason::BuildIdMismatch) } else { place }
    }

    /// A process's function may share its name with one of the kernel's, and a tracer prints both alike.
    fn is_in_process(&self, address: u64) -> bool {
        let site = self.question.site;
        let is_marked =
            site.size.is_some() || self.question.part(&site.file).is_some_and(|file| file != "[unknown]");
        !is_marked && (address < self.boot.placed().lowest_address() || address >> 40 == 0x7f)
    }

    /// The address tells functions of one name apart. Where the two disagree, the name wins.
    fn by_name_and_address(&self, name: &str, module: Option<&str>, address: u64) -> Outcome<'a> {
        if self.is_in_process(address) {
            return Err(Reason::Unmapped);
        }
        let Question { site, kind, warnings, .. } = self.question;
        let by_name = self.by_name(name, module);
        let place = self.locate(kind.adjust(address));
        let starts = place.module.and_then(|module| module.symbols_named(name).ok()).unwrap_or_default();
        let is_named = |link: LinkAddress| {
            let offsets = starts.iter().map(|symbol| {
                (symbol, link.0.wrapping_add(address - kind.adjust(address)).wrapping_sub(symbol.start.0))
            });
            // ftrace names a return address after the function that it is in, not the one that called.
            offsets.into_iter().any(|(symbol, offset)| {
                offset <= symbol.extent.saturating_add(PAGE_SIZE)
                    && site.offset.is_none_or(|given| given == offset)
            })
        };
        if place.address.is_ok_and(is_named) && !matches!(by_name, Err(Reason::BuildIdMismatch)) {
            return self.question.by_address(address, |address| self.locate(address));
        }
        // `%p` prints a 32-bit hash in the address's place, as kmemleak does.
        let may_be_hash = address >> 32 == 0;
        let is_in_image = by_name.as_ref().is_ok_and(|found| !found.iter().any(is_in_module));
        let is_placed = self.boot.placed().kernel.stext().is_some();
        if site.size.is_some()
            && !may_be_hash
            && is_placed
            && (is_in_image || by_name.is_ok() && place.address.is_ok())
        {
            let message = format_args!(
                "the layout does not match the log: {name} is not at {address:#x} in it; raw addresses are left as they are"
            );
            warnings.about(Topic::OtherBoot, WarningKind::Mismatch, message);
            self.boot.reject_layout();
        }
        by_name
    }

    fn by_name(&self, name: &str, module: Option<&str>) -> Outcome<'a> {
        if let Some(module) = module {
            return self.in_module(name, module);
        }
        self.explain_image();
        let placed = self.boot.placed();
        let image = placed.kernel.image();
        let reason = match self.question.by_name(name, &[image]) {
            Ok(found) => return Ok(found),
            Err(reason) => reason,
        };
        // bpftrace names no modules, and mail programs wrap them on to the next line.
        let mut modules = placed.modules_with(name);
        modules.retain(|module| !self.boot.is_other_module(module));
        let Ok(found) = self.question.by_name(name, &modules) else {
            return Err(self.check_size(name, image, reason));
        };
        // Beside a size the kernel would have named the module, and that is lost.
        let is_one_module =
            found.iter().all(|it| it.module.map(Module::name) == found[0].module.map(Module::name));
        if is_one_module || self.question.site.size.is_none() { Ok(found) } else { Err(Reason::Ambiguous) }
    }

    /// Tries each build that the module may be: the user's files, else the bundle's and the store's, else a server's.
    fn in_module(&self, name: &str, module_name: &str) -> Outcome<'a> {
        let placed = self.boot.placed();
        let build_id: Option<BuildId> =
            self.question.part(&self.question.site.build_id).and_then(|hex| hex.parse().ok());
        let search = placed.search(module_name, build_id.as_ref());
        let module_builds = placed.module_builds.of(module_name, build_id.as_ref(), search);
        let bundled = placed.module(module_name).filter(|module| module.miss().is_none());
        let mut builds: Vec<_> =
            module_builds.iter().flat_map(|module_builds| &module_builds.given).collect();
        let is_given = !builds.is_empty();
        // Without a build ID, only its kernel says which module a name means.
        let is_of_other_kernel =
            placed.kernel.image().miss().is_some_and(|it| it.reason == Reason::BuildIdMismatch);
        let module_builds =
            module_builds.filter(|_| !is_given && (build_id.is_some() || !is_of_other_kernel));
        if !is_given {
            builds.extend(
                bundled.filter(|module| build_id.is_none() || module.build_id() == build_id.as_ref()),
            );
            let own = builds.first().and_then(|module| module.build_id());
            builds.extend(module_builds.iter().flat_map(|it| &it.stored).filter(|it| it.build_id() != own));
        }

        let is_proven = build_id.is_some();
        let mut tried: Vec<_> =
            builds.into_iter().map(|it| (it, self.in_build(name, it, is_proven))).collect();
        let mut absence = None;
        let is_settled = tried.iter().any(|(_, outcome)| is_proven || outcome.is_ok());
        match module_builds.filter(|_| !is_settled).map(|module_builds| module_builds.fetched(search)) {
            Some(Ok(module)) if tried.iter().all(|(it, _)| it.build_id() != module.build_id()) => {
                tried.push((module, self.in_build(name, module, is_proven)));
            }
            Some(Err(miss)) => absence = Some(miss),
            _ => {}
        }
        match &tried[..] {
            [] => Err(self.explain_module(module_name, bundled, absence)),
            _ => self.fitting(name, tried),
        }
    }

    fn in_build(&self, name: &str, module: &'a Arc<Module>, is_proven: bool) -> Outcome<'a> {
        if !is_proven && self.boot.is_other_module(module) {
            return Err(Reason::BuildIdMismatch);
        }
        self.question.by_name(name, &[module])
    }

    /// The places in each build that fits. Until a size tells them apart, any of them may be meant.
    fn fitting(&self, name: &str, tried: Vec<(&'a Arc<Module>, Outcome<'a>)>) -> Outcome<'a> {
        let has_any = tried.iter().any(|(_, outcome)| outcome.is_ok());
        let (mut found, mut failure) = (Vec::new(), Reason::UnknownAddress);
        for (module, outcome) in tried {
            match outcome {
                Ok(places)
                    if found.iter().map(Answer::frames).zip(&places).any(|(it, new)| it.eq(new.frames())) => {
                }
                Ok(places) => {
                    if !found.is_empty() {
                        let advice = "give the folder of the one that was loaded with --modules";
                        let message = format_args!(
                            "several builds of the module {} fit the log; {advice}",
                            module.name()
                        );
                        self.question.warnings.say(WarningKind::Mismatch, message);
                    }
                    found.extend(places);
                }
                Err(Reason::BuildIdMismatch | Reason::UnknownAddress) if has_any => {
                    self.boot.reject_module(module)
                }
                Err(reason) if self.boot.is_other_module(module) => failure = reason,
                Err(reason) => failure = self.check_size(name, module, reason),
            }
        }
        if has_any { Ok(found) } else { Err(failure) }
    }

    /// Says why a module has no index that could be of it.
    fn explain_module(&self, name: &str, bundled: Option<&Arc<Module>>, absence: Option<&Miss>) -> Reason {
        let warnings = self.question.warnings;
        if self.explain_image() {
            return self
                .boot
                .placed()
                .kernel
                .image()
                .miss()
                .map_or(Reason::MissingSymbols, |miss| miss.reason);
        }
        if let Some(other) = bundled {
            let message =
                format_args!("the index does not match the log: its module {name} is of another build");
            warnings.say(WarningKind::Mismatch, message);
            self.boot.reject_module(other);
            return Reason::BuildIdMismatch;
        }
        match absence {
            Some(miss) => warnings.say(WarningKind::MissingIndex, miss),
            None => warnings.say(WarningKind::MissingIndex, format_args!("no index for the module {name}")),
        }
        Reason::MissingSymbols
    }

    /// A function of another size shows that `module` is of another build. Returns `reason`.
    fn check_size(&self, name: &str, module: &Arc<Module>, reason: Reason) -> Reason {
        /// How much further than its end the next symbol usually is.
        const ALIGNMENT: u64 = 64;
        let (Reason::BuildIdMismatch, Some(size), None) = (reason, self.question.site.size, module.miss())
        else {
            return reason;
        };
        let symbols = module.symbols_named(name).unwrap_or_default();
        let has_lost_a_digit =
            symbols.iter().any(|symbol| size.saturating_mul(16) <= symbol.extent.saturating_add(ALIGNMENT));
        if has_lost_a_digit
            && !self.question.text[self.question.site.span.end..]
                .trim_ascii()
                .iter()
                .any(u8::is_ascii_alphanumeric)
            && self.question.site.module.is_none()
        {
            return reason;
        }
        // kallsyms may leave out a label in assembly, and then measures the one before it differently.
        let is_proof = symbols.iter().all(|symbol| symbol.size.is_some());
        let is_image = Arc::ptr_eq(module, self.boot.placed().kernel.image());
        let affected = match (is_proof, is_image) {
            (false, _) => "such frames are".into(),
            (true, true) => "this kernel's frames are".into(),
            (true, false) => format!("the frames of {} are", module.name()),
        };
        let message = format_args!(
            "the index does not match the log: its {name} is not {size:#x} bytes long; {affected} left as they are"
        );
        self.question.warnings.about(Topic::OtherSize, WarningKind::Mismatch, message);
        match (is_proof, is_image) {
            (true, true) => self.boot.reject_image(),
            (true, false) => self.boot.reject_module(module),
            (false, _) => {}
        }
        reason
    }

    /// Says why the kernel's image has no index, and returns whether it has none.
    fn explain_image(&self) -> bool {
        let (boot, warnings) = (self.boot, self.question.warnings);
        let placed = boot.placed();
        let Some(miss) = placed.kernel.image().miss().or(placed.kernel.why_names_only()) else {
            return false;
        };
        if boot.is_anonymous() {
            warnings.say(WarningKind::UnknownKernel, "the text does not say which kernel it is from: give a TARGET, or `kernel` for the running one");
        } else if !placed.warn_of_mismatch(warnings) {
            warnings.say(WarningKind::MissingIndex, format_args!("{}: {miss}", boot.identity()));
        }
        true
    }
}

/// The module that perf's name for a DSO means, or `Some(None)` for the image. `None` for a process's file.
fn module_of_file(file: &str) -> Option<Option<&str>> {
    let name = file_name(file);
    if is_kernel_image(name) || name == "[unknown]" {
        return Some(None);
    }
    let bracketed = name.strip_prefix('[').and_then(|name| name.strip_suffix(']'));
    bracketed.filter(|&name| name != "vdso").or_else(|| Some(name.split_once(".ko")?.0)).map(Some)
}
