//! The one mounted volume: mounting it, writing it out in the background, and unmounting it at exit.
//!
//! Locks are taken in this order: a file's position, its map, the names, the cache.

use alloc::collections::BTreeMap;
use alloc::sync::{Arc, Weak};
use core::ops::{Deref, DerefMut};
use core::sync::atomic::{AtomicBool, Ordering};
use core::time::Duration;

use hata_drivers::fat::{self, FileId, Volume};

use super::cache::{Backing, Cache};
use super::node::Node;
use crate::arch::PAGE;
use crate::block::Disk;
use crate::io::Result;
use crate::memory::{frames, heap};
use crate::sched::{self, Privilege};
use crate::sync::{Mutex, MutexGuard, OnceLock};
use crate::thread::{self, Thread};
use crate::time::{SystemTime, UNIX_EPOCH};
use crate::{eprintln, process};

/// The cache takes this share of RAM, up to a limit.
const CACHE_SHARE: usize = 16;
const MAX_CACHE_BYTES: usize = 64 << 20;
/// How long a change that nobody syncs stays in memory alone.
const WRITE_DELAY: Duration = Duration::from_secs(2);

static MOUNT: OnceLock<Mount> = OnceLock::new();
static MOUNTING: Mutex<()> = Mutex::new(());

pub struct Mount {
    pub cache: Arc<Cache>,
    names: Mutex<Names>,
    /// Whether something has changed since the writer last began.
    changed: AtomicBool,
    writer: Thread,
}

pub struct Names {
    pub volume: Volume<Backing>,
    pub nodes: BTreeMap<FileId, Weak<Node>>,
}

/// The lock on the names. Its holder is not cut short by a deep stack or a full heap.
pub struct Held<'a> {
    names: MutexGuard<'a, Names>,
    /// The thread's panics and the volume's changes when it was taken.
    before: (u8, u64),
    _privilege: Privilege,
}

impl Deref for Held<'_> {
    type Target = Names;

    fn deref(&self) -> &Names {
        &self.names
    }
}

impl DerefMut for Held<'_> {
    fn deref_mut(&mut self) -> &mut Names {
        &mut self.names
    }
}

impl Drop for Held<'_> {
    /// Even the reserve can run out. A change that was unwound must not be committed.
    fn drop(&mut self) {
        if sched::panic_count() > self.before.0 && self.volume.changes() != self.before.1 {
            self.volume.fail();
        }
    }
}

/// Seconds since 1970.
pub fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs())
}

impl Mount {
    /// The volume on the first disk, which the first call mounts. When memory is short, only open files go on.
    pub fn get() -> Result<&'static Self> {
        if heap::is_short() {
            return Err(fat::Error::OutOfMemory.into());
        }
        MOUNT.get().map_or_else(Self::start, Ok)
    }

    pub fn names(&self) -> Held<'_> {
        let _privilege = Privilege::take();
        let names = self.names.lock();
        Held { before: (sched::panic_count(), names.volume.changes()), names, _privilege }
    }

    #[cold]
    fn start() -> Result<&'static Self> {
        let (_privilege, _alone) = (Privilege::take(), MOUNTING.lock());
        if let Some(mount) = MOUNT.get() {
            return Ok(mount);
        }
        let disk = Disk::open(0)?;
        let cache = Arc::new(Cache::new(disk, MAX_CACHE_BYTES.min(frames::total_count() * PAGE / CACHE_SHARE)));
        let names = Mutex::new(Names { volume: Volume::mount(Backing(cache.clone()), now)?, nodes: BTreeMap::new() });
        let writer = thread::Builder::new().name("hata-fs-writer".into()).spawn(write_behind)?.thread().clone();
        disk.set_mounted();
        process::at_exit(unmount);
        Ok(MOUNT.get_or_init(|| Self { cache, names, changed: AtomicBool::new(false), writer }))
    }

    /// Runs an operation that changes the volume.
    pub fn change<T>(&self, operation: impl FnOnce(&mut Volume<Backing>) -> Result<T>) -> Result<T> {
        let outcome = operation(&mut self.names().volume);
        self.note_change();
        outcome
    }

    /// Has the change that was just made written out soon.
    #[inline]
    pub fn note_change(&self) {
        if !self.changed.swap(true, Ordering::AcqRel) {
            self.writer.unpark();
        }
    }
}

/// It has no timer while nothing changes.
fn write_behind() {
    let _privilege = Privilege::take();
    loop {
        thread::park();
        let Some(mount) = MOUNT.get().filter(|mount| mount.changed.load(Ordering::Acquire)) else { continue };
        let _ = thread::sleep(WRITE_DELAY);
        mount.changed.swap(false, Ordering::AcqRel);
        // The data goes first, without holding up the names. A failure lasts, so the next caller will hear of it.
        let _ = mount.cache.sync().and_then(|()| mount.names().volume.commit_all());
    }
}

fn unmount() {
    if let Some(Err(error)) = MOUNT.get().map(|mount| mount.names().volume.unmount()) {
        eprintln!("hata: files that were not synced may be lost: {error}");
    }
}
