//! Lines of a stream, with a window to look ahead in.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

const CHUNK_SIZE: usize = 128 << 10;
/// A longer line is taken in pieces, cut between words.
const MAX_LINE: usize = 256 << 10;
/// Looking ahead ends when a live stream has been silent this long,
const MAX_SILENCE: Duration = Duration::from_millis(200);
/// or when a line has been held back this long.
const MAX_DELAY: Duration = Duration::from_millis(800);

/// Text to decode. A thread reads it, so that waiting for more can time out.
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

    fn new(mut reader: impl Read + Send + 'static, is_live: bool) -> io::Result<Self> {
        let (sender, chunks) = mpsc::sync_channel(4);
        std::thread::Builder::new().spawn(move || {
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

    /// The line at `position`, with its line end, if all of it has come.
    pub(super) fn line_at(&self, position: u64) -> Option<&[u8]> {
        let rest = &self.buffer[(position - self.origin) as usize..];
        let rest = &rest[..rest.len().min(MAX_LINE)];
        let end = match memchr::memchr(b'\n', rest) {
            Some(newline) => newline + 1,
            None if rest.len() == MAX_LINE => memchr::memrchr(b' ', rest).map_or(MAX_LINE, |space| space + 1),
            None if self.has_ended && !rest.is_empty() => rest.len(),
            None => return None,
        };
        Some(&rest[..end])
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
            Ok(Err(error)) => (self.error, self.has_ended) = (Some(error), true),
            Err(RecvTimeoutError::Disconnected) => self.has_ended = true,
            Err(RecvTimeoutError::Timeout) => return false,
        }
        true
    }

    fn append(&mut self, current: u64, chunk: &[u8]) {
        let done = (current - self.origin) as usize;
        if done >= self.buffer.len() / 2 {
            self.buffer.drain(..done);
            self.origin = current;
        }
        self.buffer.extend_from_slice(chunk);
        self.arrivals.drain(..self.arrivals.partition_point(|&(end, _)| end <= current));
        self.arrivals.push_back((self.origin + self.buffer.len() as u64, Instant::now()));
    }
}
