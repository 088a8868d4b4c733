//! Handles to open files.

use alloc::sync::Arc;
use core::fmt;

use hata_drivers::fat::Access;

use super::Metadata;
use super::node::Node;
use crate::block::DISK_WAIT;
use crate::io::{Error, ErrorKind, Read, Result, Seek, SeekFrom, Write};
use crate::sync::Mutex;

/// An open file. Dropping it closes it, and does not wait for the disk: call [`sync_all`](Self::sync_all) for that.
///
/// Each read and each write is atomic with respect to the others. A file that is removed or renamed while it is open
/// stays usable.
pub struct File {
    node: Arc<Node>,
    position: Arc<Mutex<u64>>,
    options: OpenOptions,
}

/// How to open a file, as in `std::fs::OpenOptions`.
#[derive(Clone, Debug, Default)]
pub struct OpenOptions {
    read: bool,
    write: bool,
    append: bool,
    truncate: bool,
    create: bool,
    create_new: bool,
}

macro_rules! setters {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        pub fn $name(&mut self, $name: bool) -> &mut Self {
            self.$name = $name;
            self
        }
    )*};
}

impl OpenOptions {
    /// Every option off.
    pub fn new() -> Self {
        Self::default()
    }

    setters! {
        /// Allows reading.
        read,
        /// Allows writing.
        write,
        /// Allows writing, and puts each [`Write::write`] at the end of the file.
        append,
        /// Empties the file.
        truncate,
        /// Makes the file if it does not exist.
        create,
        /// Makes the file, and fails if it exists.
        create_new,
    }

    /// Opens the file at `path`.
    pub fn open(&self, path: impl AsRef<str>) -> Result<File> {
        let invalid = |text| Err(Error::message(ErrorKind::InvalidInput, text));
        let access = match *self {
            Self { append: true, truncate: true, create_new: false, .. } => {
                return invalid("cannot both append and truncate");
            }
            Self { read: true, write: false, append: false, truncate: false, create: false, create_new: false } => {
                Access::Read
            }
            Self { write: false, append: false, .. } => return invalid("these options need `write` or `append`"),
            Self { create_new: true, .. } => Access::CreateNew,
            Self { create: true, .. } => Access::Create,
            _ => Access::Write,
        };
        if self.truncate {
            // Otherwise an interrupted `fs::write` would empty the file and then refuse to fill it.
            DISK_WAIT.check()?;
        }
        let node = Node::open(path.as_ref(), access)?;
        if self.truncate {
            node.set_len(0)?;
        }
        Ok(File { node, position: Arc::new(Mutex::new(0)), options: self.clone() })
    }
}

impl File {
    /// Opens a file for reading.
    pub fn open(path: impl AsRef<str>) -> Result<Self> {
        Self::options().read(true).open(path)
    }

    /// Opens a file for writing, and makes or empties it.
    pub fn create(path: impl AsRef<str>) -> Result<Self> {
        Self::options().write(true).create(true).truncate(true).open(path)
    }

    /// Makes a file for reading and writing, and fails if it exists.
    pub fn create_new(path: impl AsRef<str>) -> Result<Self> {
        Self::options().read(true).write(true).create_new(true).open(path)
    }

    /// The same as [`OpenOptions::new`].
    pub fn options() -> OpenOptions {
        OpenOptions::new()
    }

    /// Another handle, which shares this one's position.
    pub fn try_clone(&self) -> Result<Self> {
        Ok(Self { node: self.node.clone(), position: self.position.clone(), options: self.options.clone() })
    }

    /// The file's size and times.
    pub fn metadata(&self) -> Result<Metadata> {
        Ok(Metadata(self.node.metadata()))
    }

    /// Cuts the file off at `len` bytes, or fills it up to there with zeros.
    pub fn set_len(&self, len: u64) -> Result<()> {
        self.writable()?.set_len(len)
    }

    /// Returns once the file's data, size, times and name are durable.
    pub fn sync_all(&self) -> Result<()> {
        self.node.sync(true)
    }

    /// As [`sync_all`](Self::sync_all) without the times. If the size is unchanged it takes a single flush.
    pub fn sync_data(&self) -> Result<()> {
        self.node.sync(false)
    }

    /// Reads at `offset`, without moving the position. It reads less than asked only at the end of the file.
    pub fn read_at(&self, buf: &mut [u8], offset: u64) -> Result<usize> {
        if !self.options.read {
            return Err(Error::message(ErrorKind::PermissionDenied, "the file is not open for reading"));
        }
        self.node.read_at(buf, offset)
    }

    /// Fills `buf` from `offset`, without moving the position.
    pub fn read_exact_at(&self, buf: &mut [u8], offset: u64) -> Result<()> {
        if self.read_at(buf, offset)? == buf.len() { Ok(()) } else { Err(ErrorKind::UnexpectedEof.into()) }
    }

    /// The same as [`write_all_at`](Self::write_all_at), since a file takes all of a write.
    pub fn write_at(&self, buf: &[u8], offset: u64) -> Result<usize> {
        self.write_all_at(buf, offset).map(|()| buf.len())
    }

    /// Writes at `offset`, without moving the position. A gap after the end of the file reads as zeros.
    pub fn write_all_at(&self, buf: &[u8], offset: u64) -> Result<()> {
        self.writable()?.write_at(buf, Some(offset)).map(drop)
    }

    pub(super) fn is_same_file(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.node, &other.node)
    }

    /// An interruption is noticed here, before a change begins, and never in the middle of one.
    fn writable(&self) -> Result<&Node> {
        if !(self.options.write || self.options.append) {
            return Err(Error::message(ErrorKind::PermissionDenied, "the file is not open for writing"));
        }
        DISK_WAIT.check()?;
        Ok(&self.node)
    }
}

impl fmt::Debug for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("File").field("len", &self.node.size()).finish_non_exhaustive()
    }
}

impl Read for &File {
    fn read(&mut self, buf: &mut [u8]) -> Result<usize> {
        let mut position = self.position.lock();
        self.read_at(buf, *position).inspect(|&len| *position += len as u64)
    }
}

impl Write for &File {
    fn write(&mut self, buf: &[u8]) -> Result<usize> {
        let mut position = self.position.lock();
        *position = self.writable()?.write_at(buf, (!self.options.append).then_some(*position))?;
        Ok(buf.len())
    }

    /// Does nothing, as in `std`: the handle has no buffer of its own.
    fn flush(&mut self) -> Result<()> {
        Ok(())
    }
}

impl Seek for &File {
    fn seek(&mut self, to: SeekFrom) -> Result<u64> {
        let mut position = self.position.lock();
        *position = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(step) => self.node.size().checked_add_signed(step),
            SeekFrom::Current(step) => position.checked_add_signed(step),
        }
        .ok_or(Error::message(ErrorKind::InvalidInput, "cannot seek to before the start of a file"))?;
        Ok(*position)
    }
}

impl Read for File {
    fn read(&mut self, buf: &mut [u8]) -> Result<usize> {
        (&*self).read(buf)
    }
}

impl Write for File {
    fn write(&mut self, buf: &[u8]) -> Result<usize> {
        (&*self).write(buf)
    }

    fn flush(&mut self) -> Result<()> {
        (&*self).flush()
    }
}

impl Seek for File {
    fn seek(&mut self, to: SeekFrom) -> Result<u64> {
        (&*self).seek(to)
    }
}
