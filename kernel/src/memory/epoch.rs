//! Knowing that every core has flushed its TLB, with no core waiting for another.
//!
//! Whoever unmaps pages begins an epoch. Each core flushes when it sees a new one, and publishes its number. Once all
//! have, the epoch has passed: no core can reach those pages, each sees all that was written before the epoch began,
//! and the beginner sees all that each wrote before it flushed.

use crate::atomic::{AtomicU64, Ordering, array_of, const_fn, fence_after_rmw};

/// A halted core touches nothing, so it counts as having flushed every epoch.
pub const HALTED: u64 = 1 << 63;

/// The current epoch, and the last one that each of `CORES` cores flushed.
pub struct Epochs<const CORES: usize> {
    current: AtomicU64,
    flushed: [AtomicU64; CORES],
}

impl<const CORES: usize> Epochs<CORES> {
    const_fn! {
        /// Epoch zero, which every core has flushed.
        pub fn new() -> Self {
            Self { current: AtomicU64::new(0), flushed: array_of!(AtomicU64::new(0)) }
        }
    }

    /// Begins an epoch that covers all that the caller has unmapped.
    pub fn begin(&self) -> u64 {
        let epoch = self.current.fetch_add(1, Ordering::SeqCst) + 1;
        fence_after_rmw();
        epoch
    }

    /// Whether `core` has yet to flush for `epoch`.
    #[inline]
    pub fn lags(&self, core: usize, epoch: u64) -> bool {
        self.flushed[core].load(Ordering::Acquire) < epoch
    }

    /// Calls `flush` if an epoch has begun since `core`, the caller's, last did.
    #[inline]
    pub fn catch_up(&self, core: usize, flush: impl FnOnce()) {
        let current = self.current.load(Ordering::Acquire);
        if self.flushed[core].load(Ordering::Relaxed) != current {
            flush();
            self.flushed[core].store(current, Ordering::Release);
        }
    }

    /// Counts `core` as flushed for the length of `halt`, and then catches up.
    pub fn while_halted(&self, core: usize, halt: impl FnOnce(), flush: impl FnOnce()) {
        let last = self.flushed[core].load(Ordering::Relaxed);
        self.flushed[core].store(last | HALTED, Ordering::Release);
        halt();
        // Either a beginner sees that this core is awake, or this core sees its epoch.
        self.flushed[core].swap(last, Ordering::SeqCst);
        fence_after_rmw();
        self.catch_up(core, flush);
    }
}
