//! A way into a reader-writer lock for each core, so that readers on different cores share no cache line.
//!
//! A lane holds one reader. Its word is that thread's id shifted left, or zero, with [`CLOSED`] in the low bit.
//!
//! - Anyone may change zero to their own id, and a reader may change its bare id to zero. These are the fast paths.
//! - Every other change is made under the lock's monitor. So a closed lane changes only there.
//! - A writer closes every lane, and leaves them so. The next reader on each core opens its own again, which spares
//!   a lock that is mostly written the cost of closing.

#![allow(unsafe_code)]

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::num::NonZeroU64;
use core::ptr::{null_mut, slice_from_raw_parts_mut};

use crate::arch::{core_count, core_id};
use crate::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::atomic::{AtomicPtr, AtomicU64, const_fn};
use crate::sched::ThreadId;

const EMPTY: u64 = 0;
/// Nobody may enter, and the reader inside must leave through the monitor.
const CLOSED: u64 = 1;

#[inline(always)]
fn taken_by(thread: ThreadId) -> u64 {
    thread.as_u64().get() << 1
}

#[repr(align(64))]
pub struct Lane(AtomicU64);

impl Lane {
    #[inline(always)]
    pub fn try_enter(&self, me: ThreadId) -> bool {
        self.0.compare_exchange(EMPTY, taken_by(me), Acquire, Relaxed).is_ok()
    }

    #[inline(always)]
    pub fn try_leave(&self, me: ThreadId) -> bool {
        self.0.compare_exchange(taken_by(me), EMPTY, Release, Relaxed).is_ok()
    }

    /// Enters and opens the lane, if it is closed and empty. The caller holds the monitor, and there is no writer.
    #[inline(always)]
    pub fn try_reopen(&self, me: ThreadId) -> bool {
        let is_idle = self.0.load(Relaxed) == CLOSED;
        if is_idle {
            self.0.store(taken_by(me), Relaxed);
        }
        is_idle
    }

    /// For the reader whose [`Self::try_leave`] failed. It holds the monitor.
    #[inline(always)]
    pub fn leave_closed(&self) {
        self.0.store(CLOSED, Relaxed);
    }
}

/// None at first, and later one lane for each core.
pub struct Lanes(AtomicPtr<Lane>);

impl Lanes {
    const_fn! {
        pub fn new() -> Self {
            Self(AtomicPtr::new(null_mut()))
        }
    }

    /// Makes the lanes, closed, if there is memory for them. The caller holds the monitor, and calls this once.
    #[cold]
    pub fn build(&self) {
        let mut lanes = Vec::new();
        if lanes.try_reserve_exact(core_count()).is_ok() {
            lanes.resize_with(core_count(), || Lane(AtomicU64::new(CLOSED)));
            self.0.store(Box::into_raw(lanes.into_boxed_slice()).cast(), Release);
        }
    }

    /// The lane of the core that the caller was on just now. Any other would be as correct.
    #[inline(always)]
    pub fn nearest(&self) -> Option<&Lane> {
        let first = self.0.load(Acquire);
        // SAFETY: there is one for each core, and every core was counted before the first thread ran.
        (!first.is_null()).then(|| unsafe { &*first.add(core_id()) })
    }

    #[inline(always)]
    fn all(&self) -> &[Lane] {
        let first = self.0.load(Acquire);
        // SAFETY: as above.
        if first.is_null() { &[] } else { unsafe { core::slice::from_raw_parts(first, core_count()) } }
    }

    /// The caller holds the monitor.
    #[inline(always)]
    pub fn close(&self) {
        for Lane(word) in self.all().iter().filter(|lane| lane.0.load(Relaxed) & CLOSED == 0) {
            word.fetch_or(CLOSED, Acquire);
        }
    }

    /// Who is inside. The answer is exact while the lanes are closed and the caller holds the monitor.
    #[inline(always)]
    pub fn readers(&self) -> impl Iterator<Item = ThreadId> {
        self.all().iter().filter_map(|lane| NonZeroU64::new(lane.0.load(Relaxed) >> 1)).map(ThreadId::from_u64)
    }
}

impl Drop for Lanes {
    fn drop(&mut self) {
        let first = self.0.load(Relaxed);
        if !first.is_null() {
            // SAFETY: `build` boxed that many.
            drop(unsafe { Box::from_raw(slice_from_raw_parts_mut(first, core_count())) });
        }
    }
}
