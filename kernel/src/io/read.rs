//! Sources of bytes.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec::Vec;

use super::{Error, ErrorKind, Result};

/// `read_to_end` offers the reader this much at first, and doubles that while the reader fills it.
const FIRST_CHUNK: usize = 512;
const LARGEST_CHUNK: usize = 256 * 1024;

/// A source of bytes.
pub trait Read {
    /// Reads some bytes, parking until there are any, and returns how many. 0 means the end of the stream.
    fn read(&mut self, buf: &mut [u8]) -> Result<usize>;

    /// Fills all of `buf`. After an error, an unknown part of it has been read.
    fn read_exact(&mut self, mut buf: &mut [u8]) -> Result<()> {
        while !buf.is_empty() {
            match self.read(buf)? {
                0 => return Err(ErrorKind::UnexpectedEof.into()),
                len => buf = &mut buf[len..],
            }
        }
        Ok(())
    }

    /// Appends the rest of the stream to `buf`, and returns its length. After an error, `buf` has what was read.
    fn read_to_end(&mut self, buf: &mut Vec<u8>) -> Result<usize> {
        let (start, mut chunk) = (buf.len(), FIRST_CHUNK);
        loop {
            let filled = buf.len();
            buf.try_reserve(chunk)?;
            buf.resize(filled + chunk, 0);
            let read = self.read(&mut buf[filled..]);
            buf.truncate(filled + read.as_ref().map_or(0, |&len| len));
            match read? {
                0 => return Ok(filled - start),
                len if len == chunk => chunk = LARGEST_CHUNK.min(2 * chunk),
                _ => {}
            }
        }
    }

    /// Appends the rest of the stream, which must be UTF-8, to `buf`, and returns its length.
    fn read_to_string(&mut self, buf: &mut String) -> Result<usize> {
        append_text(buf, |bytes| self.read_to_end(bytes))
    }

    /// Borrows the reader, so that an adapter does not consume it.
    fn by_ref(&mut self) -> &mut Self
    where
        Self: Sized,
    {
        self
    }

    /// A reader of at most the next `limit` bytes.
    fn take(self, limit: u64) -> Take<Self>
    where
        Self: Sized,
    {
        Take { inner: self, limit }
    }
}

/// Appends what `read` reads, if it is UTF-8, even when `read` then fails.
fn append_text(text: &mut String, read: impl FnOnce(&mut Vec<u8>) -> Result<usize>) -> Result<usize> {
    let mut bytes = Vec::new();
    let outcome = read(&mut bytes);
    match String::from_utf8(bytes) {
        Ok(read) if text.capacity() == 0 => *text = read,
        Ok(read) => text.push_str(&read),
        Err(_) => return outcome.and(Err(Error::message(ErrorKind::InvalidData, "the stream is not valid UTF-8"))),
    }
    outcome
}

/// A reader with a buffer that callers can look into.
pub trait BufRead: Read {
    /// The buffered bytes, after reading more if there were none. Empty means the end of the stream.
    fn fill_buf(&mut self) -> Result<&[u8]>;

    /// Marks `len` buffered bytes as read.
    fn consume(&mut self, len: usize);

    /// Appends bytes to `buf` up to and including `delimiter`, or to the end, and returns how many.
    fn read_until(&mut self, delimiter: u8, buf: &mut Vec<u8>) -> Result<usize> {
        let start = buf.len();
        loop {
            let buffered = self.fill_buf()?;
            let found = buffered.iter().position(|&byte| byte == delimiter);
            let len = found.map_or(buffered.len(), |at| at + 1);
            buf.try_reserve(len)?;
            buf.extend_from_slice(&buffered[..len]);
            self.consume(len);
            if found.is_some() || len == 0 {
                return Ok(buf.len() - start);
            }
        }
    }

    /// Appends one line, with its `\n`, to `buf`, and returns its length.
    fn read_line(&mut self, buf: &mut String) -> Result<usize> {
        append_text(buf, |bytes| self.read_until(b'\n', bytes))
    }

    /// The remaining lines, without their `\n` or `\r\n`.
    fn lines(self) -> Lines<Self>
    where
        Self: Sized,
    {
        Lines(self)
    }
}

/// The iterator of [`BufRead::lines`].
#[derive(Debug)]
pub struct Lines<R>(R);

impl<R: BufRead> Iterator for Lines<R> {
    type Item = Result<String>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut line = String::new();
        match self.0.read_line(&mut line) {
            Ok(0) => None,
            Ok(_) => {
                line.truncate(line.strip_suffix("\r\n").or(line.strip_suffix('\n')).unwrap_or(&line).len());
                Some(Ok(line))
            }
            Err(error) => Some(Err(error)),
        }
    }
}

/// The reader of [`Read::take`].
#[derive(Debug)]
pub struct Take<R> {
    inner: R,
    limit: u64,
}

impl<R> Take<R> {
    /// How many more bytes may be read.
    pub fn limit(&self) -> u64 {
        self.limit
    }

    /// Gives the underlying reader back.
    pub fn into_inner(self) -> R {
        self.inner
    }
}

impl<R: Read> Read for Take<R> {
    fn read(&mut self, buf: &mut [u8]) -> Result<usize> {
        if self.limit == 0 {
            return Ok(0);
        }
        let allowed = self.limit.min(buf.len() as u64) as usize;
        let len = self.inner.read(&mut buf[..allowed])?;
        self.limit -= len as u64;
        Ok(len)
    }
}

impl<R: BufRead> BufRead for Take<R> {
    fn fill_buf(&mut self) -> Result<&[u8]> {
        if self.limit == 0 {
            return Ok(&[]);
        }
        let buffered = self.inner.fill_buf()?;
        Ok(&buffered[..self.limit.min(buffered.len() as u64) as usize])
    }

    fn consume(&mut self, len: usize) {
        let len = self.limit.min(len as u64);
        self.limit -= len;
        self.inner.consume(len as usize);
    }
}

impl Read for &[u8] {
    #[inline]
    fn read(&mut self, buf: &mut [u8]) -> Result<usize> {
        let (head, rest) = self.split_at(buf.len().min(self.len()));
        buf[..head.len()].copy_from_slice(head);
        *self = rest;
        Ok(head.len())
    }
}

impl BufRead for &[u8] {
    fn fill_buf(&mut self) -> Result<&[u8]> {
        Ok(self)
    }

    fn consume(&mut self, len: usize) {
        *self = &self[len..];
    }
}

macro_rules! forward {
    ($($pointer:ty),*) => {$(
        impl<R: Read + ?Sized> Read for $pointer {
            #[inline]
            fn read(&mut self, buf: &mut [u8]) -> Result<usize> {
                (**self).read(buf)
            }
        }

        impl<R: BufRead + ?Sized> BufRead for $pointer {
            #[inline]
            fn fill_buf(&mut self) -> Result<&[u8]> {
                (**self).fill_buf()
            }

            #[inline]
            fn consume(&mut self, len: usize) {
                (**self).consume(len);
            }
        }
    )*};
}
forward!(&mut R, Box<R>);
