//! Address to frames.

use crate::prefetch::{CACHE_LINE, prefetch};
use crate::text::Pieces;
use crate::{Error, Index, Object, Part, Text};
use symidx_format::block::{Block, Position, SharedWidths, Site, WINDOW_BITS, WINDOW_SIZE};
use symidx_format::records::{Span, Window};

/// One function in the chain at an address. What is unknown is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Frame<'a> {
    /// The function's name, mangled.
    pub function: Option<Text<'a>>,
    /// The source file.
    pub file: Option<Text<'a>>,
    /// The address's line in the innermost frame; in the others, the line of the inlined call.
    pub line: Option<u32>,
    /// The column on that line, from 1.
    pub column: Option<u32>,
    /// The line on which the function is declared.
    pub start_line: Option<u32>,
}

/// The frames at one address, innermost first. It ends after an error.
#[derive(Clone, Debug)]
pub struct Frames<'a> {
    pub(crate) object: Object<'a>,
    pub(crate) block: Block<'a>,
    /// The next frame's site; scope 0 when there is none.
    pub(crate) site: Site,
    pub(crate) fallback: Fallback,
}

/// What to yield once no site is left.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Fallback {
    Nothing,
    SymbolAt(u64),
    CorruptBlock,
}

/// A block's bytes, from its start to the end of the section.
#[derive(Clone, Copy, Default)]
pub(crate) struct BlockBytes<'a> {
    bytes: &'a [u8],
    length: usize,
}

impl BlockBytes<'_> {
    /// Whether the window has no block.
    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.length == 0
    }

    /// Starts loading the whole block, so that its cache misses overlap.
    #[inline(always)]
    pub(crate) fn prefetch(&self) {
        // A fixed count costs less than a mispredicted loop, and covers nearly every block.
        for line in 0..7 {
            prefetch(self.bytes.as_ptr().wrapping_add((line * CACHE_LINE).min(self.length)));
        }
    }
}

impl<'a> Object<'a> {
    /// The function at `address` and the calls inlined there, innermost first.
    ///
    /// An address with a symbol and no line information has one frame, with the
    /// symbol's name. A miss has none.
    #[inline]
    pub fn frames(&self, address: u64) -> Frames<'a> {
        let bytes = self.window(address).map_or_else(BlockBytes::default, |window| self.block_bytes(window));
        bytes.prefetch();
        let frames = self.frames_in(bytes, address);
        // The outermost function comes last, and is the least likely to be cached.
        prefetch(self.index.functions.row_address(frames.block.outer_function(0)));
        frames
    }

    /// The directory entries around the block for `address`.
    #[inline(always)]
    pub(crate) fn window(&self, address: u64) -> Option<&'a [Window; 2]> {
        self.window_in(self.record.regions, address)
    }

    #[inline(always)]
    pub(crate) fn window_in(&self, regions: Span, address: u64) -> Option<&'a [Window; 2]> {
        let regions = regions.of(self.index.regions)?;
        let after = regions.partition_point(|region| region.address.get() <= address);
        let region = regions.get(after.checked_sub(1)?)?;
        let within = address.wrapping_sub(region.address.get()) >> WINDOW_BITS;
        if within >= region.windows.count.get().into() {
            return None;
        }
        self.index.windows.get(region.windows.first.get() as usize..)?.get(within as usize..)?.first_chunk()
    }

    #[inline(always)]
    pub(crate) fn block_bytes(&self, [start, end]: &[Window; 2]) -> BlockBytes<'a> {
        BlockBytes {
            bytes: self.index.blocks.get(start.get() as usize..).unwrap_or_default(),
            length: end.get().wrapping_sub(start.get()) as usize,
        }
    }

    /// The block, and whether it is there and of the right size.
    ///
    /// An `Option` would make a lookup set each of the block's fields on two paths.
    #[inline(always)]
    pub(crate) fn block(&self, bytes: BlockBytes<'a>) -> (Block<'a>, bool) {
        let record = self.record;
        let widths =
            SharedWidths { function: record.function_bits, file: record.file_bits, line: record.line_bits };
        let block = Block::read(bytes.bytes, widths);
        (block, block.size() == bytes.length && bytes.length <= bytes.bytes.len())
    }

    #[inline(always)]
    pub(crate) fn frames_in(&self, bytes: BlockBytes<'a>, address: u64) -> Frames<'a> {
        let (block, is_sound) = self.block(bytes);
        let site = if is_sound { block.site_at((address % WINDOW_SIZE) as u32) } else { Site::default() };
        let fallback = match site.scope {
            0 if is_sound || bytes.is_empty() => Fallback::SymbolAt(address),
            0 => Fallback::CorruptBlock,
            _ => Fallback::Nothing,
        };
        Frames { object: *self, block, site, fallback }
    }
}

/// A frame as its block has it, before any other table is read.
#[derive(Clone, Copy)]
pub(crate) struct RawFrame {
    pub function: u32,
    pub position: Position,
    pub column: u32,
}

impl<'a> Frames<'a> {
    /// Takes the next site's frame, and moves on to its caller.
    #[inline(always)]
    pub(crate) fn step(&mut self) -> Option<RawFrame> {
        let site = self.site;
        if site.scope == 0 {
            return None;
        }
        let Some((function, caller)) = self.block.scope(site.scope) else {
            self.site.scope = 0;
            self.fallback = Fallback::CorruptBlock;
            return None;
        };
        self.site = caller;
        Some(RawFrame { function, position: self.block.position(site.line_code), column: site.column })
    }
}

impl Object<'_> {
    /// Takes no reference to the iterator, which can then live in registers.
    #[cold]
    #[inline(never)]
    pub(crate) fn fall_back(self, fallback: Fallback) -> Option<Result<NamedFrame, Error>> {
        match fallback {
            Fallback::Nothing => None,
            Fallback::CorruptBlock => Some(Err(Error::Corrupt(Part::Rows))),
            Fallback::SymbolAt(address) => {
                let symbol = self.symbol(address).transpose()?;
                Some(symbol.map(|symbol| NamedFrame { name: symbol.name.pieces(), ..NamedFrame::default() }))
            }
        }
    }
}

impl<'a> Iterator for Frames<'a> {
    type Item = Result<Frame<'a>, Error>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let index = self.object.index;
        // Both paths end in one `finish`, so that the frame need not pass through memory.
        let named = match self.step() {
            Some(raw) => index.name(raw),
            None => match core::mem::replace(&mut self.fallback, Fallback::Nothing) {
                Fallback::Nothing => return None,
                fallback => match self.object.fall_back(fallback)? {
                    Ok(named) => Some(named),
                    Err(error) => return Some(Err(error)),
                },
            },
        };
        let frame = named.and_then(|named| index.finish(&named));
        if frame.is_none() {
            self.site.scope = 0;
        }
        Some(frame.ok_or(Error::Corrupt(Part::Functions)))
    }
}

impl core::iter::FusedIterator for Frames<'_> {}

/// A frame with its function looked up, and its path not yet.
#[derive(Clone, Copy, Default)]
pub(crate) struct NamedFrame {
    pub name: Pieces,
    file: u32,
    line: u32,
    column: u32,
    start_line: u32,
}

impl<'a> Index<'a> {
    #[inline(always)]
    pub(crate) fn name(&self, raw: RawFrame) -> Option<NamedFrame> {
        let [head, offset, length, home_file, base_line, has_start_line] =
            self.functions.get(raw.function)?;
        let (file, line) = match raw.position {
            Position::Near(lines) => (home_file, base_line.wrapping_add(lines)),
            Position::Far { file, line } => (file, line),
        };
        let name = Pieces::new(self.heads.get(head)?, [offset, length]);
        let start_line = if has_start_line != 0 { base_line } else { 0 };
        Some(NamedFrame { name, file, line, column: raw.column, start_line })
    }

    /// The paths of the source files that it names.
    pub fn source_files(&self) -> impl Iterator<Item = Text<'a>> {
        let path = |file| Pieces::new([0, 0], self.files.get(file)?).of(self.strings)?.non_empty();
        (0..self.files.len()).filter_map(path)
    }

    #[inline(always)]
    pub(crate) fn finish(&self, named: &NamedFrame) -> Option<Frame<'a>> {
        let path = Pieces::new([0, 0], self.files.get(named.file)?);
        let known = |value: u32| (value != 0).then_some(value);
        Some(Frame {
            function: named.name.of(self.strings)?.non_empty(),
            file: path.of(self.strings)?.non_empty(),
            line: known(named.line),
            column: known(named.column),
            start_line: known(named.start_line),
        })
    }
}
