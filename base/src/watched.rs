//! A reader that reports its progress.

use std::io::{self, Read};

/// Tells a function the size of each piece that is read.
pub struct Watched<R, F>(pub R, pub F);

impl<R: Read, F: Fn(u64)> Read for Watched<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&size| self.1(size as u64))
    }
}
