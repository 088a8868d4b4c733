//! FAT12, FAT16 and FAT32, with long names, written in an order that survives a loss of power.
//!
//! A [`Volume`] keeps names and clusters, and never touches a file's data: it hands out a [`Map`] from file offsets to
//! disk offsets, so that its owner moves data without holding the volume. The on-disk records and the rules for names
//! come from `hadris-fat`. Its own volume type is not used, because that writes only at a file's end, holds one lock
//! across data transfers, and cannot replace a file atomically.
//!
//! # The order of writes
//!
//! Between two [barriers](Storage::barrier) the disk may keep any subset of the sectors written. So:
//!
//! - **Nothing points at what is not yet there.** Data and chain, barrier, then the entry that gives the size.
//! - **Nothing is reused while something points at it.** The entry goes or shrinks, barrier, then its clusters are freed.
//! - **A rename has three steps:** mark the old entry as leaving, write the new one, erase the old one.
//!
//! A crash can thus leave only unreachable clusters, a chain longer than its file, long names without an entry, and a
//! leaving entry beside its successor. The volume is flagged while in use, and the next mount clears those away. Any
//! other damage makes it read-only.

#![deny(unsafe_code)]

mod allocation;
mod check;
mod directory;
mod entry;
mod error;
mod files;
mod layout;
mod long_name;
mod map;
mod names;
mod partition;
mod table;

use alloc::collections::BTreeMap;

pub use entry::Metadata;
pub use error::Error;
pub use files::{Access, File, FileId};
pub use map::Map;

use allocation::Clusters;
use directory::Directories;
use layout::Layout;
use table::Table;

/// The disk under a volume, addressed in bytes. Reads see all earlier writes.
pub trait Storage {
    /// What its operations, and so the volume's, fail with.
    type Error: From<Error>;

    /// Its size in bytes.
    fn size(&self) -> u64;

    /// The unit in which its partition table counts.
    fn sector_size(&self) -> u32;

    /// Whether it refuses writes.
    fn is_read_only(&self) -> bool;

    /// Fills `buf` from `offset`.
    fn read(&self, offset: u64, buf: &mut [u8]) -> Result<(), Self::Error>;

    /// Writes `bytes` at `offset`. Each sector becomes durable as a whole, at any time up to the next barrier.
    fn write(&self, offset: u64, bytes: &[u8]) -> Result<(), Self::Error>;

    /// Returns once every earlier write is durable.
    fn barrier(&self) -> Result<(), Self::Error>;
}

type Outcome<T, S> = Result<T, <S as Storage>::Error>;

/// A mounted file system. Paths are separated by `/`, start at the root, and ignore case.
pub struct Volume<S> {
    storage: S,
    layout: Layout,
    table: Table,
    clusters: Clusters,
    directories: Directories,
    files: BTreeMap<FileId, files::Open>,
    /// Which of `files` the entry at a disk offset belongs to.
    file_at: BTreeMap<u64, FileId>,
    next_file: u64,
    /// Seconds since 1970.
    clock: fn() -> u64,
    /// Why nothing more may be written.
    refusal: Option<Error>,
    /// Whether the disk says that it is in use.
    flagged: bool,
    changes: u64,
}

impl<S: Storage> Volume<S> {
    /// Mounts the disk, or its first FAT partition. A writable one is checked, and mended if it was left in use.
    pub fn mount(storage: S, clock: fn() -> u64) -> Outcome<Self, S> {
        let layout = partition::find(&storage)?;
        let mut volume = Self {
            refusal: storage.is_read_only().then_some(Error::ReadOnly),
            storage,
            table: Table::default(),
            clusters: Clusters::default(),
            layout,
            directories: Directories::default(),
            files: BTreeMap::new(),
            file_at: BTreeMap::new(),
            next_file: 0,
            clock,
            flagged: layout.flags & layout::IN_USE != 0,
            changes: 0,
        };
        if volume.refusal.is_none() {
            volume.check()?;
        }
        Ok(volume)
    }

    /// Writes everything out and marks the disk as cleanly unmounted. Every later change is refused.
    pub fn unmount(&mut self) -> Outcome<(), S> {
        match self.refusal {
            Some(Error::Failed) => return Err(Error::Failed.into()),
            None if self.flagged => {}
            _ => {
                self.refusal.get_or_insert(Error::Unmounted);
                return Ok(());
            }
        }
        self.commit_all()?;
        self.release_unnamed()?;
        if let Some(offset) = self.layout.free_count {
            self.write(offset, &self.clusters.free().to_le_bytes())?;
        }
        self.barrier()?;
        self.refusal = Some(Error::Unmounted);
        self.set_flag(false)
    }

    /// How many bytes are free. It is 0 on a volume that cannot be written.
    pub fn free_bytes(&self) -> u64 {
        u64::from(self.clusters.free()) * u64::from(self.layout.cluster_size)
    }

    /// Why it cannot be changed, if it cannot.
    pub fn refusal(&self) -> Option<Error> {
        self.refusal
    }

    /// A count that rises whenever a change begins.
    pub fn changes(&self) -> u64 {
        self.changes
    }

    /// Comes before every change.
    fn begin_change(&mut self) -> Outcome<(), S> {
        self.changes += 1;
        match self.refusal {
            Some(refusal) => Err(refusal.into()),
            None if self.flagged => Ok(()),
            None => self.set_flag(true),
        }
    }

    fn set_flag(&mut self, in_use: bool) -> Outcome<(), S> {
        let others = self.layout.flags & !layout::IN_USE;
        self.write(self.layout.flags_offset, &[if in_use { others | layout::IN_USE } else { others }])?;
        self.flagged = in_use;
        self.barrier()
    }

    fn read(&mut self, offset: u64, buf: &mut [u8]) -> Outcome<(), S> {
        self.storage.read(offset, buf).inspect_err(|_| self.fail())
    }

    fn write(&mut self, offset: u64, bytes: &[u8]) -> Outcome<(), S> {
        self.storage.write(offset, bytes).inspect_err(|_| self.fail())
    }

    fn barrier(&mut self) -> Outcome<(), S> {
        self.write_table()?;
        self.storage.barrier().inspect_err(|_| self.fail())
    }

    /// Refuses every later change, because an error or a panic has cut one short. That leaves the disk as a crash
    /// would, which is safe.
    pub fn fail(&mut self) {
        self.refusal.get_or_insert(Error::Failed);
    }
}
