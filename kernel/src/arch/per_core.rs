//! One value for each core.

use super::{MAX_CORES, Section, core_count, core_id};

/// Keeps neighbours out of each other's pair of cache lines.
#[repr(align(128))]
struct Padded<T>(T);

/// One `T` for each core.
#[repr(transparent)]
pub struct PerCore<T>([Padded<T>; MAX_CORES]);

// SAFETY: a core reaches another's value only if `T` is `Sync`. Its own is reached by one thread after another.
unsafe impl<T: Send> Sync for PerCore<T> {}

/// The value that each core's slot starts with.
pub trait Initial {
    /// All zeros keeps the table out of the image.
    const INITIAL: Self;
}

impl<T: Initial> PerCore<T> {
    /// Gives every core the initial value.
    pub const fn new() -> Self {
        Self([const { Padded(T::INITIAL) }; MAX_CORES])
    }
}

impl<T> PerCore<T> {
    /// This core's value, for as long as the code is sure to stay on it.
    #[inline(always)]
    pub fn get<'a>(&'a self, _: &'a Section) -> &'a T {
        &self.0[core_id() % MAX_CORES].0
    }
}

impl<T: Sync> PerCore<T> {
    /// Any core's value.
    #[inline]
    pub fn of(&self, core: usize) -> &T {
        &self.0[core].0
    }

    /// Every core's value, in order.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0[..core_count()].iter().map(|padded| &padded.0)
    }
}
