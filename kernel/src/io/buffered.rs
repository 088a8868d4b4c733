//! Buffers in front of readers and writers.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::ops::Range;

use super::{BufRead, ErrorKind, Read, Result, Seek, SeekFrom, Write};

/// A quarter of `std`'s, because a server may hold one of each for 100,000 connections.
const DEFAULT_CAPACITY: usize = 2048;

/// Turns many small reads into few large ones.
#[derive(Debug)]
pub struct BufReader<R> {
    inner: R,
    bytes: Box<[u8]>,
    unread: Range<usize>,
}

impl<R: Read> BufReader<R> {
    /// Buffers `inner` with 2 KiB.
    pub fn new(inner: R) -> Self {
        Self::with_capacity(DEFAULT_CAPACITY, inner)
    }

    /// Buffers `inner` with `capacity` bytes, or with one if that is 0.
    pub fn with_capacity(capacity: usize, inner: R) -> Self {
        Self { inner, bytes: alloc::vec![0; capacity.max(1)].into(), unread: 0..0 }
    }
}

impl<R> BufReader<R> {
    /// The bytes that can be read without waiting.
    #[inline]
    pub fn buffer(&self) -> &[u8] {
        &self.bytes[self.unread.clone()]
    }

    /// The underlying reader.
    pub fn get_ref(&self) -> &R {
        &self.inner
    }

    /// The underlying reader. Reading from it skips what is buffered.
    pub fn get_mut(&mut self) -> &mut R {
        &mut self.inner
    }

    /// Gives the underlying reader back, and drops what is buffered.
    pub fn into_inner(self) -> R {
        self.inner
    }
}

impl<R: Read> Read for BufReader<R> {
    #[inline]
    fn read(&mut self, buf: &mut [u8]) -> Result<usize> {
        if self.unread.is_empty() && buf.len() >= self.bytes.len() {
            return self.inner.read(buf);
        }
        let len = self.fill_buf()?.read(buf)?;
        self.consume(len);
        Ok(len)
    }
}

impl<R: Read> BufRead for BufReader<R> {
    #[inline]
    fn fill_buf(&mut self) -> Result<&[u8]> {
        if self.unread.is_empty() {
            self.unread = 0..self.inner.read(&mut self.bytes)?;
        }
        Ok(self.buffer())
    }

    #[inline]
    fn consume(&mut self, len: usize) {
        self.unread.start += len.min(self.unread.len());
    }
}

impl<R: Seek> Seek for BufReader<R> {
    fn seek(&mut self, to: SeekFrom) -> Result<u64> {
        let position = self.inner.seek(match to {
            SeekFrom::Current(step) => SeekFrom::Current(step.saturating_sub(self.unread.len() as i64)),
            absolute => absolute,
        })?;
        self.unread = 0..0;
        Ok(position)
    }
}

/// Turns many small writes into few large ones. Dropping it flushes, but only [`Write::flush`] can report an error.
#[derive(Debug)]
pub struct BufWriter<W: Write> {
    /// `None` only once `into_inner` has taken it.
    inner: Option<W>,
    bytes: Vec<u8>,
}

impl<W: Write> BufWriter<W> {
    /// Buffers `inner` with 2 KiB.
    pub fn new(inner: W) -> Self {
        Self::with_capacity(DEFAULT_CAPACITY, inner)
    }

    /// Buffers `inner` with `capacity` bytes.
    pub fn with_capacity(capacity: usize, inner: W) -> Self {
        Self { inner: Some(inner), bytes: Vec::with_capacity(capacity) }
    }

    /// The bytes not yet passed on.
    pub fn buffer(&self) -> &[u8] {
        &self.bytes
    }

    /// The underlying writer.
    pub fn get_ref(&self) -> &W {
        self.inner.as_ref().expect("the writer is there until the end")
    }

    /// The underlying writer. Writing to it overtakes what is buffered.
    pub fn get_mut(&mut self) -> &mut W {
        self.inner.as_mut().expect("the writer is there until the end")
    }

    /// Passes on what is buffered, and gives the underlying writer back.
    pub fn into_inner(mut self) -> Result<W> {
        let drained = self.drain();
        let inner = self.inner.take().expect("the writer is there until the end");
        drained.map(|()| inner)
    }

    /// After an error the buffer holds just what was not written, so a second try repeats nothing.
    fn drain(&mut self) -> Result<()> {
        while let (Some(inner), false) = (&mut self.inner, self.bytes.is_empty()) {
            match inner.write(&self.bytes)? {
                0 => return Err(ErrorKind::WriteZero.into()),
                len => drop(self.bytes.drain(..len)),
            }
        }
        Ok(())
    }
}

impl<W: Write> Write for BufWriter<W> {
    #[inline]
    fn write(&mut self, buf: &[u8]) -> Result<usize> {
        if buf.len() > self.bytes.capacity() - self.bytes.len() {
            self.drain()?;
            if buf.len() >= self.bytes.capacity() {
                return self.get_mut().write(buf);
            }
        }
        self.bytes.write(buf)
    }

    fn flush(&mut self) -> Result<()> {
        self.drain()?;
        self.get_mut().flush()
    }
}

impl<W: Write + Seek> Seek for BufWriter<W> {
    fn seek(&mut self, to: SeekFrom) -> Result<u64> {
        self.drain()?;
        self.get_mut().seek(to)
    }
}

impl<W: Write> Drop for BufWriter<W> {
    fn drop(&mut self) {
        let _unreportable = self.drain();
    }
}
