//! Lines of text, written without stdio.

use crate::system::{Signals, call, signal_bit};
use arrayvec::ArrayVec;
use core::ffi::c_int;
use core::fmt::{self, Write};

/// A pipe takes this much in one piece.
const BUFFER_SIZE: usize = libc::PIPE_BUF;
/// A reader that has stopped must not keep a crashed program alive.
const MAX_WAIT_SECONDS: i64 = 5;

pub enum Sink<'a> {
    Descriptor(c_int),
    Buffer(&'a mut [u8]),
}

/// Text that is written to it has its control characters escaped.
pub struct Output<'a> {
    sink: Sink<'a>,
    pending: ArrayVec<u8, BUFFER_SIZE>,
    written: usize,
    /// The length of the whole lines.
    whole: usize,
    has_failed: bool,
}

impl<'a> Output<'a> {
    pub fn new(sink: Sink<'a>) -> Self {
        Self { sink, pending: ArrayVec::new(), written: 0, whole: 0, has_failed: false }
    }

    pub fn end_line(&mut self) {
        self.add(b"\n");
        self.flush();
        self.whole = if self.has_failed { self.whole } else { self.written };
    }

    /// The length of the lines that were written. `None` if a descriptor failed.
    pub fn finish(&self) -> Option<usize> {
        (!self.has_failed || matches!(self.sink, Sink::Buffer(_))).then_some(self.whole)
    }

    fn add(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            if self.pending.is_full() {
                self.flush();
            }
            self.pending.push(byte);
        }
    }

    fn flush(&mut self) {
        let (bytes, start) = (&self.pending[..], self.written);
        self.has_failed = self.has_failed
            || match &mut self.sink {
                Sink::Descriptor(descriptor) => write_all(*descriptor, bytes).is_none(),
                Sink::Buffer(buffer) => {
                    buffer.get_mut(start..start + bytes.len()).map(|it| it.copy_from_slice(bytes)).is_none()
                }
            };
        self.written += bytes.len();
        self.pending.clear();
    }
}

impl Write for Output<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for character in text.chars() {
            if character.is_control() {
                character.escape_default().for_each(|part| self.add(&[part as u8]));
            } else {
                self.add(character.encode_utf8(&mut [0; 4]).as_bytes());
            }
        }
        Ok(())
    }
}

/// All signals are blocked meanwhile.
fn write_all(descriptor: c_int, mut bytes: &[u8]) -> Option<()> {
    while !bytes.is_empty() {
        let mut wanted = libc::pollfd { fd: descriptor, events: libc::POLLOUT, revents: 0 };
        let mut time = libc::timespec { tv_sec: MAX_WAIT_SECONDS, tv_nsec: 0 };
        // SAFETY: each pointer is to as much as the call is told.
        let result = unsafe {
            if descriptor < 0 || call!(SYS_ppoll, &raw mut wanted, 1, &raw mut time, 0, 0) == Ok(0) {
                return None;
            }
            call!(SYS_write, descriptor, bytes.as_ptr(), bytes.len())
        };
        match result {
            Ok(length @ 1..) => bytes = bytes.get(length..)?,
            Err(libc::EINTR) => {}
            Err(libc::EPIPE) => return discard(libc::SIGPIPE),
            Err(libc::EFBIG) => return discard(libc::SIGXFSZ),
            _ => return None,
        }
    }
    Some(())
}

/// The signal that a failed write has raised would end the program in place of its own.
fn discard(signal: c_int) -> Option<()> {
    let (signals, now) = (signal_bit(signal), libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: it reads only those two.
    let _ =
        unsafe { call!(SYS_rt_sigtimedwait, &raw const signals, 0, &raw const now, size_of::<Signals>()) };
    None
}
