//! What is known about files, and the listing of directories.

use alloc::string::String;
use alloc::{format, vec};
use core::time::Duration;

use hata_drivers::fat;

use crate::io::{Error, ErrorKind, Result};
use crate::time::{SystemTime, UNIX_EPOCH};

/// The kind, size and times of a file or directory. FAT keeps times to 2 seconds, and Hata takes them to be in UTC.
#[derive(Clone, Copy, Debug)]
pub struct Metadata(pub(super) fat::Metadata);

/// Whether something is a file or a directory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileType {
    is_dir: bool,
}

impl FileType {
    /// Whether it is a directory.
    pub fn is_dir(&self) -> bool {
        self.is_dir
    }

    /// Whether it is a file.
    pub fn is_file(&self) -> bool {
        !self.is_dir
    }
}

#[expect(clippy::len_without_is_empty, reason = "as in std")]
impl Metadata {
    /// Whether it is a file or a directory.
    pub fn file_type(&self) -> FileType {
        FileType { is_dir: self.0.is_dir }
    }

    /// Whether it is a directory.
    pub fn is_dir(&self) -> bool {
        self.0.is_dir
    }

    /// Whether it is a file.
    pub fn is_file(&self) -> bool {
        !self.0.is_dir
    }

    /// A file's size in bytes. It is 0 for a directory.
    pub fn len(&self) -> u64 {
        self.0.len.into()
    }

    #[cfg(hata)]
    pub(crate) fn is_read_only(&self) -> bool {
        self.0.read_only
    }

    /// When it was last written. The root has no times.
    pub fn modified(&self) -> Result<SystemTime> {
        time(self.0.modified)
    }

    /// When it was made.
    pub fn created(&self) -> Result<SystemTime> {
        time(self.0.created)
    }
}

fn time(seconds: Option<u64>) -> Result<SystemTime> {
    let seconds = seconds.ok_or(Error::message(ErrorKind::Unsupported, "that time is not recorded"))?;
    Ok(UNIX_EPOCH + Duration::from_secs(seconds))
}

/// The entries of a directory as they were when [`read_dir`](super::read_dir) was called, in order of name.
#[derive(Debug)]
pub struct ReadDir {
    pub(super) directory: String,
    pub(super) entries: vec::IntoIter<(String, fat::Metadata)>,
}

impl Iterator for ReadDir {
    type Item = Result<DirEntry>;

    fn next(&mut self) -> Option<Self::Item> {
        let (name, metadata) = self.entries.next()?;
        Some(Ok(DirEntry { path: format!("{}/{name}", self.directory), name, metadata: Metadata(metadata) }))
    }
}

/// One entry of a directory.
#[derive(Debug)]
pub struct DirEntry {
    path: String,
    name: String,
    metadata: Metadata,
}

impl DirEntry {
    /// The directory's path, joined with the entry's name.
    pub fn path(&self) -> String {
        self.path.clone()
    }

    /// The entry's name.
    pub fn file_name(&self) -> String {
        self.name.clone()
    }

    /// Its kind, size and times when the directory was read.
    pub fn metadata(&self) -> Result<Metadata> {
        Ok(self.metadata)
    }

    /// Whether it is a file or a directory.
    pub fn file_type(&self) -> Result<FileType> {
        Ok(self.metadata.file_type())
    }
}
