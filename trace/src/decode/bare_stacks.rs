//! Reads a stack of bare names to its end before any of it is decoded, to learn whose it is.

use super::resolve::Traced;
use super::scan::{Role, Scan, Site};
use super::scout::{Position, Scout};
use crate::stack_owner::{Sign, kernel_frames};
use foldhash::HashMap;
use std::ops::ControlFlow::{Break, Continue};
use symidx_model::is_kernel_address;

/// No stack is longer.
const REACH: u64 = 64 << 10;
const MAX_NAMES: usize = 1 << 16;

#[derive(Default)]
pub struct BareStacks {
    scout: Scout,
    /// How many lines of the current stack are still to come, and how many of those are the kernel's.
    lines_left: usize,
    kernel_lines_left: usize,
    signs: Vec<Sign>,
    by_name: HashMap<Vec<u8>, Sign>,
    generation: u64,
}

/// Whether it has nothing but `NAME+OFFSET`.
pub fn is_bare(site: &Site) -> bool {
    site.role == Role::Sample && site.address.is_none() && site.file.is_none() && site.module.is_none()
}

impl BareStacks {
    /// Whether the line's bare frame, if it has one, is of what is being decoded.
    pub fn is_own<E>(
        &mut self,
        at: &mut Position<'_, impl FnMut() -> Result<(), E>>,
        traced: &Traced,
    ) -> Result<bool, E> {
        if self.lines_left == 0 {
            // Without an index, the frame's lookup says what is missing.
            let lacks_names =
                || traced.boot().is_some_and(|boot| boot.placed().kernel.image().miss().is_some());
            if !at.scanner.scan.sites.first().is_some_and(is_bare) || lacks_names() {
                return Ok(true);
            }
            self.read_stack(at, traced)?;
        }
        let is_kernels = self.kernel_lines_left > 0;
        self.lines_left -= 1;
        self.kernel_lines_left -= usize::from(is_kernels);
        Ok(is_kernels == traced.boot().is_some())
    }

    fn read_stack<E>(
        &mut self,
        at: &mut Position<'_, impl FnMut() -> Result<(), E>>,
        traced: &Traced,
    ) -> Result<(), E> {
        let Self { scout, signs, by_name, generation, .. } = self;
        let now = traced.boot().map_or(0, |boot| boot.generation());
        if std::mem::replace(generation, now) != now || by_name.len() > MAX_NAMES {
            by_name.clear();
        }
        let mut sign_of = |scan: &Scan, text: &[u8]| {
            let Some(site) = scan.sites.first().filter(|site| site.role == Role::Sample) else {
                let frame = text.trim_ascii();
                let is_demangled = text.starts_with(b"  ")
                    && frame.contains(&b'+')
                    && memchr::memmem::find(frame, b"::").is_some();
                return is_demangled.then_some(Sign::Process);
            };
            Some(match (site.name.clone().map(|name| &text[name]), site.address) {
                (Some(name), _) => by_name.get(name).copied().unwrap_or_else(|| {
                    *by_name.entry(name.into()).or_insert(Sign::of_name(name, || traced.has_symbol(name)))
                }),
                (None, Some(address)) if is_kernel_address(address) => Sign::Unknown,
                (None, _) => Sign::Process,
            })
        };
        signs.clear();
        signs.extend(sign_of(&at.scanner.scan, at.scanner.text(at.input.bytes(&at.piece.range))));
        scout.search(at.input, (at.piece, at.scanner), REACH, &mut at.flush, |scan, text| {
            sign_of(scan, text).map(|sign| signs.push(sign)).map_or(Break(()), Continue)
        })?;
        self.lines_left = self.signs.len();
        self.kernel_lines_left = kernel_frames(&self.signs);
        Ok(())
    }
}
