//! A bounded write-back cache of a disk, in 4 KiB pages. File data and FAT's own records both go through it.
//!
//! The lock is never held across I/O, so a thread waits only for the pages that it needs. Dirty pages go out at a
//! barrier, or earlier when there are too many, which is all the order that the volume relies on.

use alloc::boxed::Box;
use alloc::collections::{BTreeMap, BTreeSet};
use alloc::format;
use alloc::string::{String, ToString};
use alloc::sync::Arc;
use core::ops::Range;

use hata_drivers::fat::Storage;

use crate::block::{DISK_WAIT, Disk};
use crate::io::{Error, ErrorKind, Result};
use crate::memory::frames::Priority;
use crate::sched::{Monitor, Wait};
use crate::sync::Mutex;

const PAGE: usize = 4096;
/// The most pages that are read or written at a time.
const RUN: u64 = 32;
/// The least capacity in pages: room to spare beside the dirty ones and a run that is being written.
const MIN_PAGES: usize = 256;
/// At most this share of the cache is dirty.
const DIRTY_SHARE: usize = 4;
/// The capacity while the heap is down to its reserve: a few runs.
const SHORT_PAGES: usize = 3 * RUN as usize;
/// A change to the file system is never left half done, so its waits ignore interruption.
const STEADFAST: Wait = DISK_WAIT.uninterruptible();

pub struct Cache {
    disk: &'static Disk,
    capacity: usize,
    /// Threads wait here for a page that another is loading.
    pages: Monitor<Pages>,
    /// Held while writing back. Whether anything was written since the last flush.
    unflushed: Mutex<bool>,
}

#[derive(Default)]
struct Pages {
    ready: BTreeMap<u64, Page>,
    loading: BTreeSet<u64>,
    dirty: BTreeSet<u64>,
    /// These must stay until the disk has them, or a reader would load what it had before.
    writing: Range<u64>,
    /// Where the search for a page to evict goes on.
    hand: u64,
    /// After a failed write or flush nobody knows what the disk holds, so a later success would be a lie.
    failure: Option<String>,
}

struct Page {
    bytes: Box<[u8]>,
    /// Used since the hand last passed.
    used: bool,
}

impl Pages {
    /// Adds a page, in the memory of an old one if the cache is full. `bytes` is short only at the end of the disk.
    fn insert(&mut self, number: u64, bytes: &[u8], capacity: usize) {
        let recycled = if self.ready.len() >= capacity { self.evict() } else { None };
        let mut page = recycled.unwrap_or_else(|| Page { bytes: alloc::vec![0; PAGE].into(), used: false });
        page.bytes[..bytes.len()].copy_from_slice(bytes);
        page.used = true;
        self.ready.insert(number, page);
    }

    /// The clock algorithm, in disk order: the rest of this round, one that clears the marks, and one that finds a page.
    fn evict(&mut self) -> Option<Page> {
        let Self { ready, dirty, writing, .. } = self;
        self.hand = [self.hand, 0, 0].into_iter().find_map(|start| {
            ready.range_mut(start..).find_map(|(number, page)| {
                let spared = core::mem::take(&mut page.used) || writing.contains(number) || dirty.contains(number);
                (!spared).then_some(*number)
            })
        })?;
        self.ready.remove(&self.hand)
    }

    fn check(&self) -> Result<()> {
        let refusal = |cause| Error::new(ErrorKind::Other, format!("writing has stopped after an error: {cause}"));
        self.failure.as_ref().map(refusal).map_or(Ok(()), Err)
    }
}

/// The page that holds the byte at `offset`, and the part of that page which `len` bytes from there cover.
#[inline]
fn split(offset: u64, len: usize) -> (u64, Range<usize>) {
    let start = (offset % PAGE as u64) as usize;
    (offset / PAGE as u64, start..PAGE.min(start + len))
}

impl Cache {
    pub fn new(disk: &'static Disk, bytes: usize) -> Self {
        let capacity = (bytes / PAGE).max(MIN_PAGES);
        // An earlier boot may have left writes in the device's cache.
        Self { disk, capacity, pages: Monitor::new(Pages::default()), unflushed: Mutex::new(true) }
    }

    /// The cache is filled with privilege, so it must stop growing by itself.
    #[inline]
    fn capacity(&self) -> usize {
        if Priority::Heap.available() > 0 { self.capacity } else { SHORT_PAGES }
    }

    pub fn read_at(&self, mut offset: u64, mut buf: &mut [u8], wait: Wait) -> Result<()> {
        while !buf.is_empty() {
            let (number, part) = split(offset, buf.len());
            let mut pages = self.pages.lock();
            if let Some(page) = pages.ready.get_mut(&number) {
                let (head, rest) = buf.split_at_mut(part.len());
                head.copy_from_slice(&page.bytes[part]);
                page.used = true;
                (offset, buf) = (offset + head.len() as u64, rest);
            } else {
                drop(pages);
                self.load(number..(offset + buf.len() as u64).div_ceil(PAGE as u64), wait)?;
            }
        }
        Ok(())
    }

    pub fn write_at(&self, mut offset: u64, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            let (number, part) = split(offset, bytes.len());
            let (head, rest) = bytes.split_at(part.len());
            let mut pages = self.pages.lock();
            pages.check()?;
            if pages.dirty.len() >= self.capacity() / DIRTY_SHARE {
                drop(pages);
                self.write_back(&mut self.unflushed.lock())?;
                continue;
            }
            if let Some(page) = pages.ready.get_mut(&number) {
                page.bytes[part].copy_from_slice(head);
                page.used = true;
            } else if head.len() == PAGE && !pages.loading.contains(&number) {
                pages.insert(number, head, self.capacity());
            } else {
                drop(pages);
                self.load(number..number + 1, STEADFAST)?;
                continue;
            }
            pages.dirty.insert(number);
            (offset, bytes) = (offset + head.len() as u64, rest);
        }
        Ok(())
    }

    /// Reads the missing pages at the start of `wanted`, or waits for the thread that is at it. The caller looks again.
    fn load(&self, wanted: Range<u64>, wait: Wait) -> Result<()> {
        let mut pages = self.pages.lock();
        if pages.loading.contains(&wanted.start) {
            return Ok(pages.wait(0, wait)?);
        }
        let claim = |number: &u64| !pages.ready.contains_key(number) && pages.loading.insert(*number);
        let run = wanted.start..wanted.start + wanted.take(RUN as usize).take_while(claim).count() as u64;
        drop(pages);

        let (offset, len) = self.extent(&run);
        let loaded = self.disk.read_with(offset, len, wait, |at, bytes| {
            for (number, bytes) in (run.start + (at / PAGE) as u64..).zip(bytes.chunks(PAGE)) {
                self.pages.lock().insert(number, bytes, self.capacity());
            }
        });
        let mut pages = self.pages.lock();
        for number in run {
            pages.loading.remove(&number);
        }
        pages.wake_all(0);
        loaded
    }

    /// Where a run of pages is on the disk, whose last page may be short.
    fn extent(&self, run: &Range<u64>) -> (u64, usize) {
        let (start, end) = (run.start * PAGE as u64, run.end * PAGE as u64);
        (start, (end.min(self.disk.size()) - start) as usize)
    }

    /// Writes out every page that is dirty now, neighbours together.
    fn write_back(&self, unflushed: &mut bool) -> Result<()> {
        let mut pages = self.pages.lock();
        pages.check()?;
        let mut remaining = 0..pages.dirty.last().map_or(0, |last| last + 1);
        while let Some(&first) = pages.dirty.range(remaining.clone()).next() {
            let most = first..remaining.end.min(first + RUN);
            let run = first..first + most.take_while(|number| pages.dirty.remove(number)).count() as u64;
            pages.writing = run.clone();
            drop(pages);

            *unflushed = true;
            let (offset, len) = self.extent(&run);
            self.note(self.disk.write_with(offset, len, STEADFAST, |at, bytes| {
                for (number, bytes) in (first + (at / PAGE) as u64..).zip(bytes.chunks_mut(PAGE)) {
                    bytes.copy_from_slice(&self.pages.lock().ready[&number].bytes[..bytes.len()]);
                }
            }))?;
            remaining.start = run.end;
            pages = self.pages.lock();
            pages.writing = 0..0;
        }
        Ok(())
    }

    /// Makes every earlier write durable. Threads that arrive during one flush share the next.
    pub fn sync(&self) -> Result<()> {
        let mut unflushed = self.unflushed.lock();
        self.write_back(&mut unflushed)?;
        if core::mem::take(&mut *unflushed) { self.note(self.disk.flush()) } else { Ok(()) }
    }

    fn note(&self, outcome: Result<()>) -> Result<()> {
        outcome.inspect_err(|error| {
            let cause = error.to_string();
            self.pages.lock().failure = Some(cause);
        })
    }
}

/// The cache as the volume sees it.
pub struct Backing(pub Arc<Cache>);

impl Storage for Backing {
    type Error = Error;

    fn size(&self) -> u64 {
        self.0.disk.size()
    }

    fn sector_size(&self) -> u32 {
        self.0.disk.sector_size() as u32
    }

    fn is_read_only(&self) -> bool {
        self.0.disk.is_read_only()
    }

    fn read(&self, offset: u64, buf: &mut [u8]) -> Result<()> {
        self.0.read_at(offset, buf, STEADFAST)
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.0.write_at(offset, bytes)
    }

    fn barrier(&self) -> Result<()> {
        self.0.sync()
    }
}
