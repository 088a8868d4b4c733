//! An open file's data, shared by all of its handles.
//!
//! Reading and overwriting go from the file's map straight to the cache. Only growing, shrinking and committing need
//! the volume.

use alloc::sync::{Arc, Weak};

use hata_drivers::fat::{self, Access, Map};

use super::mount::{Mount, now};
use crate::block::DISK_WAIT;
use crate::io::{ErrorKind, Result};
use crate::sched::Privilege;
use crate::sync::RwLock;

/// Closing a file commits the closed ones when the volume holds this many more than are open.
const MAX_UNCOMMITTED: usize = 1024;
/// FAT has no holes, so a gap is written out from this.
static ZEROS: [u8; 8192] = [0; _];

pub struct Node {
    mount: &'static Mount,
    file: Arc<fat::File>,
    /// Held to read for a read, and to write for every change, so that each call is atomic.
    map: RwLock<Map>,
}

impl Node {
    pub fn open(path: &str, access: Access) -> Result<Arc<Self>> {
        let mount = Mount::get()?;
        let mut names = mount.names();
        let file = names.volume.open(path, access)?;
        if access != Access::Read {
            mount.note_change();
        }
        let id = file.id();
        if let Some(node) = names.nodes.get(&id).and_then(Weak::upgrade) {
            // A node holds one handle of the volume. It must not be dropped under the lock, which its drop takes.
            let closed = names.volume.close(id);
            drop(names);
            return closed.map(|()| node);
        }
        let node = Arc::new(Self { mount, file, map: RwLock::new(names.volume.map(id)) });
        names.nodes.insert(id, Arc::downgrade(&node));
        Ok(node)
    }

    pub fn metadata(&self) -> fat::Metadata {
        self.file.metadata()
    }

    pub fn size(&self) -> u64 {
        self.file.size().into()
    }

    pub fn read_at(&self, buf: &mut [u8], offset: u64) -> Result<usize> {
        DISK_WAIT.check()?;
        let (_privilege, map) = (Privilege::take(), self.map.read());
        let len = self.size().saturating_sub(offset).min(buf.len() as u64) as usize;
        map.pieces(offset, len).try_for_each(|(at, piece)| self.mount.cache.read_at(at, &mut buf[piece], DISK_WAIT))?;
        Ok(len)
    }

    /// Writes all of `bytes` at `offset`, or with `None` at the end, and returns where they stop.
    pub fn write_at(&self, bytes: &[u8], offset: Option<u64>) -> Result<u64> {
        let (_privilege, mut map) = (Privilege::take(), self.map.write());
        let offset = offset.unwrap_or_else(|| self.size());
        if bytes.is_empty() { Ok(offset) } else { self.put(&mut map, bytes, offset) }
    }

    /// Also fills the gap from the file's end up to `offset`.
    fn put(&self, map: &mut Map, bytes: &[u8], offset: u64) -> Result<u64> {
        let end = offset.checked_add(bytes.len() as u64).ok_or(ErrorKind::FileTooLarge)?;
        let size = u32::try_from(end).map_err(|_| fat::Error::TooLarge)?;
        if end > map.capacity() {
            self.mount.names().volume.reserve(self.file.id(), end, map)?;
        }
        let store = |offset, bytes: &[u8]| {
            map.pieces(offset, bytes.len()).try_for_each(|(at, piece)| self.mount.cache.write_at(at, &bytes[piece]))
        };
        let mut filled = self.size();
        while filled < offset {
            // Ending each piece on a round offset spares the cache from loading pages that it is about to replace.
            let len = (offset - filled).min(ZEROS.len() as u64 - filled % ZEROS.len() as u64);
            store(filled, &ZEROS[..len as usize])?;
            filled += len;
        }
        store(offset, bytes)?;
        self.file.wrote(size, now());
        self.mount.note_change();
        Ok(end)
    }

    pub fn set_len(&self, len: u64) -> Result<()> {
        let (_privilege, mut map) = (Privilege::take(), self.map.write());
        if len > self.size() {
            return self.put(&mut map, &[], len).map(drop);
        }
        self.mount.change(|volume| volume.truncate(self.file.id(), len as u32, &mut map))
    }

    /// Makes the data and the size durable, and with `times` the time of the last write too.
    pub fn sync(&self, times: bool) -> Result<()> {
        let _privilege = Privilege::take();
        if !times && self.file.size_is_committed() {
            return self.mount.cache.sync();
        }
        self.mount.names().volume.commit(self.file.id())
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let (mut names, id) = (self.mount.names(), self.file.id());
        // The file may have been opened again since the last handle went, and have a new node.
        if names.nodes.get(&id).is_some_and(|node| node.strong_count() == 0) {
            names.nodes.remove(&id);
        }
        // A failure lasts, so the next caller that writes or syncs will hear of it.
        let _ = names.volume.close(id);
        if names.volume.files_held() > names.nodes.len() + MAX_UNCOMMITTED {
            let _ = names.volume.commit_all();
        }
    }
}
