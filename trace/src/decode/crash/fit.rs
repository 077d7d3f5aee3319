//! Whether a build fits what a report says of one file, and where each frame then is.

use super::files::Build;
use super::stack::{Pointer, Stack};
use crate::decode::scan::{CrashFrame, Origin, Printer, Reading};
use foldhash::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;
use symidx_model::{ElfImage, Segment};
use symidx_symbolizer::{AddressKind, FileOffset, LinkAddress, Place, Symbol};

const PAGE_SIZE: u64 = 4096;
/// The sizes of page that machines have.
const PAGE_SIZES: [u64; 3] = [4 << 10, 16 << 10, 64 << 10];
/// No more load addresses are tried for one file, and no more pages of one function.
const MAX_BIASES: usize = 64;
/// This much of a build ID shows a build.
const ENOUGH_DIGITS: usize = 8;

/// The text is of another build.
pub struct Contradiction;

#[derive(Default)]
pub struct Fit {
    /// Each frame's position in the report, and its link-time address.
    pub links: Vec<(usize, u64)>,
    /// Whether anything fitted that would hardly fit another build.
    pub has_evidence: bool,
}

pub struct Trial<'a> {
    build: &'a Build,
    image: Option<ElfImage<'a>>,
    segments: Vec<Segment>,
    /// By the name that the text has.
    symbols: HashMap<String, Vec<Symbol<'a>>>,
    /// Whether the build is known to be the one that ran.
    is_sure: bool,
}

fn require(holds: bool) -> Result<(), Contradiction> {
    holds.then_some(()).ok_or(Contradiction)
}

/// Without what printers add to a name: a version, Rust's hashes, and glog's empty parameters.
fn plain_name(name: &str) -> String {
    let name = name.split('@').next().unwrap_or(name).trim_end_matches("()");
    let is_hash = |text: &str| text.len() >= 12 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let name = name.rsplit_once("::h").filter(|(_, hash)| is_hash(hash)).map_or(name, |(name, _)| name);
    let parts = name.split('[').enumerate().map(|(position, part)| match part.split_once(']') {
        _ if position == 0 => part.into(),
        Some((hash, rest)) if is_hash(hash) => rest.into(),
        _ => format!("[{part}"),
    });
    parts.collect::<Vec<String>>().concat()
}

impl<'a> Trial<'a> {
    pub fn new(build: &'a Build, stack: &Stack, positions: &[usize], is_sure: bool) -> Self {
        let image = build.elf.as_ref().and_then(|elf| elf.image()).filter(|image| !image.is_debug_only());
        let segments = build.module.indexed().map(|it| it.segments()).unwrap_or_default();
        let mut symbols = HashMap::default();
        for frame in positions.iter().map(|&position| &stack.entries[position].frame) {
            if !frame.name.is_empty()
                && (!is_sure || frame.offset.is_none())
                && !symbols.contains_key(&frame.name)
            {
                let name = plain_name(&frame.name);
                let named = build.module.symbols_named(&name).ok().filter(|found| !found.is_empty());
                let mut found =
                    named.or_else(|| build.module.symbols_demangled_as(&name).ok()).unwrap_or_default();
                found.retain(|symbol| symbol.is_code);
                symbols.insert(frame.name.clone(), found);
            }
        }
        Self { build, image, segments, symbols, is_sure }
    }

    fn named(&self, frame: &CrashFrame) -> &[Symbol<'a>] {
        self.symbols.get(&frame.name).map_or(&[], Vec::as_slice)
    }

    fn code(&self) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(|segment| segment.is_code())
    }

    /// A return address may lie just past the code.
    fn is_in_code(&self, link: u64) -> bool {
        self.code().any(|it| link.checked_sub(it.address).is_some_and(|offset| offset <= it.memory_size))
    }

    /// `positions` are those of the file's frames in `stack`.
    pub fn run(&self, stack: &mut Stack, positions: &[usize]) -> Result<Fit, Contradiction> {
        let (mut fit, mut bare) = (Fit::default(), Vec::new());
        let own_id = self.build.module.build_id().map(ToString::to_string).unwrap_or_default();
        for &position in positions {
            let frame = &stack.entries[position].frame;
            require(own_id.starts_with(&frame.build_id))?;
            fit.has_evidence |= frame.build_id.len() >= ENOUGH_DIGITS;
            match self.link_of(frame)? {
                Some(link) => fit.links.push((position, link)),
                None => bare.extend(
                    frame.address.filter(|_| frame.offset.is_none()).map(|address| (position, address)),
                ),
            }
        }
        fit.has_evidence |= self.check(stack, &fit.links)?;
        if !bare.is_empty() {
            self.place_bare(stack, &bare, &mut fit)?;
        }
        Ok(fit)
    }

    /// `None` if the frame has only a run-time address, or the index lacks what it would take.
    fn link_of(&self, frame: &CrashFrame) -> Result<Option<u64>, Contradiction> {
        let module = &self.build.module;
        let mapped = frame.mapping.filter(|_| !self.segments.is_empty()).map(|(start, size)| {
            let pages = |it: &Segment, page| {
                it.address / page * page
                    ..it.address.saturating_add(it.file_size).div_ceil(page).wrapping_mul(page)
            };
            let mut stretches = self.code().flat_map(|it| PAGE_SIZES.map(|page| pages(it, page)));
            let fitting = stretches.find(|pages: &Range<u64>| pages.end.wrapping_sub(pages.start) == size);
            Some(fitting?.start.wrapping_add(frame.address?.wrapping_sub(start)))
        });
        require(self.is_sure || mapped != Some(None))?;
        Ok(match (frame.offset, frame.offset_in_function) {
            (Some((Origin::Link, offset)), _) => Some(offset),
            (Some((Origin::FirstPage, offset)), _) => {
                let is_movable = module
                    .indexed()
                    .and_then(|it| it.outline().elf_kind())
                    .is_some_and(|it| it.is_position_independent);
                let first = self
                    .segments
                    .first()
                    .map(|it| it.address / PAGE_SIZE * PAGE_SIZE)
                    .or(is_movable.then_some(0));
                first.map(|first| first.wrapping_add(offset))
            }
            (Some((Origin::File, offset)), _) => {
                let link = module.address_of_file_offset(FileOffset(offset)).ok();
                require(link.is_some() || self.segments.is_empty() || self.is_sure)?;
                link.map(|link| link.0)
            }
            (None, Some(offset)) => {
                let links = self.named(frame).iter().map(|symbol| symbol.start.0.wrapping_add(offset));
                let mut links =
                    Vec::from_iter(links.filter(|link| {
                        frame.address.is_none_or(|it| it.wrapping_sub(*link) % PAGE_SIZE == 0)
                    }));
                links.dedup();
                require(!links.is_empty())?;
                links.first().copied().filter(|_| links.len() == 1)
            }
            (None, None) => mapped.flatten(),
        })
    }

    /// Returns whether there is evidence for the build.
    fn check(&self, stack: &mut Stack, links: &[(usize, u64)]) -> Result<bool, Contradiction> {
        if self.is_sure {
            return Ok(true);
        }
        // How a frame reads depends on where the one before it is.
        links.iter().for_each(|&(position, link)| {
            stack.entries[position].places.push((self.build.module.clone(), link))
        });
        let checked = links
            .iter()
            .try_fold(false, |any, &(position, link)| Ok(any | self.check_frame(stack, position, link)?));
        links.iter().for_each(|&(position, _)| drop(stack.entries[position].places.pop()));
        checked
    }

    fn check_frame(&self, stack: &Stack, position: usize, link: u64) -> Result<bool, Contradiction> {
        let (entry, module) = (&stack.entries[position], &self.build.module);
        let frame = &entry.frame;
        require(frame.address.is_none_or(|address| address.wrapping_sub(link) % PAGE_SIZE == 0))?;
        require(self.segments.is_empty() || self.is_in_code(link))?;
        let mut has_evidence = frame.mapping.is_some() && !self.segments.is_empty();

        let (looked_up, reading) = stack.reading(position, module, link);
        let answer_at =
            |link| Place::within(module, Ok(LinkAddress(link))).answer(link, AddressKind::Instruction);
        let named = self.named(frame);
        if !named.is_empty() {
            let holds =
                |symbol: &Symbol<'_>| match (link.checked_sub(symbol.start.0), frame.offset_in_function) {
                    (offset, Some(given)) => offset == Some(given),
                    // A printer takes a symbol without a size to reach as far as the next that it knows.
                    (offset, None) => {
                        offset.is_some_and(|offset| offset <= symbol.extent || symbol.size.is_none())
                    }
                };
            let inlined = answer_at(looked_up.wrapping_sub((reading == Reading::Return).into()));
            let is_inlined = || {
                inlined
                    .frames()
                    .flatten()
                    .any(|it| named.iter().any(|symbol| it.function == Some(symbol.name)))
            };
            require(named.iter().any(holds) || is_inlined())?;
            has_evidence = true;
        }
        let Some(image) = &self.image else { return Ok(has_evidence) };
        if let Some((bytes, before)) = &entry.code {
            // Those before the first byte of the code are of some other mapping.
            let (start, end) =
                (link.wrapping_sub(*before as u64), link.wrapping_add((bytes.len() - before) as u64));
            let own = image
                .loaded_at(start, bytes.len() as u64)
                .filter(|_| self.is_in_code(start) && self.is_in_code(end));
            require(own.is_none_or(|own| *own == **bytes))?;
        }
        if stack.pointer(position) == Pointer::Return && entry.is_trampoline() != Some(true) {
            let returned_to = link.wrapping_add(entry.step(module));
            // `makecontext` and Go put a function's own start on a stack.
            let is_planted = || {
                answer_at(returned_to).symbol.is_some_and(|it| {
                    ["__start_context", "runtime.goexit"]
                        .iter()
                        .any(|name| it.name.starts_with(name.as_bytes()))
                })
            };
            let follows_call = image.follows_call(returned_to);
            require(follows_call != Some(false) || is_planted())?;
            require(self.may_be_caller(stack, position, returned_to) != Some(false))?;
            has_evidence |= follows_call == Some(true);
        }
        Ok(has_evidence)
    }

    /// Whether the call of the frame at `position` can lead to the frame before it. `None` if the code does not tell.
    fn may_be_caller(&self, stack: &Stack, position: usize, returned_to: u64) -> Option<bool> {
        let (module, image) = (&self.build.module, self.image.as_ref()?);
        let inner = &stack.entries[position.checked_sub(1)?];
        // Sanitizers walk by frame pointers, which may skip a frame. A frame without a number may follow another stack's last.
        let is_whole = matches!(inner.frame.printer, Printer::Unwinder | Printer::Debugger)
            && stack.entries[position].frame.is_next;
        let (_, link) = inner.places.last().filter(|(own, _)| is_whole && Arc::ptr_eq(own, module))?;
        let symbol_at = |link| module.symbol(LinkAddress(link)).ok().flatten();
        let start = image.callee(returned_to)?;
        let function = start..start.checked_add(symbol_at(start).filter(|it| it.start.0 == start)?.size?)?;
        let is_target = |target, is_far| {
            if is_far {
                self.is_in_code(target)
            } else {
                symbol_at(target).is_some_and(|it| it.start.0 == target)
            }
        };
        // A handler for an exception may lie in a cold part, which nothing jumps to.
        let is_cold = symbol_at(link.wrapping_sub(1)).is_some_and(|it| it.name.to_string().contains(".cold"));
        Some(
            (function.start..=function.end).contains(link)
                || is_cold
                || image.may_jump_away(function, is_target),
        )
    }

    /// Frames that have only a run-time address. Those with names show where a movable file was loaded.
    fn place_bare(
        &self,
        stack: &mut Stack,
        bare: &[(usize, u64)],
        fit: &mut Fit,
    ) -> Result<(), Contradiction> {
        let kind = self.build.module.indexed().and_then(|it| it.outline().elf_kind());
        let has_code = |link| {
            if self.segments.is_empty() {
                matches!(self.build.module.symbol(LinkAddress(link)), Ok(Some(it)) if it.is_code)
            } else {
                self.is_in_code(link)
            }
        };
        let under = |bias: u64| {
            Vec::from_iter(
                bare.iter()
                    .map(|&(position, address)| (position, address.wrapping_sub(bias)))
                    .filter(|it| has_code(it.1)),
            )
        };
        if kind.is_some_and(|kind| !kind.is_position_independent) {
            let links = under(0);
            fit.has_evidence |= self.check(stack, &links)?;
            fit.links.extend(links);
            return Ok(());
        }
        let mut claims = HashMap::<usize, Vec<u64>>::default();
        for links in self.biases(stack, bare).into_iter().map(under) {
            if self.check(stack, &links).is_ok() {
                links.into_iter().for_each(|(position, link)| claims.entry(position).or_default().push(link));
            }
        }
        // A text may have several runs of a program, each with its own load address.
        let links = Vec::from_iter(
            claims
                .into_iter()
                .filter(|(_, links)| links.len() == 1)
                .map(|(position, links)| (position, links[0])),
        );
        fit.has_evidence |= !links.is_empty();
        fit.links.extend(links);
        Ok(())
    }

    /// The load addresses that put frames in the functions that they name.
    fn biases(&self, stack: &Stack, bare: &[(usize, u64)]) -> Vec<u64> {
        let mut votes = HashMap::<u64, usize>::default();
        let mut seen = HashSet::default();
        for &(position, address) in bare.iter().filter(|(_, address)| seen.insert(*address)) {
            let entry = &stack.entries[position];
            // Another file may have a function of a common name, so one such frame shows little unless it names its file.
            let name = &entry.frame.name;
            let is_common = name != "main" && (!name.contains("::") || name.contains("std::"));
            let weight = if entry.is_bare && is_common { 1 } else { 2 };
            for symbol in self.named(&entry.frame).iter().take(MAX_BIASES) {
                let distance = address.wrapping_sub(symbol.start.0);
                for offset in
                    (distance % PAGE_SIZE..=symbol.extent).step_by(PAGE_SIZE as usize).take(MAX_BIASES)
                {
                    *votes.entry(distance.wrapping_sub(offset)).or_default() += weight;
                }
            }
        }
        let mut biases = Vec::from_iter(votes.into_iter().filter(|&(_, votes)| votes >= 2));
        biases.sort_unstable_by_key(|&(bias, votes)| (std::cmp::Reverse(votes), bias));
        // Those that are tried must include every rival of the best.
        let least = biases.get(MAX_BIASES).map_or(0, |&(_, votes)| votes);
        biases.into_iter().filter(|&(_, votes)| votes > least).map(|(bias, _)| bias).collect()
    }
}
