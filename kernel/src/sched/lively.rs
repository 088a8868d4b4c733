//! Short turns for threads that compute, on a core that also has threads that block.
//!
//! The queue is first in, first out, so a thread that has woken waits for each that computes to have its turn. While
//! such threads come and go, those turns are cut short. Nothing is reordered, and so nothing starves.

use core::cell::Cell;
use core::sync::atomic::Ordering::Relaxed;

use super::carrier::{Carrier, POLICY};
use crate::arch::clock::{self, NEVER};
use crate::arch::per_core;

/// A short turn is this share of a slice, but not so short that it goes mostly on switching.
const SHARE: u64 = 16;
const MIN_TURN_NANOS: u64 = 100_000;
/// Turns stay short for this many slices after a thread has left the core of its own accord.
const MEMORY_SLICES: u64 = 2;

per_core! {
    /// How many threads had done that at the last look, and until when turns are short.
    static SEEN: Cell<(usize, u64)> = Cell::new((0, 0));
}

/// For a thread that was preempted, and has the core again.
pub fn limit_turn(carrier: Carrier) {
    let (slice, now, seen) = (POLICY.slice_nanos.load(Relaxed), clock::now(), SEEN.get(carrier.section));
    let voluntary = carrier.shared().mounts.get().wrapping_sub(carrier.shared().preemptions.get());
    if voluntary != seen.get().0 {
        seen.set((voluntary, now.saturating_add(slice.saturating_mul(MEMORY_SLICES))));
    }
    // A slice is timed only while another thread waits.
    if now < seen.get().1 && slice != NEVER && carrier.local().slice_end.get().is_some() {
        let end = now + (slice / SHARE).max(MIN_TURN_NANOS).min(slice);
        carrier.local().slice_end.set(Some(end));
        carrier.local().new_turn.set(false);
        carrier.wake_by(end);
    }
}
