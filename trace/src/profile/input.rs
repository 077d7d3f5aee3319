//! Tells what kind of recording a file holds, and hands it to that kind's reader.

use super::error::Error;
use super::files::Files;
use super::from_pprof;
use super::options::Options;
use super::perf_data;
use super::recording::Recording;
use super::text;
use crate::pprof;
use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufReader, Cursor, ErrorKind, Read, Seek};
use symidx_base::Watched;
use symidx_perf_data::{Input, is_perf_data};

/// This much tells the kinds apart.
const START_SIZE: u64 = 1024;
/// A compressed recording may expand to this much whatever its own size,
const FREE_SIZE: u64 = 256 << 20;
/// and beyond that by this factor. The stacks of a tight loop are nearly all alike.
const MAX_RATIO: u64 = 5000;

pub fn read(
    mut file: File,
    options: &Options,
    files: &mut Files,
    recording: &mut Recording,
) -> Result<(), Error> {
    let is_stored = file.metadata()?.is_file();
    if is_stored {
        file.rewind()?;
    }
    let start = read_start(&file)?;
    if is_stored && is_perf_data(&start) {
        return perf_data::read(Input::File(file), options, files, recording);
    }
    let taken = Cell::new(0);
    let count = |size| {
        taken.set(taken.get() + size);
        options.report(size);
    };
    let is_cut = Cell::new(false);
    let input = BufReader::with_capacity(64 << 10, Watched(Cursor::new(start).chain(file), count));
    let mut input: Box<dyn Read> = match symidx_builder::decoder(input)? {
        Ok(decoder) => Box::new(Expanding { decoder, taken: &taken, given: 0, is_cut: &is_cut }),
        Err(plain) => Box::new(plain),
    };
    let start = read_start(&mut input)?;
    let input = (&start[..]).chain(input);
    if is_perf_data(&start) {
        perf_data::read(Input::Stream(Box::new(input)), options, files, recording)?;
    } else if pprof::may_start_profile(&start) {
        from_pprof::read(input, options, files, recording)?;
    } else {
        text::read(input, files, recording)?;
    }
    if is_cut.get() {
        recording.warn_of_loss("its compressed data ends early: the whole samples before that are used");
    }
    Ok(())
}

fn read_start(input: impl Read) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    input.take(START_SIZE).read_to_end(&mut start).map(|_| start)
}

/// A decompressor that stops a bomb, and ends quietly where its input was cut off.
struct Expanding<'a> {
    decoder: Box<dyn Read + 'a>,
    taken: &'a Cell<u64>,
    given: u64,
    is_cut: &'a Cell<bool>,
}

impl Read for Expanding<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let size = match self.decoder.read(buffer) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                self.is_cut.set(true);
                0
            }
            Err(error) if error.raw_os_error().is_none() => {
                return Err(io::Error::new(ErrorKind::InvalidData, format!("cannot decompress: {error}")));
            }
            other => other?,
        };
        self.given += size as u64;
        if self.given > FREE_SIZE + MAX_RATIO * self.taken.get() {
            let why = format!("it expands past {} MiB plus {MAX_RATIO} times its size", FREE_SIZE >> 20);
            return Err(io::Error::new(ErrorKind::FileTooLarge, why));
        }
        Ok(size)
    }
}
