//! Walks a thread's stack by the rules of a space's modules.

use super::Space;
use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;
use symidx_model::{Miss, Reason};
use symidx_reader::Error;
use symidx_reader::unwind::{
    Architecture, Cfa, Registers, Rule, Saved, StackCopy, StackFrame, Stop, Unwinder,
};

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
        // The memory, and the last frame's stack pointer.
        let shared = Rc::new((RefCell::new(read), Cell::new(0)));
        let [memory, seen] = [shared.clone(), shared.clone()];
        let frames = Unwinder::with_memory(
            registers,
            move |address| memory.0.borrow_mut()(address),
            move |address| {
                let Some(rule) = find_rule(address)?.or_else(|| other_rule(address)) else {
                    // On aarch64, a frame's record may be anywhere in it.
                    is_stack_pointer_lost = architecture == Architecture::Aarch64;
                    return Ok(Some(Rule::of_frame_pointer(architecture)));
                };
                let is_caller =
                    shared.1.get() != registers.stack_pointer() && architecture == Architecture::X86_64;
                let rule = is_caller
                    .then(|| of_lazy_binding(rule, shared.1.get(), &mut *shared.0.borrow_mut()))
                    .flatten()
                    .unwrap_or(rule);
                let is_lost = std::mem::take(&mut is_stack_pointer_lost) && !rule.is_outermost();
                Ok(if is_lost {
                    rule.by_frame_pointer(architecture)
                } else {
                    Some(as_popped(rule, architecture))
                })
            },
        );
        frames.inspect(move |frame| frame.iter().for_each(|frame| seen.1.set(frame.sp)))
    }

    /// The same, in a copy of the stack. A walk of more frames than the copy can hold ends in [`Stop::NoProgress`].
    pub fn unwind_copy(
        &self,
        registers: Registers,
        stack: StackCopy<'_>,
        other_rule: impl FnMut(u64) -> Option<Rule>,
    ) -> impl Iterator<Item = Result<StackFrame, Stop>> {
        // The innermost frame, and a caller in the link register, take no room in it.
        let most = stack.max_frames() + 2;
        let frames =
            self.unwind_with_frame_pointers(registers, move |address| stack.word(address), other_rule);
        frames.take(most + 1).enumerate().map(move |(depth, frame)| match frame {
            Ok(_) if depth == most => Err(Stop::NoProgress),
            frame => frame,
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
            let rule = module.indexed().map_or(Ok(None), |indexed| indexed.outline().unwind_rule(link.0))?;
            if let Some((known, rule)) =
                known.as_mut().filter(|known| known.len() < MAX_KNOWN_RULES).zip(rule)
            {
                known.insert(address, rule);
            }
            Ok(rule)
        }
    }

    /// Whether anything is at `address`, as must be at a return address.
    pub fn is_mapped(&self, address: u64) -> bool {
        self.mappings().is_none_or(|mappings| mappings.at(address).is_some())
    }

    /// Why the module at `address` has no unwind rows at all, if it has none.
    pub fn why_no_unwind_rows(&self, address: u64) -> Option<Miss> {
        let module = self.map.locate_for_unwinding(address).module?;
        let why =
            "the file is not here, and its index has no unwind rows; run `symidx store add --unwind` on it";
        let lacks_rows = module.indexed().is_some_and(|indexed| !indexed.outline().has_unwind_rows());
        let with_advice = |miss: &Miss| match miss.reason {
            Reason::MissingSymbols => {
                miss.reason.because(format_args!("{miss}; to unwind without the file, add it with --unwind"))
            }
            _ => miss.clone(),
        };
        module.miss().map(with_advice).or_else(|| lacks_rows.then(|| Reason::MissingComponent.because(why)))
    }
}

/// glibc's `_dl_runtime_resolve` keeps its frame in rbx, which rows do not restore. The function that it calls has pushed
/// that with up to five other registers, and those point past the frame or elsewhere.
fn of_lazy_binding(mut rule: Rule, sp: u64, read: impl FnMut(u64) -> Option<u64>) -> Option<Rule> {
    const RBX: u8 = 3;
    const FRAME_SIZE: i32 = 32;
    /// It saves the vector registers below its frame.
    const SAVED_SIZES: Range<u64> = 512..16 << 10;
    (rule.cfa == Cfa::Register { register: RBX, offset: FRAME_SIZE }).then_some(())?;
    let pushed = (2..8).map(|slot| sp.wrapping_sub(8 * slot)).filter_map(read);
    let distance = pushed.map(|value| value.wrapping_sub(sp)).filter(|it| SAVED_SIZES.contains(it)).min()?;
    rule.cfa = Cfa::Register {
        register: Architecture::X86_64.stack_pointer(),
        offset: distance as i32 + FRAME_SIZE,
    };
    Some(rule)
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
