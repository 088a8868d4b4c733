//! Locks, channels and other ways for virtual threads to wait for each other.
//!
//! A lock belongs to the virtual thread, not to its carrier: a thread may park while it holds one, and the carrier
//! goes on to other work. Only [`SpinLock`] pins. Nothing is poisoned by a panic.
//!
//! Every wait can be interrupted and has a timed twin. Where `std`'s shape leaves no room for an error, as in
//! [`Mutex::lock`], the plain call ignores interrupts and an `_interruptibly` twin obeys them. A thread that leaves a
//! wait early takes nothing with it: no permit, no message and no other waiter's wake-up.
//!
//! ```no_run
//! use hata::sync::{Mutex, Semaphore};
//! use hata::thread::{self, Interrupted};
//!
//! let (at_most_ten, total) = (Semaphore::new(10), Mutex::new(0));
//! thread::scope(|scope| {
//!     for _ in 0..1000 {
//!         scope.spawn(|| {
//!             let _permit = at_most_ten.acquire()?;
//!             *total.lock() += 1;
//!             Ok::<_, Interrupted>(())
//!         });
//!     }
//! });
//! ```

#![deny(unsafe_code)]

mod barrier;
mod block_on;
mod condvar;
mod lanes;
mod latch;
pub mod mpsc;
mod mutex;
mod once;
mod raw_mutex;
mod raw_rwlock;
mod reentrant;
mod rwlock;
mod semaphore;
mod spin_lock;

pub use alloc::sync::{Arc, Weak};
pub use core::sync::atomic;

pub use barrier::{Barrier, BarrierWaitResult};
pub use block_on::{block_on, block_on_interruptibly, block_on_timeout};
pub use condvar::Condvar;
pub use latch::Latch;
pub use mutex::{Mutex, MutexGuard};
pub use once::{LazyLock, Once, OnceLock};
pub use reentrant::{ReentrantLock, ReentrantLockGuard};
pub use rwlock::{RwLock, RwLockReadGuard, RwLockWriteGuard};
pub use semaphore::{OwnedPermit, Permit, Semaphore};
pub use spin_lock::{SpinLock, SpinLockGuard};

pub use crate::sched::WaitError;
use crate::thread::Interrupted;

/// The only wait queue of a monitor that has one.
const WAITERS: usize = 0;

/// The outcome of a wait with no deadline, which only an interrupt can end early.
#[inline(always)]
pub(crate) fn untimed<T>(outcome: Result<T, WaitError>) -> Result<T, Interrupted> {
    outcome.map_err(|_| Interrupted)
}

/// The outcome of a wait that nothing can end early.
#[inline(always)]
pub(crate) fn certain<T>(outcome: Result<T, WaitError>) -> T {
    outcome.unwrap_or_else(|_| unreachable!("an uninterruptible wait with no deadline failed"))
}

/// Formats a lock as `Name(value)`, or as `Name(<locked>)` if the value is not to be had without waiting.
fn debug_lock<T: ?Sized + core::fmt::Debug>(
    f: &mut core::fmt::Formatter<'_>,
    name: &str,
    value: Option<&T>,
) -> core::fmt::Result {
    match value {
        Some(value) => f.debug_tuple(name).field(&value).finish(),
        None => write!(f, "{name}(<locked>)"),
    }
}

/// Implements `Debug` and `Display` for guards by passing on to the value that they guard.
macro_rules! format_as_value {
    ($($guard:ident),+) => {$(
        impl<T: ?Sized + core::fmt::Debug> core::fmt::Debug for $guard<'_, T> {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                T::fmt(self, f)
            }
        }

        impl<T: ?Sized + core::fmt::Display> core::fmt::Display for $guard<'_, T> {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                T::fmt(self, f)
            }
        }
    )+};
}
use format_as_value;
