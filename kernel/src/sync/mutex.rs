//! Mutual exclusion that parks.
//!
//! The guards are not `lock_api`'s: those assume that locking again never panics, and here it can.

#![allow(unsafe_code)]

use core::cell::UnsafeCell;
use core::fmt;
use core::marker::PhantomData;
use core::ops::{Deref, DerefMut};

use super::raw_mutex::RawMutex;
use super::{WaitError, untimed};
use crate::sched::{ParkReason, Wait};
use crate::thread::Interrupted;
use crate::time::Duration;

/// A lock that parks the threads that wait for it. Its holder may park too, and does not pin its carrier.
///
/// A panic unlocks it, and does not poison it.
pub struct Mutex<T: ?Sized> {
    pub(super) raw: RawMutex,
    value: UnsafeCell<T>,
}

// SAFETY: the lock lets one thread at a time reach the value.
unsafe impl<T: ?Sized + Send> Sync for Mutex<T> {}

impl<T> Mutex<T> {
    /// Makes a lock that a running thread may take ahead of those that wait, which is fastest. Waiters still cannot
    /// starve: one that has been passed over twice is handed the lock.
    pub const fn new(value: T) -> Self {
        Self { raw: RawMutex::new(false), value: UnsafeCell::new(value) }
    }

    /// Makes a lock that is granted strictly in the order of asking. Under contention each use costs a thread switch.
    pub const fn fair(value: T) -> Self {
        Self { raw: RawMutex::new(true), value: UnsafeCell::new(value) }
    }

    /// Returns the value.
    pub fn into_inner(self) -> T {
        self.value.into_inner()
    }
}

impl<T: ?Sized> Mutex<T> {
    /// Takes the lock, parking until it is free. An interrupt does not end the wait, and stays pending.
    ///
    /// # Panics
    ///
    /// If the wait could never end, because the holder is this thread or one that a stack overflow stopped; or if it
    /// must park while the thread is pinned.
    #[inline(always)]
    #[track_caller]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.raw.lock();
        self.guard()
    }

    /// Takes the lock if it is free.
    #[inline]
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        self.raw.try_lock().then(|| self.guard())
    }

    /// Like [`lock`](Self::lock), but an interrupt ends the wait.
    #[track_caller]
    pub fn lock_interruptibly(&self) -> Result<MutexGuard<'_, T>, Interrupted> {
        untimed(self.lock_within(Wait::new(ParkReason::Lock)))
    }

    /// Like [`lock`](Self::lock), but an interrupt or the time-out ends the wait.
    #[track_caller]
    pub fn lock_timeout(&self, timeout: Duration) -> Result<MutexGuard<'_, T>, WaitError> {
        self.lock_within(Wait::new(ParkReason::Lock).timeout(timeout))
    }

    /// Returns the value, which needs no locking while the mutex is borrowed exclusively.
    pub fn get_mut(&mut self) -> &mut T {
        self.value.get_mut()
    }

    #[track_caller]
    pub(super) fn lock_within(&self, wait: Wait) -> Result<MutexGuard<'_, T>, WaitError> {
        self.raw.lock_within(wait).map(|()| self.guard())
    }

    /// The current thread must just have taken the lock.
    #[inline(always)]
    fn guard(&self) -> MutexGuard<'_, T> {
        MutexGuard { mutex: Some(self), on_this_thread: PhantomData }
    }
}

impl<T: Default> Default for Mutex<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T> From<T> for Mutex<T> {
    fn from(value: T) -> Self {
        Self::new(value)
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for Mutex<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        super::debug_lock(f, "Mutex", self.try_lock().as_deref())
    }
}

/// Proof that this thread holds a [`Mutex`], and the way to its value. Dropping it unlocks.
///
/// It stays with the thread that locked:
///
/// ```compile_fail,E0277
/// static COUNT: hata::sync::Mutex<u32> = hata::sync::Mutex::new(0);
///
/// let guard = COUNT.lock();
/// hata::thread::spawn(move || drop(guard));
/// ```
#[must_use = "the mutex is unlocked as soon as the guard is dropped"]
pub struct MutexGuard<'a, T: ?Sized> {
    /// `None` while a condition variable has released the lock, and for good if that wait panicked.
    mutex: Option<&'a Mutex<T>>,
    on_this_thread: PhantomData<*const ()>,
}

// SAFETY: a shared guard gives only `&T`.
unsafe impl<T: ?Sized + Sync> Sync for MutexGuard<'_, T> {}

impl<'a, T: ?Sized> MutexGuard<'a, T> {
    #[inline(always)]
    fn mutex(&self) -> &'a Mutex<T> {
        self.mutex.expect("this guard lost its lock when a wait on a condition variable panicked")
    }

    /// Unlocks, and leaves the guard empty until the caller puts a new one in its place.
    #[inline]
    pub(super) fn release(guard: &mut Self) -> &'a Mutex<T> {
        let mutex = guard.mutex();
        guard.mutex = None;
        mutex.raw.unlock();
        mutex
    }
}

impl<T: ?Sized> Deref for MutexGuard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: a guard that has its mutex holds the lock.
        unsafe { &*self.mutex().value.get() }
    }
}

impl<T: ?Sized> DerefMut for MutexGuard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: a guard that has its mutex holds the lock, and is the only guard.
        unsafe { &mut *self.mutex().value.get() }
    }
}

impl<T: ?Sized> Drop for MutexGuard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(mutex) = self.mutex {
            mutex.raw.unlock();
        }
    }
}

super::format_as_value!(MutexGuard);
