//! Open files: their sizes and clusters, and committing those to the disk.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};

use super::entry::Entry;
use super::table::FREE;
use super::{Error, Map, Metadata, Outcome, Storage, Volume};

/// Tells open files apart. Opening one file twice gives the same id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileId(u64);

/// What a file is opened for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Reading; it must exist.
    Read,
    /// Writing; it must exist.
    Write,
    /// Writing; it is made if it does not exist.
    Create,
    /// Writing; it must not exist.
    CreateNew,
}

/// The part of an open file that can be used without the volume.
#[derive(Debug)]
pub struct File {
    id: FileId,
    as_opened: Metadata,
    len: AtomicU32,
    /// The size in the entry. Once that is as large as `len`, a barrier alone makes the data durable.
    committed_len: AtomicU32,
    /// 0 until the first write.
    modified: AtomicU64,
    changed: AtomicBool,
}

impl File {
    /// The file's id on its volume.
    pub fn id(&self) -> FileId {
        self.id
    }

    /// The file's length in bytes.
    #[inline]
    pub fn size(&self) -> u32 {
        self.len.load(Ordering::Acquire)
    }

    /// Describes the file as it is now.
    pub fn metadata(&self) -> Metadata {
        let modified = Some(self.modified.load(Ordering::Relaxed)).filter(|&seconds| seconds != 0);
        Metadata { len: self.size(), modified: modified.or(self.as_opened.modified), ..self.as_opened }
    }

    /// Records a write. The storage must already have been given every byte below `len`, within the file's [`Map`].
    #[inline]
    pub fn wrote(&self, len: u32, now: u64) {
        self.len.fetch_max(len, Ordering::Release);
        self.modified.store(now, Ordering::Relaxed);
        self.changed.store(true, Ordering::Release);
    }

    /// Whether a barrier is enough to make the data durable, with no [`Volume::commit`].
    pub fn size_is_committed(&self) -> bool {
        self.committed_len.load(Ordering::Acquire) == self.size()
    }
}

/// A file that is open, or closed with changes not yet committed.
pub struct Open {
    file: Arc<File>,
    /// Where its entry is, unless it has been removed.
    entry: Option<u64>,
    map: Map,
    /// How many of its clusters are in the table.
    linked: u32,
    handles: usize,
}

impl<S: Storage> Volume<S> {
    /// Opens a file. Each success is to be matched by a [`close`](Self::close).
    pub fn open(&mut self, path: &str, access: Access) -> Outcome<Arc<File>, S> {
        let leaf = self.resolve(path)?.ok_or(Error::IsADirectory)?;
        let (offset, entry) = match (leaf.found, access) {
            (Some(_), Access::CreateNew) => return Err(Error::Exists.into()),
            (Some(found), _) if found.entry.is_dir() => return Err(Error::IsADirectory.into()),
            (Some(found), Access::Read) => (found.offset, found.entry),
            (Some(found), _) if found.entry.metadata().read_only => return Err(Error::Protected.into()),
            (Some(found), _) => self.begin_change().map(|()| (found.offset, found.entry))?,
            (None, Access::Read | Access::Write) => return Err(Error::NotFound.into()),
            (None, _) => {
                self.begin_change()?;
                let vacancy = self.make_vacancy(leaf.parent, leaf.name)?;
                let made = (vacancy.offset, Entry::new(false, FREE, (self.clock)()));
                self.fill(vacancy, made.1).map(|()| made)?
            }
        };
        let id = match self.file_at.get(&offset) {
            Some(&id) => id,
            None => self.load(offset, &entry)?,
        };
        let open = self.open_file(id);
        open.handles += 1;
        Ok(open.file.clone())
    }

    fn load(&mut self, offset: u64, entry: &Entry) -> Outcome<FileId, S> {
        let (map, _) = self.chain_of_file(entry)??;
        let (id, linked) = (FileId(self.next_file), map.len());
        self.next_file += 1;
        let file = Arc::new(File {
            id,
            as_opened: entry.metadata(),
            len: entry.size().into(),
            committed_len: entry.size().into(),
            modified: 0.into(),
            changed: false.into(),
        });
        self.files.insert(id, Open { file, entry: Some(offset), map, linked, handles: 0 });
        self.file_at.insert(offset, id);
        Ok(id)
    }

    fn open_file(&mut self, id: FileId) -> &mut Open {
        self.files.get_mut(&id).expect("the file is open")
    }

    /// Runs `change` on an open file's map, with the volume at hand.
    fn with_map<T>(&mut self, id: FileId, change: impl FnOnce(&mut Self, &mut Map) -> T) -> T {
        let empty = Map::new(&self.layout);
        let mut map = core::mem::replace(&mut self.open_file(id).map, empty);
        let result = change(self, &mut map);
        self.open_file(id).map = map;
        result
    }

    /// An entry's metadata, or that of its open file, which is newer.
    pub(super) fn describe(&self, offset: u64, entry: &Entry) -> Metadata {
        self.file_at.get(&offset).map_or_else(|| entry.metadata(), |id| self.files[id].file.metadata())
    }

    /// A copy of an open file's map, which [`reserve`](Self::reserve) and [`truncate`](Self::truncate) keep up.
    pub fn map(&self, id: FileId) -> Map {
        self.files[&id].map.clone()
    }

    /// Gives a file room for `len` bytes, or else nothing. This does no I/O.
    pub fn reserve(&mut self, id: FileId, len: u64, copy: &mut Map) -> Outcome<(), S> {
        self.begin_change()?;
        let needed = self.layout.clusters_for(len.try_into().map_err(|_| Error::TooLarge)?);
        self.with_map(id, |volume, map| {
            volume.allocate(map, needed.saturating_sub(map.len()))?;
            map.clusters(copy.len()).for_each(|cluster| copy.push(cluster));
            Ok(())
        })
    }

    /// Shortens a file to `len` bytes. Nobody may be reading or writing it.
    pub fn truncate(&mut self, id: FileId, len: u32, copy: &mut Map) -> Outcome<(), S> {
        self.begin_change()?;
        let (keep, now) = (self.layout.clusters_for(len), (self.clock)());
        let Open { file, entry, linked, .. } = self.open_file(id);
        file.len.fetch_min(len, Ordering::Release);
        file.wrote(0, now);
        let (named, linked) = (entry.is_some(), *linked);
        copy.truncate(keep);
        if named && keep < linked {
            self.commit(id)?;
            if let Some(last) = copy.last() {
                self.end_chain(last)?;
                self.barrier()?;
            }
        }
        self.open_file(id).linked = linked.min(keep);
        self.with_map(id, |volume, map| volume.release(map, keep, linked))
    }

    /// Makes a file's data, size and name durable.
    pub fn commit(&mut self, id: FileId) -> Outcome<(), S> {
        self.stage(&[id])?;
        self.barrier()
    }

    /// Makes every change so far durable.
    pub fn commit_all(&mut self) -> Outcome<(), S> {
        let ids: Vec<FileId> = self.files.keys().copied().collect();
        self.stage(&ids)?;
        self.barrier()?;
        ids.into_iter().try_for_each(|id| self.retire(id))
    }

    /// How many files are open, or closed and waiting for [`commit_all`](Self::commit_all).
    pub fn files_held(&self) -> usize {
        self.files.len()
    }

    /// Brings the entries of these files up to date, so that a barrier completes their commit.
    pub(super) fn stage(&mut self, ids: &[FileId]) -> Outcome<(), S> {
        let (mut staged, mut resized) = (Vec::new(), false);
        for &id in ids {
            let Open { file, entry: Some(offset), linked, .. } = &self.files[&id] else { continue };
            // A writer may go on meanwhile. It sets `changed` last, so whatever this misses is left for the next time.
            if !file.changed.load(Ordering::Acquire) && file.size_is_committed() {
                continue;
            }
            let (file, offset, linked) = (file.clone(), *offset, *linked);
            self.begin_change()?;
            file.changed.swap(false, Ordering::AcqRel);
            let size = file.size();
            let needed = self.layout.clusters_for(size);
            if needed > linked {
                self.with_map(id, |volume, map| volume.extend_chain(map, linked, needed))?;
                self.open_file(id).linked = needed;
            }
            resized |= size > file.committed_len.load(Ordering::Relaxed);
            staged.push((file, offset, size));
        }
        if resized {
            self.barrier()?;
        }
        for (file, offset, size) in staged {
            let mut entry = self.entry(offset)?;
            let first = self.files[&file.id].map.clusters(0).next().filter(|_| size != 0);
            entry.set_content(first.unwrap_or(FREE), size);
            entry.set_modified(file.metadata().modified.unwrap_or_else(self.clock));
            self.write(offset, entry.bytes())?;
            file.committed_len.store(size, Ordering::Release);
        }
        Ok(())
    }

    /// Gives up one handle. This commits nothing.
    pub fn close(&mut self, id: FileId) -> Outcome<(), S> {
        self.open_file(id).handles -= 1;
        self.retire(id)
    }

    /// Notes that a file's entry has moved, or is gone.
    pub(super) fn rehome(&mut self, id: FileId, entry: Option<u64>) -> Outcome<(), S> {
        self.open_file(id).entry = entry;
        self.file_at.extend(entry.map(|offset| (offset, id)));
        self.retire(id)
    }

    /// Forgets a file that has no handle and nothing to commit, and frees the clusters that it does not need.
    fn retire(&mut self, id: FileId) -> Outcome<(), S> {
        let open = &self.files[&id];
        if open.handles != 0 || (open.entry.is_some() && open.file.changed.load(Ordering::Acquire)) {
            return Ok(());
        }
        let Open { entry, mut map, linked, .. } = self.files.remove(&id).expect("it was just there");
        let keep = entry.and_then(|offset| self.file_at.remove(&offset)).map_or(0, |_| linked);
        if self.refusal.is_none() { self.release(&mut map, keep, linked) } else { Ok(()) }
    }

    /// At unmount: takes the files that are removed but still open out of the table.
    pub(super) fn release_unnamed(&mut self) -> Outcome<(), S> {
        let ids: Vec<FileId> = self.files.keys().copied().collect();
        ids.into_iter().try_for_each(|id| {
            let Open { entry, linked, .. } = self.files[&id];
            self.with_map(id, |volume, map| volume.release(map, entry.map_or(0, |_| linked), linked))
        })
    }
}
