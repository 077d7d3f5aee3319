//! Many lookups at once.
//!
//! A lookup is a chain of dependent loads: directory, block, function, strings.
//! Taking each step for a group of addresses before the next step lets the
//! group's cache misses overlap.

use crate::frames::{BlockBytes, Fallback, RawFrame};
use crate::prefetch::{prefetch, prefetch_ends};
use crate::{Error, Frame, Object, Part};
use symidx_format::block::Position;

/// Addresses whose directory entries are fetched together.
const GROUP: usize = 64;
/// How many addresses ahead blocks are fetched. More would overflow the CPU's fill buffers.
const BLOCKS_AHEAD: usize = 4;
/// Frames whose functions, and then whose strings, are fetched together.
const QUEUE: usize = 32;

/// Frames that wait for their function records.
struct Queue {
    frames: [(usize, RawFrame); QUEUE],
    len: usize,
    /// The address whose frames ended in an error.
    failed: Option<usize>,
}

impl<'a> Object<'a> {
    /// Calls `visit` with every frame of every address, and the address's position.
    ///
    /// The calls are those that [`frames`](Self::frames) would give for each
    /// address in turn, but come sooner when the index is not in the CPU's cache.
    pub fn frames_batch(&self, addresses: &[u64], mut visit: impl FnMut(usize, Result<Frame<'a>, Error>)) {
        let empty = RawFrame { function: 0, position: Position::Near(0), column: 0 };
        let mut queue = Queue { frames: [(0, empty); QUEUE], len: 0, failed: None };
        for (group, first) in addresses.chunks(GROUP).zip((0..).step_by(GROUP)) {
            let mut blocks = [BlockBytes::default(); GROUP];
            for (block, &address) in blocks.iter_mut().zip(group) {
                if let Some(window) = self.window(address) {
                    *block = self.block_bytes(window);
                }
            }
            blocks[..BLOCKS_AHEAD].iter().for_each(BlockBytes::prefetch);

            for (slot, (&address, &block)) in group.iter().zip(&blocks).enumerate() {
                if let Some(ahead) = blocks.get(slot + BLOCKS_AHEAD) {
                    ahead.prefetch();
                }
                let mut frames = self.frames_in(block, address);
                while let Some(raw) = frames.step() {
                    if let Some(record) = self.index.functions.first_byte(raw.function) {
                        prefetch(record);
                    }
                    if queue.len >= QUEUE {
                        self.drain(&mut queue, &mut visit);
                    }
                    queue.frames[queue.len % QUEUE] = (first + slot, raw);
                    queue.len += 1;
                }
                if !matches!(frames.fallback, Fallback::Nothing) {
                    self.drain(&mut queue, &mut visit);
                    if let Some(frame) = frames.next().filter(|_| queue.failed != Some(first + slot)) {
                        visit(first + slot, frame);
                    }
                }
            }
        }
        self.drain(&mut queue, &mut visit);
    }

    #[inline(never)]
    fn drain(&self, queue: &mut Queue, visit: &mut impl FnMut(usize, Result<Frame<'a>, Error>)) {
        let waiting = &queue.frames[..queue.len.min(QUEUE)];
        let mut resolved = [None; QUEUE];
        for (frame, &(_, raw)) in resolved.iter_mut().zip(waiting) {
            *frame = self.index.resolve(raw);
            if let Some(Frame { function: Some(name), .. }) = frame {
                prefetch_ends(name.head);
                prefetch_ends(name.tail);
            }
        }
        for (frame, &(position, _)) in resolved.iter().zip(waiting) {
            if queue.failed == Some(position) {
                continue;
            }
            if frame.is_none() {
                queue.failed = Some(position);
            }
            visit(position, frame.ok_or(Error::Corrupt(Part::Functions)));
        }
        queue.len = 0;
    }
}
