//! One report: what it says of its files, and which build each of them is.

use super::files::{Build, Files, Only};
use super::fit::{Contradiction, Fit, Trial};
use super::stack::{Entry, Stack, Verdict};
use crate::decode::scan::{CrashFact, CrashFrame, Origin, Printer};
use crate::decode::warnings::Warnings;
use crate::file_names::file_name;
use foldhash::HashMap;
use std::collections::BTreeMap;
use symidx_model::{BuildId, is_c_library};
use symidx_symbolizer::process::{BackingKind, Mappings};
use symidx_symbolizer::{Reason, WarningKind};

/// No process has more mappings, or files.
const MAX_FACTS: usize = 1 << 17;
const GIVE_MAPS: &str = "frames that have only a run-time address are left as they are; give --maps with the process's /proc/PID/maps";

#[derive(Default)]
pub struct Report {
    stack: Stack,
    /// It may be named before the report starts.
    program: String,
    /// By the file's name.
    build_ids: HashMap<String, String>,
    maps: Mappings,
    fact_count: usize,
}

impl Report {
    pub fn has_frames(&self) -> bool {
        !self.stack.entries.is_empty()
    }

    pub fn add(&mut self, fact: &CrashFact) {
        let last = self.stack.entries.last_mut();
        match fact {
            CrashFact::Start => {
                (self.build_ids, self.maps, self.fact_count, self.stack.fault) = Default::default();
            }
            CrashFact::Frame(frame) => {
                self.stack.fault = frame
                    .address
                    .filter(|&it| frame.printer == Printer::Fault && it != 0)
                    .or(self.stack.fault);
                self.stack.entries.push(frame.clone().into());
            }
            CrashFact::Completed(frame) => last
                .into_iter()
                .for_each(|it| it.frame = CrashFrame { needs_line: it.frame.needs_line, ..frame.clone() }),
            CrashFact::Code(bytes, before) => {
                last.into_iter().for_each(|it| it.code = Some((bytes.clone(), *before)))
            }
            CrashFact::Other => {}
            CrashFact::Program(path) => self.program.clone_from(path),
            _ if self.fact_count == MAX_FACTS => {}
            CrashFact::BuildId { file, digits } => {
                self.build_ids.insert(file_name(file).into(), digits.clone());
                self.fact_count += 1;
            }
            CrashFact::Mapping(mapping) => {
                self.maps.insert(mapping.clone());
                self.fact_count += 1;
            }
        }
    }

    /// One verdict for each frame that needs a line. It then forgets the frames, and keeps the rest for any that follow.
    pub fn judge(&mut self, files: &mut Files, given: &Mappings, warnings: &Warnings) -> Vec<Verdict> {
        let mut stack = Stack { entries: std::mem::take(&mut self.stack.entries), fault: self.stack.fault };
        let mut groups = BTreeMap::<_, Vec<usize>>::new();
        // ThreadSanitizer gives a file's path only in its summary.
        let mut paths = HashMap::<String, Option<String>>::default();
        for file in stack.entries.iter().map(|it| &it.frame.file).filter(|file| file.contains('/')) {
            paths
                .entry(file_name(file).into())
                .or_insert_with(|| Some(file.clone()))
                .take_if(|known| known != file);
        }
        for (position, entry) in stack.entries.iter_mut().enumerate() {
            if let Some(Some(path)) = paths.get(&entry.frame.file) {
                entry.frame.file.clone_from(path);
            }
            self.complete(entry, files, given);
            let CrashFrame { file, build_id, has_whole_id, address, offset, .. } = &entry.frame;
            let id = if *has_whole_id { build_id.parse::<BuildId>().ok() } else { None };
            if entry.places.is_empty() && (address.is_some_and(|it| it != 0) || offset.is_some()) {
                // A trampoline says how to read the frame after it, so its file comes first.
                groups
                    .entry((!is_c_library(file), entry.is_bare, file.clone(), id))
                    .or_default()
                    .push(position);
            }
        }
        for ((_, _, file, id), positions) in &groups {
            if positions.iter().any(|&position| stack.entries[position].frame.needs_line) {
                Group { file, positions, stack: &mut stack, warnings }.place(files, id.as_ref());
            }
        }
        (0..stack.entries.len())
            .filter(|&it| stack.entries[it].frame.needs_line)
            .map(|it| stack.verdict(it))
            .collect()
    }

    /// Gives a frame what the rest of the report, or the user, says of it.
    fn complete(&self, entry: &mut Entry, files: &Files, given: &Mappings) {
        let frame = &mut entry.frame;
        let bare = frame.address.filter(|_| {
            frame.offset.is_none() && frame.offset_in_function.is_none() && frame.mapping.is_none()
        });
        if let Some((address, Only::Process(space))) = bare.zip(files.only.as_ref()) {
            let place = space.locate(address);
            entry.places.extend(place.module.cloned().zip(place.address.ok().map(|link| link.0)));
        }
        let mapped = bare.and_then(|address| Some((address, self.maps.at(address).or(given.at(address))?)));
        if let Some((address, mapping)) =
            mapped.filter(|(_, mapping)| mapping.file.kind != BackingKind::Anonymous)
        {
            frame.file = mapping.file.path.to_string_lossy().into();
            frame.offset = Some((Origin::File, mapping.offset_of(address)));
        }
        entry.is_bare = frame.file.is_empty();
        if let Some(digits) = self.build_ids.get(file_name(&frame.file)).filter(|_| frame.build_id.is_empty())
        {
            // Nothing closes it, so only its length shows that it was not cut.
            frame.build_id = digits.clone();
            frame.has_whole_id = digits.len() == 40;
        }
        // gdb names the file of every frame but the program's.
        let is_gdbs = entry.is_bare && frame.printer == Printer::Debugger && files.only.is_none();
        if is_gdbs || !entry.is_bare && frame.file == file_name(&self.program) {
            frame.file.clone_from(&self.program);
        }
    }
}

/// The frames of one file.
struct Group<'a> {
    file: &'a str,
    positions: &'a [usize],
    stack: &'a mut Stack,
    warnings: &'a Warnings,
}

impl Group<'_> {
    fn place(&mut self, files: &mut Files, id: Option<&BuildId>) {
        let file = self.file;
        let fitting = if let Some(only) = &files.only {
            let is_process = matches!(only, Only::Process(_));
            let Some(build) = only.build_of(file, id) else { return self.find_trampolines(files) };
            let is_sure = is_process || id.is_some() && build.module.build_id() == id;
            self.try_build(build, is_sure).map(Vec::from_iter)
        } else if let Some(id) = id {
            self.try_build(files.with_id(id, file), true).map(Vec::from_iter)
        } else if file.is_empty() {
            return self.miss(
                Reason::MissingComponent,
                WarningKind::UnknownSlide,
                &format!("{GIVE_MAPS}, or the program as TARGET"),
            );
        } else if file.starts_with(['[', '<']) || file.starts_with("linux-vdso") {
            return;
        } else {
            self.search(files)
        };
        match fitting {
            Ok(fitting) if fitting.is_empty() => self.find_trampolines(files),
            Ok(fitting) => self.settle(fitting),
            Err(Contradiction) => {
                let name = match &files.only {
                    Some(Only::File(indexed, _)) => &indexed.name(),
                    _ => file,
                };
                let why = format!(
                    "{name}: its frames do not fit this build, and get no lines; give the build that ran, or add it to the store"
                );
                self.miss(Reason::BuildIdMismatch, WarningKind::Mismatch, &why);
                self.find_trampolines(files);
            }
        }
    }

    fn miss(&mut self, reason: Reason, kind: WarningKind, message: &str) {
        self.positions.iter().for_each(|&position| self.stack.entries[position].reason = reason);
        self.warnings.say(kind, message);
    }

    /// `None` if it has no index.
    fn try_build(&mut self, build: Build, is_sure: bool) -> Result<Option<(Build, Fit)>, Contradiction> {
        if let Some(miss) = build.module.miss() {
            self.miss(miss.reason, WarningKind::MissingIndex, &miss.about(self.file));
            return Ok(None);
        }
        let fit = Trial::new(&build, self.stack, self.positions, is_sure).run(self.stack, self.positions)?;
        Ok(Some((build, fit)))
    }

    /// The builds that fit a file without a build ID.
    fn search(&mut self, files: &mut Files) -> Result<Vec<(Build, Fit)>, Contradiction> {
        let (mut fitting, mut is_contradicted, mut is_found) = (Vec::new(), false, false);
        let mut here = Vec::new();
        for path in Files::places(self.file) {
            let Some(build) = files.at_path(&path) else { continue };
            here.extend(build.elf.as_ref().and_then(|elf| elf.image()?.build_id()));
            // A file that only has the right name needs some evidence, unless the text cannot be placed in it at all.
            let is_guess = !self.file.contains('/');
            match self.try_build(build, false) {
                Ok(Some((build, fit))) if fit.has_evidence => return Ok(vec![(build, fit)]),
                Ok(Some((_, fit))) if is_guess && !fit.links.is_empty() => continue,
                Ok(found) => fitting.extend(found),
                Err(Contradiction) => is_contradicted = true,
            }
            is_found = true;
        }
        for build in files.in_store(self.file) {
            let id = build.module.build_id().cloned();
            if is_found && id.as_ref().is_some_and(|id| here.contains(id)) {
                continue;
            }
            match self.try_build(build, false) {
                Ok(found) => fitting.extend(found),
                Err(Contradiction) => is_contradicted = true,
            }
        }
        if fitting.is_empty() && is_contradicted {
            return Err(Contradiction);
        } else if fitting.is_empty() && !is_found {
            let why = format!(
                "{}: no build of it is known to be here; give it as TARGET, give --root, or run `symidx store add` on it",
                self.file
            );
            self.miss(Reason::MissingSymbols, WarningKind::MissingIndex, &why);
        }
        Ok(fitting)
    }

    fn settle(&mut self, fitting: Vec<(Build, Fit)>) {
        let fitting = Vec::from_iter(fitting.into_iter().filter(|(_, fit)| !fit.links.is_empty()));
        if fitting.len() > 1 {
            let why = format_args!(
                "{}: {} builds fit, so its frames are ambiguous; give the one that ran as TARGET",
                self.file,
                fitting.len()
            );
            self.warnings.say(WarningKind::Mismatch, why);
        }
        if let [(Build { elf: Some(elf), .. }, fit)] = &fitting[..]
            && let Some(image) = elf.image().filter(|image| !image.is_debug_only())
        {
            for &(position, link) in &fit.links {
                self.stack.entries[position].follows_no_call = image.follows_call(link) == Some(false);
            }
        }
        for (build, fit) in &fitting {
            fit.links.iter().for_each(|&(position, link)| {
                self.stack.entries[position].places.push((build.module.clone(), link))
            });
        }
        let mut unplaced = self
            .positions
            .iter()
            .map(|&position| &self.stack.entries[position])
            .filter(|it| it.places.is_empty());
        // Where some bare frames have been placed, the others are of other files.
        if let Some(entry) = unplaced.next().filter(|it| !it.is_bare || fitting.is_empty()) {
            let why = match entry.frame.offset {
                Some(_) => format!(
                    "{}: its index does not say how the file is laid out; give the program itself too",
                    self.file
                ),
                None => GIVE_MAPS.into(),
            };
            self.miss(Reason::MissingComponent, WarningKind::UnknownSlide, &why);
        }
    }

    /// A C library that is not decoded still shows which frames a signal interrupted.
    fn find_trampolines(&mut self, files: &Files) {
        let Some((elf, path)) = is_c_library(self.file).then(|| files.open(self.file)).flatten() else {
            return;
        };
        let Some(image) = elf.image() else { return };
        let starts = image.trampolines(&path);
        for &position in self.positions {
            let entry = &mut self.stack.entries[position];
            let step = entry.step_on(image.machine);
            entry.seems_trampoline =
                entry.frame.offset.is_some_and(|(_, offset)| starts.contains(&offset.wrapping_add(step)));
        }
    }
}
