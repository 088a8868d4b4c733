//! Files, as in `std::fs`, on the FAT volume of the first disk. A thread that waits for the disk parks.
//!
//! ```
//! use hata::fs::{self, File};
//! use hata::io::Write;
//!
//! fs::create_dir_all("/notes")?;
//! let mut draft = File::create("/notes/draft")?;
//! writeln!(draft, "all of this, or none of it")?;
//! fs::rename("/notes/draft", "/notes/today.txt")?;
//! assert!(fs::read_to_string("/notes/TODAY.TXT")?.starts_with("all"));
//! # Ok::<(), hata::io::Error>(())
//! ```
//!
//! Paths are strings, separated by `/`. They start at the root with or without a leading `/`, and ignore case.
//! The first call mounts the volume.
//!
//! A change is durable when [`File::sync_all`] or [`rename`] returns, at exit, and otherwise within a few seconds.
//! Reads can be interrupted at any time, and writes before they begin. Everything else runs to its end, and leaves the
//! thread's flag set.

#![deny(unsafe_code)]

mod cache;
mod error;
mod file;
mod metadata;
mod mount;
mod node;

use alloc::string::String;
use alloc::vec::Vec;

pub use file::{File, OpenOptions};
pub use metadata::{DirEntry, FileType, Metadata, ReadDir};
use mount::Mount;

use crate::io::{self, Error, ErrorKind, Result, Write};

/// Reads a whole file.
pub fn read(path: impl AsRef<str>) -> Result<Vec<u8>> {
    let file = File::open(path)?;
    let (mut bytes, len) = (Vec::new(), file.metadata()?.len() as usize);
    bytes.try_reserve_exact(len)?;
    bytes.resize(len, 0);
    let read = file.read_at(&mut bytes, 0)?;
    bytes.truncate(read);
    Ok(bytes)
}

/// Reads a whole file, which must be UTF-8.
pub fn read_to_string(path: impl AsRef<str>) -> Result<String> {
    String::from_utf8(read(path)?).map_err(|_| Error::message(ErrorKind::InvalidData, "the file is not valid UTF-8"))
}

/// Makes `contents` the whole of a file, which is made if need be.
pub fn write(path: impl AsRef<str>, contents: impl AsRef<[u8]>) -> Result<()> {
    File::create(path)?.write_all(contents.as_ref())
}

/// Copies a file's contents to another, which is made if need be, and returns their length.
pub fn copy(from: impl AsRef<str>, to: impl AsRef<str>) -> Result<u64> {
    let (mut source, mut target) = (File::open(from)?, File::options().write(true).create(true).open(to)?);
    if source.is_same_file(&target) {
        return Err(Error::message(ErrorKind::InvalidInput, "cannot copy a file onto itself"));
    }
    target.set_len(0)?;
    io::copy(&mut source, &mut target)
}

/// Describes a file or directory.
pub fn metadata(path: impl AsRef<str>) -> Result<Metadata> {
    Mount::get()?.names().volume.metadata(path.as_ref()).map(Metadata)
}

/// Whether something has this path.
pub fn exists(path: impl AsRef<str>) -> Result<bool> {
    // A missing disk is an error, not a missing file.
    Mount::get()?;
    match metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        found => found.map(|_| true),
    }
}

/// Lists a directory, without `.` and `..`.
pub fn read_dir(path: impl AsRef<str>) -> Result<ReadDir> {
    let path = path.as_ref();
    let entries = Mount::get()?.names().volume.list(path)?.into_iter();
    Ok(ReadDir { directory: path.trim_end_matches('/').into(), entries })
}

/// Makes a directory, whose parent exists.
pub fn create_dir(path: impl AsRef<str>) -> Result<()> {
    let path = path.as_ref();
    Mount::get()?.change(|volume| volume.create_dir(path))
}

/// Makes a directory and those above it, as far as they are missing.
pub fn create_dir_all(path: impl AsRef<str>) -> Result<()> {
    let path = path.as_ref();
    let mut ends = path.match_indices('/').map(|(at, _)| at).chain([path.len()]).filter(|&end| end != 0);
    ends.try_for_each(|end| match create_dir(&path[..end]) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists && metadata(&path[..end])?.is_dir() => Ok(()),
        made => made,
    })
}

/// Removes a file, durably.
pub fn remove_file(path: impl AsRef<str>) -> Result<()> {
    let path = path.as_ref();
    Mount::get()?.change(|volume| volume.remove_file(path))
}

/// Removes an empty directory, durably.
pub fn remove_dir(path: impl AsRef<str>) -> Result<()> {
    let path = path.as_ref();
    Mount::get()?.change(|volume| volume.remove_dir(path))
}

/// Removes a directory and everything below it.
pub fn remove_dir_all(path: impl AsRef<str>) -> Result<()> {
    // Finds out first, before anything below is gone, whether the directory itself could be removed.
    match remove_dir(&path) {
        Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => {}
        outcome => return outcome,
    }
    for entry in read_dir(&path)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() { remove_dir_all(entry.path()) } else { remove_file(entry.path()) }?;
    }
    remove_dir(path)
}

/// Moves a file or directory, replacing a file or an empty directory at `to`.
///
/// Unlike in `std`, it also syncs the file, and is durable when it returns. After a crash, `to` has either all of its
/// old contents or all of the new.
pub fn rename(from: impl AsRef<str>, to: impl AsRef<str>) -> Result<()> {
    let (from, to) = (from.as_ref(), to.as_ref());
    Mount::get()?.change(|volume| volume.rename(from, to))
}
