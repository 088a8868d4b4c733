//! The atomics of the lock-free files. The model checks replace this module with `loom`'s.

pub use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU64, AtomicUsize, Ordering, fence};

/// A full fence, for use straight after a `SeqCst` read-modify-write. On x86 that instruction is already one.
#[inline(always)]
pub fn fence_after_rmw() {
    core::sync::atomic::compiler_fence(Ordering::SeqCst);
}

/// Defines a constructor that is `const` here, and plain in the model checks, whose atomics are made at run time.
macro_rules! const_fn {
    ($(#[$doc:meta])* $visibility:vis fn $($rest:tt)*) => { $(#[$doc])* $visibility const fn $($rest)* };
}
pub(crate) use const_fn;

/// An array of equal atomics, inside a [`const_fn`].
macro_rules! array_of {
    ($value:expr) => {
        [const { $value }; _]
    };
}
pub(crate) use array_of;

/// Spends a moment waiting for another core.
#[inline]
pub fn relax() {
    core::hint::spin_loop();
}
