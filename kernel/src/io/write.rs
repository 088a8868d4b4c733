//! Sinks for bytes.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::{fmt, mem};

use super::{Error, ErrorKind, Result};

/// A sink for bytes.
pub trait Write {
    /// Writes some of `buf`, parking until there is room, and returns how much.
    fn write(&mut self, buf: &[u8]) -> Result<usize>;

    /// Passes on whatever this writer has buffered.
    fn flush(&mut self) -> Result<()>;

    /// Writes all of `buf`. After an error, a prefix of it has been written.
    fn write_all(&mut self, mut buf: &[u8]) -> Result<()> {
        while !buf.is_empty() {
            match self.write(buf)? {
                0 => return Err(ErrorKind::WriteZero.into()),
                len => buf = &buf[len..],
            }
        }
        Ok(())
    }

    /// Writes formatted text; `write!` calls this.
    fn write_fmt(&mut self, text: fmt::Arguments<'_>) -> Result<()> {
        let mut adapter = Adapter { writer: self, error: None };
        fmt::write(&mut adapter, text)
            .map_err(|_| adapter.error.unwrap_or(Error::message(ErrorKind::Other, "a value could not be formatted")))
    }

    /// Borrows the writer, so that an adapter does not consume it.
    fn by_ref(&mut self) -> &mut Self
    where
        Self: Sized,
    {
        self
    }
}

/// Keeps the I/O error that `fmt::Error` has no room for.
struct Adapter<'a, W: ?Sized> {
    writer: &'a mut W,
    error: Option<Error>,
}

impl<W: Write + ?Sized> fmt::Write for Adapter<'_, W> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.writer.write_all(text.as_bytes()).map_err(|error| {
            self.error = Some(error);
            fmt::Error
        })
    }
}

impl Write for Vec<u8> {
    #[inline]
    fn write(&mut self, buf: &[u8]) -> Result<usize> {
        self.extend_from_slice(buf);
        Ok(buf.len())
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }
}

impl Write for &mut [u8] {
    #[inline]
    fn write(&mut self, buf: &[u8]) -> Result<usize> {
        let len = buf.len().min(self.len());
        let (head, rest) = mem::take(self).split_at_mut(len);
        head.copy_from_slice(&buf[..len]);
        *self = rest;
        Ok(len)
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }
}

macro_rules! forward {
    ($($pointer:ty),*) => {$(
        impl<W: Write + ?Sized> Write for $pointer {
            #[inline]
            fn write(&mut self, buf: &[u8]) -> Result<usize> {
                (**self).write(buf)
            }

            fn flush(&mut self) -> Result<()> {
                (**self).flush()
            }
        }
    )*};
}
forward!(&mut W, Box<W>);
