//! The table of descriptors. Each has a lock of its own, so threads that use different ones share nothing.

use alloc::boxed::Box;
use alloc::collections::BTreeSet;
use alloc::string::String;
use alloc::sync::Arc;
use core::sync::atomic::{AtomicI32, Ordering::Relaxed};

use libc::*;
use spin::Once;

use super::errno::{Errno, Result, require, status, value};
use super::socket::Socket;
use crate::arch::SpinLock;
use crate::fs::File;

const CHUNK: usize = 512;
/// How many descriptors can be open.
pub const MOST: usize = CHUNK << 13;

/// What a descriptor stands for. Duplicates share one.
pub struct Description {
    pub object: Object,
    /// What `F_GETFL` gives.
    pub flags: AtomicI32,
}

pub enum Object {
    Input,
    Output,
    ErrorOutput,
    Null,
    Zero,
    Random,
    /// With its inode number.
    File(File, u64),
    /// By its path from the root.
    Directory(String),
    Socket(Socket),
}

impl Description {
    #[inline]
    pub fn may_wait(&self) -> bool {
        self.flags.load(Relaxed) & O_NONBLOCK == 0
    }

    /// Fails if it was opened with the access mode `other_way`.
    #[inline]
    pub fn refuse(&self, other_way: c_int) -> Result<&Object> {
        require(self.flags.load(Relaxed) & (O_WRONLY | O_RDWR) != other_way, EBADF).map(|()| &self.object)
    }
}

type Slot = SpinLock<Option<Arc<Description>>>;

static TABLE: [Once<Box<[Slot]>>; MOST / CHUNK] = [const { Once::new() }; _];

/// Every number from `end` on is free, and so are the `holes` below it.
struct Free {
    holes: BTreeSet<usize>,
    end: usize,
}

static FREE: SpinLock<Free> = SpinLock::new(Free { holes: BTreeSet::new(), end: 0 });

impl Free {
    /// Takes the lowest number from `least` on.
    fn take(&mut self, least: usize) -> Result<usize> {
        if let Some(&hole) = self.holes.range(least..).next() {
            self.holes.remove(&hole);
            return Ok(hole);
        }
        let number = self.end.max(least);
        require(number < MOST, EMFILE)?;
        self.holes.extend(self.end..number);
        self.end = number + 1;
        Ok(number)
    }

    /// The slot of a number that has been taken. Under this lock, the thread that makes a chunk is not preempted.
    fn slot(&mut self, number: usize) -> &'static Slot {
        &TABLE[number / CHUNK].call_once(|| (0..CHUNK).map(|_| SpinLock::new(None)).collect())[number % CHUNK]
    }
}

#[inline]
fn slot(descriptor: c_int) -> Option<&'static Slot> {
    TABLE.get(descriptor as usize / CHUNK)?.get()?.get(descriptor as usize % CHUNK)
}

#[inline]
pub fn get(descriptor: c_int) -> Result<Arc<Description>> {
    slot(descriptor).and_then(|slot| slot.lock().clone()).ok_or(Errno(EBADF))
}

/// Gives `description` the lowest free number from `least` on.
pub fn install(description: Arc<Description>, least: usize) -> Result<c_int> {
    let mut free = FREE.lock();
    let number = free.take(least)?;
    *free.slot(number).lock() = Some(description);
    Ok(number as c_int)
}

pub fn open(object: Object, flags: c_int) -> Result<c_int> {
    install(Arc::new(Description { object, flags: AtomicI32::new(flags) }), 0)
}

pub fn open_standard_streams() {
    for (object, flags) in [(Object::Input, O_RDONLY), (Object::Output, O_WRONLY), (Object::ErrorOutput, O_WRONLY)] {
        assert!(open(object, flags).is_ok());
    }
}

/// A call that is under way keeps its object open, as on Linux.
#[unsafe(no_mangle)]
pub extern "C" fn close(descriptor: c_int) -> c_int {
    status(|| {
        let mut free = FREE.lock();
        let closed = slot(descriptor).and_then(|slot| slot.lock().take()).ok_or(Errno(EBADF))?;
        free.holes.insert(descriptor as usize);
        // Closing a file may park.
        drop(free);
        drop(closed);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn dup(descriptor: c_int) -> c_int {
    value(|| install(get(descriptor)?, 0))
}

#[unsafe(no_mangle)]
extern "C" fn dup2(old: c_int, new: c_int) -> c_int {
    value(|| {
        let (description, number) = (get(old)?, new as usize);
        require(number < MOST, EBADF)?;
        let mut free = FREE.lock();
        if number >= free.end || free.holes.contains(&number) {
            free.take(number)?;
        }
        let closed = free.slot(number).lock().replace(description);
        drop(free);
        drop(closed);
        Ok(new)
    })
}
