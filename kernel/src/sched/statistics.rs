//! Sums of the carriers' counts, and a count of the threads.

use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

use super::block::Block;
use super::carrier::{CELLS, Counter, SHARED, Shared};
use super::wait::ParkReason;
use crate::arch::{Section, cpu, halt};

/// A census lets interrupts be served, and other threads run, after so many slabs of blocks.
const SLABS_PER_SECTION: usize = 32;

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
    /// The device interrupts that it served. Those that a line fires before the first is served count as one.
    pub interrupts: usize,
    /// The pins on it that lasted over 20 ms.
    pub long_pins: usize,
    /// The spawns that it refused.
    pub refused_spawns: usize,
    /// The time for which its core was not halted.
    pub busy: Duration,
    /// The threads in its own queues now.
    pub queued: usize,
}

/// Each carrier's counts.
pub fn statistics() -> impl Iterator<Item = Statistics> {
    SHARED.iter().enumerate().map(|(core, carrier)| Statistics {
        started: carrier.started.get(),
        mounts: carrier.mounts.get(),
        steals: carrier.steals.get(),
        preemptions: carrier.preemptions.get(),
        wake_ups: carrier.kicks.get(),
        interrupts: carrier.interrupts.get(),
        long_pins: carrier.long_pins.get(),
        refused_spawns: carrier.refusals.get(),
        busy: Duration::from_nanos(halt::busy_nanos(core)),
        queued: carrier.queue.count(CELLS) + carrier.inbox.lock().len(),
    })
}

/// The threads that have been started and have not ended, by what they are doing.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Census {
    /// All of them.
    pub live: usize,
    /// Those on a carrier.
    pub mounted: usize,
    /// Those that wait for one.
    pub queued: usize,
    /// Those that are blocked.
    pub parked: usize,
    by_reason: [usize; ParkReason::ALL.len()],
}

impl Census {
    /// Those that are blocked for one reason.
    pub fn parked_for(&self, reason: ParkReason) -> usize {
        self.by_reason[reason as usize]
    }

    /// The block may be free. A mounted thread counts as queued, to begin with.
    #[inline(always)]
    fn count(&mut self, block: &Block) {
        let state = block.state.get();
        if state.is_parked() {
            self.by_reason[ParkReason::from_byte(block.reason.load(Relaxed)) as usize] += 1;
        } else if state.references() > 0 && !state.is_done() && block.launched.load(Relaxed) {
            self.queued += 1;
        }
    }
}

/// Looks at every thread, since keeping these counts would slow each park.
pub fn census() -> Census {
    let (mut census, mut from) = (Census::default(), Some(0));
    while from.is_some() {
        (census, from) = Section::enter().on_kernel_stack(move |kernel| {
            let visit = |from, _| Block::visit_slab(kernel, from, |block| census.count(block));
            let next = from.and_then(|from| (0..SLABS_PER_SECTION).try_fold(from, visit));
            (census, next)
        });
    }
    census.parked = census.by_reason.iter().sum();
    census.live = census.parked + census.queued;
    census.mounted = cpu::threads().filter(|&thread| thread != 0).count().min(census.queued);
    census.queued -= census.mounted;
    census
}
