//! Data that a pinned thread has to itself.

#![allow(unsafe_code)]

use alloc::boxed::Box;
use core::fmt;

use super::Pinned;
use crate::arch;

/// One value for each core, which needs no lock and no atomics: only a [pinned](super::pin) thread can reach it.
///
/// ```
/// use core::cell::Cell;
/// use hata::thread::{self, PerCore};
///
/// let mut hits = PerCore::new(|_core| Cell::new(0));
/// hits.get(&thread::pin()).update(|hits| hits + 1);
/// assert_eq!(hits.iter_mut().map(|hits| hits.get()).sum::<u32>(), 1);
/// ```
///
/// The reference cannot outlive the pin, and the pin cannot reach another thread:
///
/// ```compile_fail,E0505
/// use hata::thread::{self, PerCore};
///
/// let (numbers, pinned) = (PerCore::new(|core| core), thread::pin());
/// let number = numbers.get(&pinned);
/// drop(pinned);
/// assert!(*number < 64);
/// ```
///
/// ```compile_fail,E0277
/// let pinned = hata::thread::pin();
/// hata::thread::scope(|scope| drop(scope.spawn(|| pinned.core())));
/// ```
pub struct PerCore<T>(Box<[Padded<T>]>);

/// Keeps neighbours out of each other's pair of cache lines.
#[repr(align(128))]
struct Padded<T>(T);

// SAFETY: a core's value is reached by one pinned thread after another, or by many at once only if it is `Sync`.
unsafe impl<T: Send> Sync for PerCore<T> {}

impl<T> PerCore<T> {
    /// Calls `make` with the number of each core.
    pub fn new(make: impl FnMut(usize) -> T) -> Self {
        Self((0..arch::core_count()).map(make).map(Padded).collect())
    }

    /// This core's value.
    #[inline]
    pub fn get<'a>(&'a self, pinned: &'a Pinned) -> &'a T {
        &self.0[pinned.core()].0
    }

    /// Every core's value, in order.
    pub fn iter(&self) -> impl Iterator<Item = &T>
    where
        T: Sync,
    {
        self.0.iter().map(|padded| &padded.0)
    }

    /// Every core's value, in order.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.iter_mut().map(|padded| &mut padded.0)
    }
}

impl<T: Default> Default for PerCore<T> {
    fn default() -> Self {
        Self::new(|_| T::default())
    }
}

impl<T> fmt::Debug for PerCore<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("PerCore").finish_non_exhaustive()
    }
}
