//! Many lookups at once.
//!
//! A lookup is a chain of dependent loads: directory, block, function, strings.
//! Taking each step for a group of addresses before the next step lets the
//! group's cache misses overlap.

use crate::frames::{BlockBytes, Fallback, NamedFrame, RawFrame};
use crate::prefetch::prefetch;
use crate::{Error, Frame, Object, Part};
use symidx_format::block::Position;

/// Addresses whose directory entries are fetched together.
const GROUP: usize = 64;
/// How many addresses ahead blocks are fetched. More would overflow the CPU's fill buffers.
const BLOCKS_AHEAD: usize = 4;
/// Frames whose functions, and then whose strings, are fetched together. Longer bursts of prefetches stall.
const QUEUE: usize = 16;

const CORRUPT: Error = Error::Corrupt(Part::Functions);

/// Frames that wait for their function records, each with its address's position.
struct Queue {
    raw: [(usize, RawFrame); QUEUE],
    named: [Result<NamedFrame, Error>; QUEUE],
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
        let mut queue =
            Queue { raw: [(0, empty); QUEUE], named: [Err(CORRUPT); QUEUE], len: 0, failed: None };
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
                    queue.raw[queue.len % QUEUE] = (first + slot, raw);
                    queue.len += 1;
                    if queue.len == QUEUE {
                        self.drain(&mut queue, None, &mut visit);
                    }
                }
                if !matches!(frames.fallback, Fallback::Nothing)
                    && let Some(last) = self.fall_back(frames.fallback)
                {
                    self.drain(&mut queue, Some((first + slot, last)), &mut visit);
                }
            }
        }
        self.drain(&mut queue, None, &mut visit);
    }

    /// Visits the queue's frames, then `last`, for which it must have room.
    ///
    /// It has the only call of `visit`, which the compiler therefore inlines.
    #[inline(never)]
    fn drain(
        &self,
        queue: &mut Queue,
        last: Option<(usize, Result<NamedFrame, Error>)>,
        visit: &mut impl FnMut(usize, Result<Frame<'a>, Error>),
    ) {
        let index = self.index;
        let mut len = core::mem::take(&mut queue.len);
        for (named, &(_, raw)) in queue.named.iter_mut().zip(&queue.raw).take(len) {
            *named = index.name(raw).inspect(|named| named.name.prefetch(index.strings)).ok_or(CORRUPT);
        }
        if let Some(last) = last {
            (queue.raw[len % QUEUE].0, queue.named[len % QUEUE]) = last;
            len += 1;
        }
        for (named, &(position, _)) in queue.named.iter().zip(&queue.raw).take(len) {
            if queue.failed == Some(position) {
                continue;
            }
            let frame = named.and_then(|named| index.finish(&named).ok_or(CORRUPT));
            if frame.is_err() {
                queue.failed = Some(position);
            }
            visit(position, frame);
        }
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

        #[target_feature(enable = "bmi1,bmi2,lzcnt")]
        fn run(work: impl FnOnce()) {
            work();
        }

        if has!("bmi1") && has!("bmi2") && has!("lzcnt") {
            // SAFETY: the CPU has every feature that `run` is compiled for.
            return unsafe { run(work) };
        }
    }
    work();
}
