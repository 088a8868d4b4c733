//! A meeting point for a fixed number of threads.

use core::fmt;

use super::{WAITERS, WaitError, certain, untimed};
use crate::sched::{Monitor, ParkReason, Wait};
use crate::thread::Interrupted;
use crate::time::Duration;

/// Holds threads until a given number have arrived, then lets them all go. It can be used again at once.
///
/// A thread that leaves early takes its arrival back, and the others wait on for someone to take its place.
pub struct Barrier {
    parties: usize,
    arrived: Monitor<usize>,
}

/// What a thread learns as it passes a [`Barrier`].
#[derive(Debug)]
pub struct BarrierWaitResult {
    leader: bool,
}

impl BarrierWaitResult {
    /// True for exactly one thread of each round: the last to arrive.
    pub fn is_leader(&self) -> bool {
        self.leader
    }
}

impl Barrier {
    /// Makes a barrier for `parties` threads.
    pub const fn new(parties: usize) -> Self {
        Self { parties, arrived: Monitor::new(0) }
    }

    /// Parks until all the parties have arrived. An interrupt does not end the wait, and stays pending.
    #[track_caller]
    pub fn wait(&self) -> BarrierWaitResult {
        certain(self.wait_within(Wait::new(ParkReason::Barrier).uninterruptible()))
    }

    /// Like [`wait`](Self::wait), but an interrupt ends the wait.
    #[track_caller]
    pub fn wait_interruptibly(&self) -> Result<BarrierWaitResult, Interrupted> {
        untimed(self.wait_within(Wait::new(ParkReason::Barrier)))
    }

    /// Like [`wait`](Self::wait), but an interrupt or the time-out ends the wait.
    #[track_caller]
    pub fn wait_timeout(&self, timeout: Duration) -> Result<BarrierWaitResult, WaitError> {
        self.wait_within(Wait::new(ParkReason::Barrier).timeout(timeout))
    }

    #[inline]
    #[track_caller]
    fn wait_within(&self, wait: Wait) -> Result<BarrierWaitResult, WaitError> {
        wait.check_interrupt()?;
        let mut arrived = self.arrived.lock();
        *arrived += 1;
        let leader = *arrived >= self.parties;
        if leader {
            *arrived = 0;
            arrived.wake_all(WAITERS);
        } else if let Err(error) = arrived.wait(WAITERS, wait) {
            // Nobody chose this thread, so the round that it arrived in is still open.
            *arrived -= 1;
            return Err(error);
        }
        Ok(BarrierWaitResult { leader })
    }
}

impl fmt::Debug for Barrier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Barrier").field("parties", &self.parties).finish_non_exhaustive()
    }
}
