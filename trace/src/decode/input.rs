//! Lines of a stream, with a window to look ahead in.

use super::scan::first_piece_size;
use std::collections::VecDeque;
use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};
use symidx_base::text::decode_stream;
use symidx_base::thread::Thread;

const CHUNK_SIZE: usize = 128 << 10;
/// A longer line is taken in pieces, cut between words.
const MAX_LINE: usize = 256 << 10;
/// Looking ahead ends when a live stream has been silent this long,
const MAX_SILENCE: Duration = Duration::from_millis(200);
/// or when a line has been held back this long.
const MAX_DELAY: Duration = Duration::from_millis(800);

/// One of the kernel's lines. A line of the input holds several if their ends were escaped or lost.
#[derive(Clone, Debug, Default)]
pub struct Piece {
    /// Positions in the stream.
    pub range: Range<u64>,
    /// The line of the input that it is in.
    pub line: Range<u64>,
}

/// Text to decode: any bytes, or UTF-16 after a byte-order mark. A thread reads it, so that waiting for more can time out.
#[derive(Debug)]
pub struct Input {
    chunks: Receiver<io::Result<Vec<u8>>>,
    is_live: bool,
    buffer: Vec<u8>,
    /// The position of the buffer's first byte in the stream.
    origin: u64,
    /// Where each chunk in the buffer ends, and when it came.
    arrivals: VecDeque<(u64, Instant)>,
    has_ended: bool,
    error: Option<io::Error>,
}

impl Input {
    /// A pipe, terminal or socket: no line waits long for those after it.
    pub fn live(reader: impl Read + Send + 'static) -> io::Result<Self> {
        Self::new(reader, true)
    }

    /// A file: the result does not depend on how fast it is read.
    pub fn stored(reader: impl Read + Send + 'static) -> io::Result<Self> {
        Self::new(reader, false)
    }

    fn new(reader: impl Read + Send + 'static, is_live: bool) -> io::Result<Self> {
        let (sender, chunks) = mpsc::sync_channel(4);
        Thread::start(c"symidx-input", move || {
            let mut reader = match decode_stream(BufReader::new(reader)) {
                Ok(reader) => reader,
                Err(error) => return drop(sender.send(Err(error))),
            };
            let mut chunk = vec![0; CHUNK_SIZE];
            loop {
                let read = match reader.read(&mut chunk) {
                    Ok(0) => return,
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                    read => read.map(|size| chunk[..size].to_vec()),
                };
                let is_last = read.is_err();
                if sender.send(read).is_err() || is_last {
                    return;
                }
            }
        })?;
        let (buffer, arrivals) = Default::default();
        Ok(Self { chunks, is_live, buffer, origin: 0, arrivals, has_ended: false, error: None })
    }

    /// Where the line at `position` ends, after its line end, if all of it has come.
    fn line_end(&self, position: u64) -> Option<u64> {
        let start = (position - self.origin) as usize;
        let rest = &self.buffer[start..self.buffer.len().min(start + MAX_LINE)];
        // Some consoles end a line with LF and then CR.
        let skipped = usize::from(rest.starts_with(b"\r") && self.buffer[..start].ends_with(b"\n"));
        let is_all = self.has_ended || rest.len() == MAX_LINE;
        let size = match memchr::memchr2(b'\n', b'\r', &rest[skipped..]).map(|found| found + skipped) {
            // Others put several CRs before the LF.
            Some(found) => match rest[found..].iter().take(8).position(|&byte| byte != b'\r') {
                Some(returns) if rest[found + returns] == b'\n' => found + returns + 1,
                None if !is_all && rest.len() - found < 8 => return None,
                _ => found + 1,
            },
            None if rest.len() == MAX_LINE => memchr::memrchr(b' ', rest).map_or(MAX_LINE, |space| space + 1),
            None if self.has_ended && !rest.is_empty() => rest.len(),
            None => return None,
        };
        Some(position + size as u64)
    }

    /// The piece after `last`, if all of its line has come.
    pub(super) fn piece_after(&self, last: &Piece) -> Option<Piece> {
        let start = last.range.end;
        let line = if start < last.line.end { last.line.clone() } else { start..self.line_end(start)? };
        let size = first_piece_size(self.bytes(&(start..line.end)));
        Some(Piece { range: start..start + size as u64, line })
    }

    pub(super) fn bytes(&self, range: &Range<u64>) -> &[u8] {
        &self.buffer[(range.start - self.origin) as usize..(range.end - self.origin) as usize]
    }

    /// Waits for more, forgetting what is before `current`. Returns false at the end.
    pub(super) fn read_on(&mut self, current: u64) -> bool {
        self.receive(current, None)
    }

    /// As [`read_on`](Self::read_on), but also gives up when the line at `current` is due.
    pub(super) fn read_ahead(&mut self, current: u64) -> bool {
        let came = self.arrivals.get(self.arrivals.partition_point(|&(end, _)| end <= current));
        let due =
            came.zip(self.arrivals.back()).map(|(came, last)| (came.1 + MAX_DELAY).min(last.1 + MAX_SILENCE));
        self.receive(current, due.filter(|_| self.is_live))
    }

    pub(super) fn is_live(&self) -> bool {
        self.is_live
    }

    /// Whether reading more could take a while.
    pub(super) fn may_wait(&self) -> bool {
        self.is_live
            && !self.has_ended
            && self.arrivals.back().is_some_and(|last| last.1.elapsed() < MAX_SILENCE)
    }

    /// The error that ended the stream, if one did.
    pub(super) fn finish(self) -> io::Result<()> {
        self.error.map_or(Ok(()), Err)
    }

    fn receive(&mut self, current: u64, deadline: Option<Instant>) -> bool {
        if self.has_ended {
            return false;
        }
        let received = match deadline {
            Some(deadline) => self.chunks.recv_timeout(deadline.saturating_duration_since(Instant::now())),
            None => self.chunks.recv().map_err(RecvTimeoutError::from),
        };
        match received {
            Ok(Ok(chunk)) => self.append(current, &chunk),
            Ok(Err(error)) => {
                self.error = Some(error);
                self.has_ended = true;
            }
            Err(RecvTimeoutError::Disconnected) => self.has_ended = true,
            Err(RecvTimeoutError::Timeout) => return false,
        }
        true
    }

    fn append(&mut self, current: u64, chunk: &[u8]) {
        // The byte before a line tells how the last one ended.
        let done = (current.saturating_sub(1) - self.origin) as usize;
        if done >= self.buffer.len() / 2 {
            self.buffer.drain(..done);
            self.origin += done as u64;
        }
        self.buffer.extend_from_slice(chunk);
        self.arrivals.drain(..self.arrivals.partition_point(|&(end, _)| end <= current));
        self.arrivals.push_back((self.origin + self.buffer.len() as u64, Instant::now()));
    }
}
