//! Byte streams and their errors, shaped as in `std::io`.
//!
//! One thing differs. An interrupted wait fails with [`ErrorKind::Cancelled`], and nothing here retries it, so
//! [`Read::read_exact`], [`Write::write_all`] and [`copy`] return promptly when their thread is interrupted.

#![deny(unsafe_code)]

mod buffered;
mod error;
mod read;
mod write;

pub use buffered::{BufReader, BufWriter};
pub use error::{Error, ErrorKind, Result};
pub use read::{BufRead, Lines, Read, Take};
pub use write::Write;

/// The traits, for a glob import.
pub mod prelude {
    pub use super::{BufRead, Read, Seek, Write};
}

/// How much [`copy`] moves at a time. The buffer is on the heap, so that a parked copier's stack stays small.
const COPY_CHUNK: usize = 16 * 1024;

/// A position to seek to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SeekFrom {
    /// This many bytes from the start.
    Start(u64),
    /// This many bytes past the end.
    End(i64),
    /// This many bytes past the current position.
    Current(i64),
}

/// A stream with a position that can be moved.
pub trait Seek {
    /// Moves the position, and returns it as an offset from the start.
    fn seek(&mut self, to: SeekFrom) -> Result<u64>;

    /// Moves to the start.
    fn rewind(&mut self) -> Result<()> {
        self.seek(SeekFrom::Start(0)).map(drop)
    }

    /// The current position.
    fn stream_position(&mut self) -> Result<u64> {
        self.seek(SeekFrom::Current(0))
    }
}

impl<S: Seek + ?Sized> Seek for &mut S {
    fn seek(&mut self, to: SeekFrom) -> Result<u64> {
        (**self).seek(to)
    }
}

/// Copies all of `reader` to `writer`, and returns how many bytes that was.
pub fn copy<R: Read + ?Sized, W: Write + ?Sized>(reader: &mut R, writer: &mut W) -> Result<u64> {
    let mut chunk = alloc::vec![0; COPY_CHUNK];
    let mut total = 0;
    loop {
        match reader.read(&mut chunk)? {
            0 => return Ok(total),
            len => {
                writer.write_all(&chunk[..len])?;
                total += len as u64;
            }
        }
    }
}
