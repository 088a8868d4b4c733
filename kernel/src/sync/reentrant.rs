//! A lock that its holder may take again.

#![allow(unsafe_code)]

use core::cell::Cell;
use core::fmt;
use core::marker::PhantomData;
use core::ops::Deref;

use super::raw_mutex::RawMutex;
use super::{WaitError, untimed};
use crate::sched::{self, ParkReason, Wait};
use crate::thread::Interrupted;
use crate::time::Duration;

/// A [`Mutex`](super::Mutex) that its holder may lock again, like Java's `synchronized` and `ReentrantLock`.
///
/// Several guards can exist at once, so each gives only `&T`: put a `Cell` or `RefCell` inside.
pub struct ReentrantLock<T: ?Sized> {
    raw: RawMutex,
    /// How many guards the holder has. Only the holder touches it.
    guards: Cell<u64>,
    value: T,
}

// SAFETY: the lock lets one thread at a time reach the count and the value. Thread ids are never reused.
unsafe impl<T: ?Sized + Send> Sync for ReentrantLock<T> {}

impl<T> ReentrantLock<T> {
    /// Makes a lock that is granted as by [`Mutex::new`](super::Mutex::new).
    pub const fn new(value: T) -> Self {
        Self { raw: RawMutex::new(false), guards: Cell::new(0), value }
    }

    /// Makes a lock that is granted strictly in the order of asking.
    pub const fn fair(value: T) -> Self {
        Self { raw: RawMutex::new(true), guards: Cell::new(0), value }
    }

    /// Returns the value.
    pub fn into_inner(self) -> T {
        self.value
    }
}

impl<T: ?Sized> ReentrantLock<T> {
    /// Takes the lock, parking while another thread holds it. An interrupt does not end the wait, and stays pending.
    ///
    /// # Panics
    ///
    /// If a stack overflow stopped the holder, or if it must park while the thread is pinned.
    #[inline]
    #[track_caller]
    pub fn lock(&self) -> ReentrantLockGuard<'_, T> {
        if !self.is_held_by_current_thread() {
            self.raw.lock();
        }
        self.guard()
    }

    /// Takes the lock unless another thread holds it.
    pub fn try_lock(&self) -> Option<ReentrantLockGuard<'_, T>> {
        (self.is_held_by_current_thread() || self.raw.try_lock()).then(|| self.guard())
    }

    /// Like [`lock`](Self::lock), but an interrupt ends the wait.
    #[track_caller]
    pub fn lock_interruptibly(&self) -> Result<ReentrantLockGuard<'_, T>, Interrupted> {
        untimed(self.lock_within(Wait::new(ParkReason::Lock)))
    }

    /// Like [`lock`](Self::lock), but an interrupt or the time-out ends the wait.
    #[track_caller]
    pub fn lock_timeout(&self, timeout: Duration) -> Result<ReentrantLockGuard<'_, T>, WaitError> {
        self.lock_within(Wait::new(ParkReason::Lock).timeout(timeout))
    }

    /// Whether this thread holds the lock.
    #[inline]
    pub fn is_held_by_current_thread(&self) -> bool {
        self.raw.holder() == Some(sched::current_id())
    }

    /// Returns the value, which needs no locking while the lock is borrowed exclusively.
    pub fn get_mut(&mut self) -> &mut T {
        &mut self.value
    }

    #[track_caller]
    fn lock_within(&self, wait: Wait) -> Result<ReentrantLockGuard<'_, T>, WaitError> {
        if !self.is_held_by_current_thread() {
            self.raw.lock_within(wait)?;
        }
        Ok(self.guard())
    }

    /// The current thread must hold the lock.
    #[inline]
    fn guard(&self) -> ReentrantLockGuard<'_, T> {
        self.guards.set(self.guards.get() + 1);
        ReentrantLockGuard { lock: self, on_this_thread: PhantomData }
    }
}

impl<T: Default> Default for ReentrantLock<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for ReentrantLock<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        super::debug_lock(f, "ReentrantLock", self.try_lock().as_deref())
    }
}

/// Proof that this thread holds a [`ReentrantLock`]. Dropping the last one unlocks.
#[must_use = "the lock is released as soon as the guard is dropped"]
pub struct ReentrantLockGuard<'a, T: ?Sized> {
    lock: &'a ReentrantLock<T>,
    on_this_thread: PhantomData<*const ()>,
}

// SAFETY: a shared guard gives only `&T`.
unsafe impl<T: ?Sized + Sync> Sync for ReentrantLockGuard<'_, T> {}

impl<T: ?Sized> Deref for ReentrantLockGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.lock.value
    }
}

impl<T: ?Sized> Drop for ReentrantLockGuard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        let left = self.lock.guards.get() - 1;
        self.lock.guards.set(left);
        if left == 0 {
            self.lock.raw.unlock();
        }
    }
}

super::format_as_value!(ReentrantLockGuard);
