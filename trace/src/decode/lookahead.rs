//! What a line must know before it is decoded, and a later line may say: which kernel, which slide, which build.

use super::answerer::Answerer;
use super::resolve::{Program, Traced, is_raw_kernel_code};
use super::scan::{Fact, Role, Scan, Site};
use super::scout::{Position, Scout};
use std::ops::ControlFlow::{Break, Continue};

/// How far past a line to look for a header or a slide.
const MAX_REACH: u64 = 1 << 20;
/// How far to look for a function of another size. No report is longer.
const SIZE_REACH: u64 = 64 << 10;
/// Once this many sizes have fitted, only reports are checked before they are decoded.
const ENOUGH_SIZES: usize = 1024;

#[derive(Default)]
pub struct Lookahead {
    identity: Scout,
    slide: Scout,
    sizes: Scout,
    chain_form: Scout,
    /// Whether a report has begun, and its header is yet to come.
    awaits_header: bool,
    /// Whether a report has begun whose sizes are unchecked.
    is_new_report: bool,
    sizes_checked: usize,
}

impl Lookahead {
    /// Takes in what the line says of its kernel, and looks ahead for what it still needs.
    pub fn prepare<E>(
        &mut self,
        at: &mut Position<'_, impl FnMut() -> Result<(), E>>,
        answerer: &mut Answerer,
    ) -> Result<(), E> {
        let (boot, scan) = match &mut answerer.traced {
            Traced::Kernel(boot) => (boot, &at.scanner.scan),
            Traced::Program(program) => return self.seek_chain_form(at, program),
        };
        scan.facts.iter().for_each(|fact| boot.learn(fact, &answerer.warnings));
        boot.read_time(at.scanner.text(at.input.bytes(&at.piece.range)));
        self.awaits_header = (self.awaits_header || scan.opens_report) && scan.facts.is_empty();
        self.is_new_report |= scan.opens_report;

        let sites =
            || scan.sites.iter().chain(scan.branches.iter().flat_map(|branch| [&branch.from, &branch.to]));
        if (self.awaits_header || boot.lacks_identity())
            && sites().any(|site| site.name.is_some() || is_raw_kernel_code(site))
        {
            self.awaits_header = false;
            self.seek_identity(at, answerer)?;
        }
        let is_log = |site: &Site| matches!(site.role, Role::Frame | Role::Guess | Role::Fault);
        let lacks_slide = |site: &Site| {
            is_raw_kernel_code(site)
                && answerer.traced.boot().is_some_and(|boot| boot.lacks_slide(is_log(site)))
        };
        if !answerer.options.relative && sites().any(lacks_slide) {
            self.seek_slide(at, answerer)?;
        }
        if (self.sizes_checked < ENOUGH_SIZES || self.is_new_report)
            && !self.sizes.has_passed(at.piece)
            && sites().any(|site| site.size.is_some())
        {
            self.is_new_report = false;
            self.check_sizes(at, answerer)?;
        }
        Ok(())
    }

    fn seek_chain_form<E>(
        &mut self,
        at: &mut Position<'_, impl FnMut() -> Result<(), E>>,
        program: &mut Program,
    ) -> Result<(), E> {
        if !program.learn_chain_form(&at.scanner.scan.sites, at.scanner.text(at.input.bytes(&at.piece.range)))
        {
            return Ok(());
        }
        self.chain_form.search(at.input, (at.piece, at.scanner), MAX_REACH, &mut at.flush, |scan, text| {
            program.learn_chain_form(&scan.sites, text);
            if program.knows_chain_form() { Break(()) } else { Continue(()) }
        })
    }

    fn seek_identity<E>(
        &mut self,
        at: &mut Position<'_, impl FnMut() -> Result<(), E>>,
        answerer: &mut Answerer,
    ) -> Result<(), E> {
        let Traced::Kernel(boot) = &mut answerer.traced else { return Ok(()) };
        // A wrapped header goes on for a few lines.
        let mut lines_left = None;
        self.identity.search(at.input, (at.piece, at.scanner), MAX_REACH, &mut at.flush, |scan, _| {
            if let Some(left) = &mut lines_left {
                if *left == 0 || scan.body.is_logged || !scan.sites.is_empty() {
                    return Break(());
                }
                *left -= 1;
            }
            for fact in &scan.facts {
                match fact {
                    Fact::Boot(_) => return Break(()),
                    Fact::Identity(identity) => {
                        boot.identify(identity, &answerer.warnings);
                        lines_left.get_or_insert(3);
                    }
                    Fact::Slide(_) | Fact::Event(_) => {}
                }
            }
            Continue(())
        })
    }

    fn seek_slide<E>(
        &mut self,
        at: &mut Position<'_, impl FnMut() -> Result<(), E>>,
        answerer: &mut Answerer,
    ) -> Result<(), E> {
        let Traced::Kernel(boot) = &mut answerer.traced else { return Ok(()) };
        self.slide.search(at.input, (at.piece, at.scanner), MAX_REACH, &mut at.flush, |scan, _| {
            scan.facts.iter().try_for_each(|fact| match fact {
                Fact::Boot(_) => Break(()),
                Fact::Identity(identity) if boot.is_other_kernel(identity) => Break(()),
                Fact::Slide(slide) => {
                    boot.slide(*slide, &answerer.warnings);
                    Break(())
                }
                Fact::Identity(_) | Fact::Event(_) => Continue(()),
            })
        })?;
        boot.keep_slide();
        Ok(())
    }

    /// A rebuilt kernel may differ in one function alone, so a report's frames wait for its last.
    fn check_sizes<E>(
        &mut self,
        at: &mut Position<'_, impl FnMut() -> Result<(), E>>,
        answerer: &mut Answerer,
    ) -> Result<(), E> {
        if !answerer.traced.boot().is_some_and(|boot| boot.is_build_in_doubt()) {
            return Ok(());
        }
        self.sizes_checked +=
            answerer.check_sizes(&at.scanner.scan, at.scanner.text(at.input.bytes(&at.piece.range)));
        self.sizes.search(at.input, (at.piece, at.scanner), SIZE_REACH, &mut at.flush, |scan, text| {
            if scan.opens_report || !is_same_kernel(scan, answerer) {
                return Break(());
            }
            self.sizes_checked += answerer.check_sizes(scan, text);
            Continue(())
        })
    }
}

/// Whether a later line is of the kernel that is being decoded. The first header speaks for the frames before it too.
fn is_same_kernel(scan: &Scan, answerer: &mut Answerer) -> bool {
    let Traced::Kernel(boot) = &mut answerer.traced else { return false };
    scan.facts.iter().all(|fact| match fact {
        Fact::Boot(_) => false,
        Fact::Identity(identity) if boot.is_named() && boot.is_other_kernel(identity) => false,
        Fact::Identity(identity) => {
            boot.identify(identity, &answerer.warnings);
            true
        }
        Fact::Slide(_) | Fact::Event(_) => true,
    })
}
