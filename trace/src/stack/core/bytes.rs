//! A core's bytes. Of one that is compressed or comes through a pipe, what is needed is kept in a temporary file.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::ops::Range;
use std::os::unix::fs::FileExt;

const BLOCK: u64 = 64 << 10;
/// After this many readings from the start, all of it is kept.
const MAX_PASSES: u32 = 4;
/// A block that was not expected is kept with this many after it, as a stack would need.
const READ_AHEAD: u64 = 64;
/// The most that is expanded, and the most of that which is kept. Blocks of zeros take no room.
const MAX_EXPANDED: u64 = 1 << 40;
const MAX_KEPT: u64 = 16 << 30;

pub enum Bytes {
    Plain(File),
    Stream(Box<Stream>),
}

pub struct Stream {
    /// `None` if it cannot be read again.
    source: Option<File>,
    reader: Box<dyn Read>,
    /// The number of the block that `reader` gives next.
    next: u64,
    /// Where it ends, once that has been reached.
    size: Option<u64>,
    passes: u32,
    /// The numbers of the blocks that are to be kept, as runs.
    wanted: BTreeMap<u64, u64>,
    /// Those that have been, with their places in `copy`; `None` for zeros.
    kept: BTreeMap<u64, Option<u64>>,
    /// Once all is kept, the blocks before this one that are not listed are zeros.
    whole_until: u64,
    copy: File,
    copy_size: u64,
}

/// What `file` expands to, and whether it was compressed.
fn expanded(file: File) -> io::Result<(Box<dyn Read>, bool)> {
    Ok(match symidx_builder::decoder(BufReader::with_capacity(BLOCK as usize, file))? {
        Ok(decoder) => (decoder, true),
        // systemd wrote this before version 246.
        Err(mut plain) => match plain.fill_buf()?.starts_with(&[0x04, 0x22, 0x4d, 0x18]) {
            true => (Box::new(lz4_flex::frame::FrameDecoder::new(plain)), true),
            false => (Box::new(plain), false),
        },
    })
}

impl Bytes {
    pub fn new(file: File) -> io::Result<Self> {
        let source = file.metadata()?.is_file().then(|| file.try_clone()).transpose()?;
        match (expanded(file)?, source) {
            ((_, false), Some(file)) => Ok(Self::Plain(file)),
            ((reader, _), source) => {
                let (next, size, wanted, kept, whole_until, copy_size) = Default::default();
                let (passes, copy) = (if source.is_some() { 1 } else { MAX_PASSES }, tempfile::tempfile()?);
                Ok(Self::Stream(
                    Stream { source, reader, next, size, passes, wanted, kept, whole_until, copy, copy_size }
                        .into(),
                ))
            }
        }
    }

    /// Says what will be read, so that one pass can keep all of it.
    pub fn expect(&mut self, offsets: Range<u64>) {
        if let Self::Stream(stream) = self {
            stream.want(offsets.start / BLOCK..offsets.end.div_ceil(BLOCK));
        }
    }

    /// Whether the file reaches far enough to fill `buffer`.
    pub fn read(&mut self, offset: u64, buffer: &mut [u8]) -> io::Result<bool> {
        if offset.checked_add(buffer.len() as u64).is_none_or(|end| end >> 63 != 0) {
            return Ok(false);
        }
        match self {
            Self::Plain(file) => match file.read_exact_at(buffer, offset) {
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(false),
                read => read.map(|()| true),
            },
            Self::Stream(stream) => stream.read(offset, buffer),
        }
    }
}

impl Stream {
    fn want(&mut self, mut blocks: Range<u64>) {
        while let Some((&start, &end)) =
            self.wanted.range(..=blocks.end).next_back().filter(|(_, end)| **end >= blocks.start)
        {
            self.wanted.remove(&start);
            blocks = start.min(blocks.start)..end.max(blocks.end);
        }
        self.wanted.insert(blocks.start, blocks.end);
    }

    fn read(&mut self, mut offset: u64, mut buffer: &mut [u8]) -> io::Result<bool> {
        while !buffer.is_empty() {
            let (piece, rest) = buffer.split_at_mut(buffer.len().min((BLOCK - offset % BLOCK) as usize));
            let place = self.block(offset / BLOCK)?;
            if self.size.is_some_and(|size| offset + piece.len() as u64 > size) {
                return Ok(false);
            }
            match place {
                Some(place) => self.copy.read_exact_at(piece, place + offset % BLOCK)?,
                None => piece.fill(0),
            }
            offset += piece.len() as u64;
            buffer = rest;
        }
        Ok(true)
    }

    fn block(&mut self, number: u64) -> io::Result<Option<u64>> {
        if !self.kept.contains_key(&number)
            && number >= self.whole_until
            && self.size.is_none_or(|size| number * BLOCK < size)
        {
            if let Some(mut source) = self.source.as_ref().filter(|_| number < self.next) {
                source.rewind()?;
                self.reader = expanded(source.try_clone()?)?.0;
                self.next = 0;
                self.passes += 1;
            }
            self.want(number..number + READ_AHEAD);
            self.read_up_to(number)?;
        }
        Ok(self.kept.get(&number).copied().flatten())
    }

    fn read_up_to(&mut self, last: u64) -> io::Result<()> {
        let too_large =
            |what: &str| io::Error::other(format!("too large: {what}; expand it into a file first"));
        let mut block = Vec::with_capacity(BLOCK as usize);
        while self.next <= last {
            if self.next * BLOCK > MAX_EXPANDED {
                return Err(too_large("it expands to over 1 TiB"));
            }
            block.clear();
            match (&mut self.reader).take(BLOCK).read_to_end(&mut block) {
                // What a decoder gave before its input was cut is sound.
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {}
                Err(error) => return Err(io::Error::new(error.kind(), format!("cannot expand it: {error}"))),
                Ok(_) => {}
            }
            let keeps_all = self.passes >= MAX_PASSES;
            let is_wanted =
                self.wanted.range(..=self.next).next_back().is_some_and(|(_, &end)| self.next < end);
            if (keeps_all || is_wanted) && !self.kept.contains_key(&self.next) {
                if block.iter().fold(0, |any, byte| any | byte) != 0 {
                    if self.copy_size >= MAX_KEPT {
                        return Err(too_large("over 16 GiB of it would have to be kept"));
                    }
                    let failed = |error| {
                        io::Error::other(format!(
                            "cannot keep it in {}: {error}",
                            std::env::temp_dir().display()
                        ))
                    };
                    self.copy.write_all_at(&block, self.copy_size).map_err(failed)?;
                    self.kept.insert(self.next, Some(self.copy_size));
                    self.copy_size += BLOCK;
                } else if !keeps_all {
                    self.kept.insert(self.next, None);
                }
            }
            self.next += 1;
            self.whole_until = if keeps_all { self.next } else { 0 };
            if (block.len() as u64) < BLOCK {
                self.size = Some((self.next - 1) * BLOCK + block.len() as u64);
                break;
            }
        }
        Ok(())
    }
}
