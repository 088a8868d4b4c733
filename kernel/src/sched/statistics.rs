//! Sums of the carriers' counts.

use super::carrier::{Counter, SHARED, Shared};

/// Roughly how many threads have been spawned and have yet to run.
pub fn unstarted() -> usize {
    let sum = |count: fn(&Shared) -> &Counter| SHARED.iter().map(|carrier| count(carrier).get()).sum::<usize>();
    sum(|carrier| &carrier.spawned).saturating_sub(sum(|carrier| &carrier.started))
}

/// What one carrier has done since boot.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Statistics {
    /// The threads that began on it.
    pub started: usize,
    /// The times that it mounted a thread.
    pub mounts: usize,
    /// The threads that it took from other carriers.
    pub steals: usize,
    /// The times that it took the core from a running thread.
    pub preemptions: usize,
    /// The interrupts that it sent to wake an idle carrier.
    pub wake_ups: usize,
}

/// Each carrier's counts.
pub fn statistics() -> impl Iterator<Item = Statistics> {
    SHARED.iter().map(|carrier| Statistics {
        started: carrier.started.get(),
        mounts: carrier.mounts.get(),
        steals: carrier.steals.get(),
        preemptions: carrier.preemptions.get(),
        wake_ups: carrier.kicks.get(),
    })
}
