//! Many lookups at once.
//!
//! A lookup is a chain of dependent loads: directory, block, function, strings.
//! Taking each step for a group of addresses before the next step lets the
//! group's cache misses overlap.

use crate::frames::{BlockBytes, Fallback, NamedFrame, RawFrame};
use crate::prefetch::{prefetch, prefetch_ends};
use crate::{Error, Frame, Object, Part};
use symidx_format::block::Position;

/// Addresses whose directory entries are fetched together.
const GROUP: usize = 64;
/// How many addresses ahead blocks are fetched. More would overflow the CPU's fill buffers.
const BLOCKS_AHEAD: usize = 4;
/// Frames whose functions, and then whose strings, are fetched together.
const QUEUE: usize = 64;

/// Frames that wait for their function records, each with its address's position.
struct Queue<'a> {
    raw: [(usize, RawFrame); QUEUE],
    named: [Option<NamedFrame<'a>>; QUEUE],
    len: usize,
    /// The address whose frames ended in an error.
    failed: Option<usize>,
}

impl<'a> Object<'a> {
    /// Calls `visit` with every frame of every address, and the address's position.
    ///
    /// The calls are those that [`frames`](Self::frames) would give for each
    /// address in turn, but come sooner when the index is not in the CPU's cache.
    pub fn frames_batch(&self, addresses: &[u64], visit: impl FnMut(usize, Result<Frame<'a>, Error>)) {
        with_bit_instructions(
            #[inline(always)]
            || self.batch(addresses, visit),
        );
    }

    #[inline(always)]
    fn batch(&self, addresses: &[u64], mut visit: impl FnMut(usize, Result<Frame<'a>, Error>)) {
        let empty = RawFrame { function: 0, position: Position::Near(0), column: 0 };
        let mut queue = Queue { raw: [(0, empty); QUEUE], named: [None; QUEUE], len: 0, failed: None };
        let mut blocks = [BlockBytes::default(); GROUP];
        for (group, first) in addresses.chunks(GROUP).zip((0..).step_by(GROUP)) {
            for (block, &address) in blocks.iter_mut().zip(group) {
                *block =
                    self.window(address).map_or_else(BlockBytes::default, |window| self.block_bytes(window));
            }
            blocks[..BLOCKS_AHEAD].iter().for_each(BlockBytes::prefetch);

            for (slot, (&address, &block)) in group.iter().zip(&blocks).enumerate() {
                if let Some(ahead) = blocks.get(slot + BLOCKS_AHEAD) {
                    ahead.prefetch();
                }
                let mut frames = self.frames_in(block, address);
                while let Some(raw) = frames.step() {
                    prefetch(self.index.functions.row_address(raw.function));
                    if queue.len >= QUEUE {
                        self.drain(&mut queue, &mut visit);
                    }
                    queue.raw[queue.len % QUEUE] = (first + slot, raw);
                    queue.len += 1;
                }
                if !matches!(frames.fallback, Fallback::Nothing) {
                    self.drain(&mut queue, &mut visit);
                    if let Some(frame) =
                        self.fall_back(frames.fallback).filter(|_| queue.failed != Some(first + slot))
                    {
                        visit(first + slot, frame);
                    }
                }
            }
        }
        self.drain(&mut queue, &mut visit);
    }

    #[inline(always)]
    fn drain(&self, queue: &mut Queue<'a>, visit: &mut impl FnMut(usize, Result<Frame<'a>, Error>)) {
        let waiting = &queue.raw[..queue.len.min(QUEUE)];
        for (named, &(_, raw)) in queue.named.iter_mut().zip(waiting) {
            *named = self.index.name(raw);
            if let Some(named) = named {
                prefetch_ends(named.head);
                prefetch_ends(named.tail);
            }
        }
        for (named, &(position, _)) in queue.named.iter().zip(waiting) {
            if queue.failed == Some(position) {
                continue;
            }
            let frame = named.as_ref().and_then(|named| self.index.finish(named));
            if frame.is_none() {
                queue.failed = Some(position);
            }
            visit(position, frame.ok_or(Error::Corrupt(Part::Functions)));
        }
        queue.len = 0;
    }
}

/// Runs `work`, compiled a second time for CPUs that can shift, mask and count bits in one instruction.
#[inline(always)]
#[allow(unsafe_code)]
fn with_bit_instructions(work: impl FnOnce()) {
    // Only std can ask the CPU.
    #[cfg(all(target_arch = "x86_64", feature = "mmap"))]
    {
        use std::arch::is_x86_feature_detected as has;

        #[target_feature(enable = "bmi1,bmi2,lzcnt,popcnt")]
        fn run(work: impl FnOnce()) {
            work();
        }

        if has!("bmi1") && has!("bmi2") && has!("lzcnt") && has!("popcnt") {
            // SAFETY: the CPU has every feature that `run` is compiled for.
            return unsafe { run(work) };
        }
    }
    work();
}
