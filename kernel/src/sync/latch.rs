//! A gate that opens once.

use core::fmt;

use super::{WAITERS, WaitError, untimed};
use crate::sched::{Monitor, ParkReason, Wait};
use crate::thread::Interrupted;
use crate::time::Duration;

/// A gate that opens for good when its count reaches zero, like Java's `CountDownLatch`.
pub struct Latch {
    count: Monitor<usize>,
}

impl Latch {
    /// Makes a latch that opens after `count` calls of [`count_down`](Self::count_down).
    pub const fn new(count: usize) -> Self {
        Self { count: Monitor::new(count) }
    }

    /// Takes one from the count, and wakes every waiter if that opens the latch. Does nothing to an open latch.
    #[inline]
    pub fn count_down(&self) {
        let mut count = self.count.lock();
        *count = count.saturating_sub(1);
        if *count == 0 {
            count.wake_all(WAITERS);
        }
    }

    /// What is left of the count.
    pub fn count(&self) -> usize {
        *self.count.lock()
    }

    /// Parks until the latch is open.
    #[inline]
    #[track_caller]
    pub fn wait(&self) -> Result<(), Interrupted> {
        untimed(self.wait_within(Wait::new(ParkReason::Latch)))
    }

    /// Like [`wait`](Self::wait), for at most `timeout`.
    #[track_caller]
    pub fn wait_timeout(&self, timeout: Duration) -> Result<(), WaitError> {
        self.wait_within(Wait::new(ParkReason::Latch).timeout(timeout))
    }

    #[inline(always)]
    #[track_caller]
    pub(super) fn wait_within(&self, wait: Wait) -> Result<(), WaitError> {
        wait.check_interrupt()?;
        let mut count = self.count.lock();
        if *count == 0 { Ok(()) } else { count.wait(WAITERS, wait) }
    }
}

impl fmt::Debug for Latch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Latch").field("count", &self.count()).finish()
    }
}
