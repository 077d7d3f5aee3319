//! The forms of a recording, each opened as one or more streams of records.

use crate::fields::Fields;
use crate::sample::Formats;
use crate::stream::{FileParts, PIPE_HEADER_SIZE, split_file};
use linux_perf_data::{Endianness, Feature, PerfFile};
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;
use symidx_base::Watched;

const LITTLE_MAGIC: &[u8] = b"PERFILE2";
const BIG_MAGIC: &[u8] = b"2ELIFREP";
/// Records are sorted in memory, a round at a time. A longer round than this is ended early.
const MAX_ROUND_SIZE: usize = 256 << 20;
/// A file of a folder has no rounds. It is of one ring buffer, and so very nearly in order.
const BUFFER_ROUND_SIZE: usize = 256 << 10;

/// Whether a file that starts with `start` is one.
pub fn is_perf_data(start: &[u8]) -> bool {
    start.starts_with(LITTLE_MAGIC) || start.starts_with(BIG_MAGIC)
}

/// Where a recording is.
pub enum Input<'a> {
    /// In a regular file.
    File(File),
    /// In a pipe, or behind a decompressor.
    Stream(Box<dyn Read + 'a>),
    /// In what `perf record --threads` or `--kcore` writes.
    Folder(&'a Path),
}

/// Records, after the pipe form's header.
pub struct Part<'a> {
    pub start: Vec<u8>,
    pub records: Box<dyn Read + 'a>,
    pub max_round_size: usize,
}

pub struct Opened<'a> {
    pub endian: Endianness,
    pub is_pipe: bool,
    /// At least one.
    pub parts: Vec<Part<'a>>,
    /// The rest are as in [`FileParts`].
    pub positions: Vec<usize>,
    pub formats: Vec<Formats>,
    pub end: Option<PerfFile>,
}

fn refused(why: impl Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why.to_string())
}

pub fn damaged(why: impl Display) -> io::Error {
    refused(format_args!("damaged perf.data: {why}"))
}

/// Reads the pipe form's header, or as much of the file form's. Gives it, the byte order, and whether it is the former.
fn read_start(input: impl Read) -> io::Result<(Vec<u8>, Endianness, bool)> {
    let mut start = Vec::new();
    input.take(PIPE_HEADER_SIZE).read_to_end(&mut start)?;
    if !is_perf_data(&start) {
        return Err(refused("not perf.data"));
    }
    let endian =
        if start.starts_with(LITTLE_MAGIC) { Endianness::LittleEndian } else { Endianness::BigEndian };
    let is_pipe = Fields { rest: &start[LITTLE_MAGIC.len()..], endian }.word() == Some(PIPE_HEADER_SIZE);
    Ok((start, endian, is_pipe))
}

impl<'a> Input<'a> {
    /// `start` has been read from `file`, which may be a pipe.
    pub fn resume(start: &'a [u8], file: File) -> io::Result<Self> {
        Ok(if file.metadata()?.is_file() {
            Self::File(file)
        } else {
            Self::Stream(Box::new(start.chain(file)))
        })
    }

    pub(crate) fn open(self, on_read: &'a dyn Fn(u64)) -> io::Result<Opened<'a>> {
        match self {
            Self::File(file) => {
                let opened = open_file(file, on_read)?;
                let is_of_folder = |end: &PerfFile| end.feature_section_data(Feature::DIR_FORMAT).is_some();
                if opened.end.as_ref().is_some_and(is_of_folder) {
                    return Err(refused("it is only a part of a recording: give the folder that it is in"));
                }
                Ok(opened)
            }
            Self::Stream(mut stream) => match read_start(&mut stream)? {
                (start, endian, true) => Ok(Opened::pipe(start, stream, endian)),
                // The file form has what is needed first at its end.
                (start, ..) => Self::File(copy_of(start.chain(stream))?).open(&|_| {}),
            },
            Self::Folder(folder) => open_folder(folder, on_read),
        }
    }
}

impl<'a> Opened<'a> {
    fn pipe(start: Vec<u8>, records: Box<dyn Read + 'a>, endian: Endianness) -> Self {
        let parts = vec![Part { start, records, max_round_size: MAX_ROUND_SIZE }];
        Self { endian, is_pipe: true, parts, positions: Vec::new(), formats: Vec::new(), end: None }
    }
}

fn open_file(mut file: File, on_read: &dyn Fn(u64)) -> io::Result<Opened<'_>> {
    file.rewind()?;
    let (start, endian, is_pipe) = read_start(&file)?;
    if is_pipe {
        return Ok(Opened::pipe(start, Box::new(Watched(file, on_read)), endian));
    }
    let FileParts { start, positions, formats, records, end } =
        split_file(file, endian).ok_or_else(|| damaged("its header is cut short, or makes no sense"))?;
    let records = Box::new(Watched(records, on_read));
    Ok(Opened { is_pipe, positions, formats, end, ..Opened::pipe(start, records, endian) })
}

/// `data` has the header and what perf wrote itself. Each `data.N` has the records of one ring buffer.
fn open_folder<'a>(folder: &Path, on_read: &'a dyn Fn(u64)) -> io::Result<Opened<'a>> {
    let open = |name: &str| match File::open(folder.join(name)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        opened => opened.map(Some).map_err(|error| io::Error::new(error.kind(), format!("{name}: {error}"))),
    };
    let main = open("data")?.ok_or_else(|| refused("a folder, and not one that `perf record` wrote"))?;
    let mut opened = open_file(main, on_read)?;
    while let Some(file) = open(&format!("data.{}", opened.parts.len() - 1))? {
        let start = opened.parts[0].start.clone();
        let records = Box::new(Watched(file, on_read));
        opened.parts.push(Part { start, records, max_round_size: BUFFER_ROUND_SIZE });
    }
    Ok(opened)
}

/// A stream that ends early gives a file that was cut off.
fn copy_of(mut stream: impl Read) -> io::Result<File> {
    let unkept = |error: io::Error| {
        let folder = std::env::temp_dir();
        io::Error::new(error.kind(), format!("cannot keep a copy in {}: {}", folder.display(), error.kind()))
    };
    let mut copy = tempfile::tempfile().map_err(unkept)?;
    match io::copy(&mut stream, &mut copy) {
        Err(error) if error.kind() == io::ErrorKind::StorageFull => Err(unkept(error)),
        Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => Err(error),
        _ => Ok(copy),
    }
}
