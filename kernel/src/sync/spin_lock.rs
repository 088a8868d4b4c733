//! The spin lock that is safe under preemption.

use core::fmt;
use core::ops::{Deref, DerefMut};

use super::raw_mutex::never_released_by;
use super::{Mutex, MutexGuard};
use crate::thread::{self, Pinned};

/// A lock that never parks, for a few instructions' work or for use while pinned.
///
/// Its holder is [pinned](thread::pin), so it cannot be preempted while others spin, and it panics if it blocks.
/// Prefer a [`Mutex`] wherever one can be used.
#[derive(Default)]
pub struct SpinLock<T: ?Sized>(Mutex<T>);

impl<T> SpinLock<T> {
    /// Makes a spin lock.
    pub const fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    /// Returns the value.
    pub fn into_inner(self) -> T {
        self.0.into_inner()
    }
}

impl<T: ?Sized> SpinLock<T> {
    /// Takes the lock, spinning until it is free.
    ///
    /// # Panics
    ///
    /// If the holder is this thread, or one that a stack overflow stopped.
    #[inline]
    #[track_caller]
    pub fn lock(&self) -> SpinLockGuard<'_, T> {
        loop {
            if let Some(guard) = self.try_lock() {
                return guard;
            }
            self.0.raw.expect_other_holder();
            while self.0.raw.holder().is_some() {
                if let Some(holder) = self.0.raw.stopped_holder() {
                    never_released_by(holder);
                }
                core::hint::spin_loop();
            }
        }
    }

    /// Takes the lock if it is free.
    #[inline]
    #[track_caller]
    pub fn try_lock(&self) -> Option<SpinLockGuard<'_, T>> {
        let pinned = thread::pin();
        Some(SpinLockGuard { locked: self.0.try_lock()?, _pinned: pinned })
    }

    /// Returns the value, which needs no locking while the lock is borrowed exclusively.
    pub fn get_mut(&mut self) -> &mut T {
        self.0.get_mut()
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for SpinLock<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        super::debug_lock(f, "SpinLock", self.try_lock().as_deref())
    }
}

/// Proof that this thread holds a [`SpinLock`] and its carrier. Dropping it unlocks, then unpins.
#[must_use = "the lock is released as soon as the guard is dropped"]
pub struct SpinLockGuard<'a, T: ?Sized> {
    locked: MutexGuard<'a, T>,
    _pinned: Pinned,
}

impl<T: ?Sized> Deref for SpinLockGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.locked
    }
}

impl<T: ?Sized> DerefMut for SpinLockGuard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.locked
    }
}

super::format_as_value!(SpinLockGuard);
