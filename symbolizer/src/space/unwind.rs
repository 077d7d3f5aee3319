//! Walks a thread's stack by the rules of a space's modules.

use super::Space;
use symidx_model::{Miss, Reason};
use symidx_reader::Error;
use symidx_reader::unwind::{Architecture, Cfa, Registers, Rule, Saved, StackFrame, Stop, Unwinder};

const MAX_KNOWN_RULES: usize = 1 << 16;

impl Space {
    /// The frames of a thread's stack, innermost first. `read` gives the 8 bytes at an address, as a number.
    ///
    /// It ends after the outermost frame, or after one [`Stop`] that says why it cannot go on. A process's unwind rows
    /// come from the store or from its files. A file's or a kernel's index must hold them.
    pub fn unwind(
        &self,
        registers: Registers,
        read: impl FnMut(u64) -> Option<u64>,
    ) -> impl Iterator<Item = Result<StackFrame, Stop>> {
        Unwinder::with_memory(registers, read, self.rule_finder())
    }

    /// As [`unwind`](Self::unwind), but code that no row covers is asked of `other_rule`, as a JIT's may be. If that has
    /// none either, it is taken to keep a frame pointer. Where it does not, the walk skips a frame or stops.
    pub fn unwind_with_frame_pointers(
        &self,
        registers: Registers,
        read: impl FnMut(u64) -> Option<u64>,
        mut other_rule: impl FnMut(u64) -> Option<Rule>,
    ) -> impl Iterator<Item = Result<StackFrame, Stop>> {
        let architecture = registers.architecture();
        let mut find_rule = self.rule_finder();
        let mut is_stack_pointer_lost = false;
        Unwinder::with_memory(registers, read, move |address| {
            let Some(rule) = find_rule(address)?.or_else(|| other_rule(address)) else {
                // On aarch64, a frame's record may be anywhere in it.
                is_stack_pointer_lost = architecture == Architecture::Aarch64;
                return Ok(Some(frame_pointer_rule(architecture)));
            };
            let is_lost = std::mem::take(&mut is_stack_pointer_lost) && !rule.is_outermost();
            Ok(if is_lost {
                by_frame_pointer(rule, architecture)
            } else {
                Some(as_popped(rule, architecture))
            })
        })
    }

    fn rule_finder(&self) -> impl FnMut(u64) -> Result<Option<Rule>, Error> {
        let mut known = self.rules.try_lock().ok();
        move |address| {
            if let Some(rule) = known.as_ref().and_then(|known| known.get(&address)) {
                return Ok(Some(*rule));
            }
            let Some((module, link)) = self.map.locate_for_unwinding(address).linked() else {
                return Ok(None);
            };
            let rule = module.indexed().map_or(Ok(None), |indexed| indexed.object().unwind_rule(link.0))?;
            if let Some((known, rule)) =
                known.as_mut().filter(|known| known.len() < MAX_KNOWN_RULES).zip(rule)
            {
                known.insert(address, rule);
            }
            Ok(rule)
        }
    }

    /// Why the module at `address` has no unwind rows at all, if it has none.
    pub fn why_no_unwind_rows(&self, address: u64) -> Option<Miss> {
        let module = self.map.locate_for_unwinding(address).module?;
        let why =
            "the file is not here, and its index has no unwind rows; run `symidx store add --unwind` on it";
        let lacks_rows = module.indexed().is_some_and(|indexed| !indexed.object().has_unwind_rows());
        module.miss().cloned().or_else(|| lacks_rows.then(|| Reason::MissingComponent.because(why)))
    }
}

/// The frame pointer leads to its caller's, and the return address follows that.
fn frame_pointer_rule(architecture: Architecture) -> Rule {
    let mut rule = Rule::default();
    rule.cfa = Cfa::Register { register: architecture.frame_pointer(), offset: 16 };
    rule.frame_pointer = Saved::AtCfa(-16);
    rule.return_address = Saved::AtCfa(-8);
    rule.is_return_address_signed = architecture == Architecture::Aarch64;
    rule
}

/// A compiler need not say that an epilogue has restored the frame pointer, and a copy of a stack lacks what was popped.
fn as_popped(mut rule: Rule, architecture: Architecture) -> Rule {
    if let (Cfa::Register { register, offset }, Saved::AtCfa(saved)) = (rule.cfa, rule.frame_pointer)
        && (register, offset, saved) == (architecture.stack_pointer(), 8, -16)
    {
        rule.frame_pointer = Saved::Same;
    }
    rule
}

/// `rule` without the stack pointer, if its function has a frame record.
fn by_frame_pointer(mut rule: Rule, architecture: Architecture) -> Option<Rule> {
    let register = architecture.frame_pointer();
    match (rule.cfa, rule.frame_pointer) {
        (Cfa::Register { register: base, .. }, _) if base == register => {}
        (Cfa::Register { .. }, Saved::AtCfa(offset)) => {
            rule.cfa = Cfa::Register { register, offset: offset.checked_neg()? }
        }
        _ => return None,
    }
    Some(rule)
}
