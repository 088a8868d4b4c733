//! Many readers or one writer.

#![allow(unsafe_code)]

use core::cell::UnsafeCell;
use core::fmt;
use core::ops::{Deref, DerefMut};

use super::raw_rwlock::{RawRwLock, ReadTurn, WriteTurn};
use super::{WaitError, certain, untimed};
use crate::sched::{ParkReason, Wait};
use crate::thread::Interrupted;
use crate::time::Duration;

/// Lanes take a cache line for each core, so a lock gets them only once it has been read this often.
const READS_BEFORE_LANES: u32 = 100;

/// A lock for many readers or one writer, which parks the threads that wait for it.
///
/// A waiting writer holds new readers back, so a thread that reads twice over can deadlock with it, as in `std`.
/// Each way of locking panics if it must park while the thread is pinned, or if a stack overflow stopped a thread that
/// it waits for.
///
/// Once it has been read 100 times it allocates 64 bytes for each core, and readers on different cores no longer slow
/// each other down.
pub struct RwLock<T: ?Sized> {
    raw: RawRwLock,
    value: UnsafeCell<T>,
}

// SAFETY: the lock gives `&T` to many threads, or `&mut T` to one.
unsafe impl<T: ?Sized + Send + Sync> Sync for RwLock<T> {}

impl<T> RwLock<T> {
    /// Makes a lock.
    pub const fn new(value: T) -> Self {
        Self { raw: RawRwLock::new(READS_BEFORE_LANES), value: UnsafeCell::new(value) }
    }

    /// Returns the value.
    pub fn into_inner(self) -> T {
        self.value.into_inner()
    }
}

impl<T: ?Sized> RwLock<T> {
    /// Locks for reading. An interrupt does not end the wait, and stays pending.
    #[inline(always)]
    #[track_caller]
    pub fn read(&self) -> RwLockReadGuard<'_, T> {
        certain(self.read_within(Wait::new(ParkReason::Lock).uninterruptible()))
    }

    /// Locks for reading unless a writer holds the lock or waits for it.
    #[inline]
    pub fn try_read(&self) -> Option<RwLockReadGuard<'_, T>> {
        self.raw.try_read().map(|_turn| RwLockReadGuard { value: &self.value, _turn })
    }

    /// Like [`read`](Self::read), but an interrupt ends the wait.
    #[track_caller]
    pub fn read_interruptibly(&self) -> Result<RwLockReadGuard<'_, T>, Interrupted> {
        untimed(self.read_within(Wait::new(ParkReason::Lock)))
    }

    /// Like [`read`](Self::read), but an interrupt or the time-out ends the wait.
    #[track_caller]
    pub fn read_timeout(&self, timeout: Duration) -> Result<RwLockReadGuard<'_, T>, WaitError> {
        self.read_within(Wait::new(ParkReason::Lock).timeout(timeout))
    }

    /// Locks for writing. An interrupt does not end the wait, and stays pending.
    #[track_caller]
    pub fn write(&self) -> RwLockWriteGuard<'_, T> {
        certain(self.write_within(Wait::new(ParkReason::Lock).uninterruptible()))
    }

    /// Locks for writing if nobody holds the lock.
    pub fn try_write(&self) -> Option<RwLockWriteGuard<'_, T>> {
        self.raw.try_write().map(|_turn| RwLockWriteGuard { value: &self.value, _turn })
    }

    /// Like [`write`](Self::write), but an interrupt ends the wait.
    #[track_caller]
    pub fn write_interruptibly(&self) -> Result<RwLockWriteGuard<'_, T>, Interrupted> {
        untimed(self.write_within(Wait::new(ParkReason::Lock)))
    }

    /// Like [`write`](Self::write), but an interrupt or the time-out ends the wait.
    #[track_caller]
    pub fn write_timeout(&self, timeout: Duration) -> Result<RwLockWriteGuard<'_, T>, WaitError> {
        self.write_within(Wait::new(ParkReason::Lock).timeout(timeout))
    }

    /// Returns the value, which needs no locking while the lock is borrowed exclusively.
    pub fn get_mut(&mut self) -> &mut T {
        self.value.get_mut()
    }

    #[inline(always)]
    #[track_caller]
    fn read_within(&self, wait: Wait) -> Result<RwLockReadGuard<'_, T>, WaitError> {
        Ok(RwLockReadGuard { value: &self.value, _turn: self.raw.read(wait)? })
    }

    #[inline(always)]
    #[track_caller]
    fn write_within(&self, wait: Wait) -> Result<RwLockWriteGuard<'_, T>, WaitError> {
        Ok(RwLockWriteGuard { value: &self.value, _turn: self.raw.write(wait)? })
    }
}

impl<T: Default> Default for RwLock<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T> From<T> for RwLock<T> {
    fn from(value: T) -> Self {
        Self::new(value)
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for RwLock<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        super::debug_lock(f, "RwLock", self.try_read().as_deref())
    }
}

/// Shared access to the value of an [`RwLock`], until it is dropped.
#[must_use = "the lock is released as soon as the guard is dropped"]
pub struct RwLockReadGuard<'a, T: ?Sized> {
    value: &'a UnsafeCell<T>,
    _turn: ReadTurn<'a>,
}

/// Exclusive access to the value of an [`RwLock`], until it is dropped.
#[must_use = "the lock is released as soon as the guard is dropped"]
pub struct RwLockWriteGuard<'a, T: ?Sized> {
    value: &'a UnsafeCell<T>,
    _turn: WriteTurn<'a>,
}

// SAFETY: a shared guard gives only `&T`.
unsafe impl<T: ?Sized + Sync> Sync for RwLockReadGuard<'_, T> {}
// SAFETY: as above.
unsafe impl<T: ?Sized + Sync> Sync for RwLockWriteGuard<'_, T> {}

impl<T: ?Sized> Deref for RwLockReadGuard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: nobody writes during a read turn.
        unsafe { &*self.value.get() }
    }
}

impl<T: ?Sized> Deref for RwLockWriteGuard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: a write turn that has been handed out excludes every other turn.
        unsafe { &*self.value.get() }
    }
}

impl<T: ?Sized> DerefMut for RwLockWriteGuard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as above.
        unsafe { &mut *self.value.get() }
    }
}

super::format_as_value!(RwLockReadGuard, RwLockWriteGuard);
