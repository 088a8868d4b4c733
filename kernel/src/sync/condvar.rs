//! Waiting for a condition on data that a mutex guards.

use core::fmt;

use super::{MutexGuard, WAITERS, WaitError, untimed};
use crate::sched::{Monitor, ParkReason, Wait};
use crate::thread::Interrupted;
use crate::time::Duration;

/// A condition variable. Waiters are notified in the order in which they came.
///
/// However a wait ends, the mutex is held again when it returns. There are no spurious wake-ups, but another thread
/// may change the data before the waiter has the mutex back, so wait in a loop or use
/// [`wait_while`](Self::wait_while).
pub struct Condvar {
    queue: Monitor<()>,
}

impl Condvar {
    /// Makes a condition variable.
    pub const fn new() -> Self {
        Self { queue: Monitor::new(()) }
    }

    /// Releases the mutex and parks until notified.
    #[track_caller]
    pub fn wait<T: ?Sized>(&self, guard: &mut MutexGuard<'_, T>) -> Result<(), Interrupted> {
        untimed(self.wait_within(guard, Wait::new(ParkReason::Condvar)))
    }

    /// Like [`wait`](Self::wait), for at most `timeout`.
    #[track_caller]
    pub fn wait_timeout<T: ?Sized>(&self, guard: &mut MutexGuard<'_, T>, timeout: Duration) -> Result<(), WaitError> {
        self.wait_within(guard, Wait::new(ParkReason::Condvar).timeout(timeout))
    }

    /// Waits for as long as `condition` holds.
    #[track_caller]
    pub fn wait_while<T: ?Sized>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        mut condition: impl FnMut(&mut T) -> bool,
    ) -> Result<(), Interrupted> {
        while condition(guard) {
            self.wait(guard)?;
        }
        Ok(())
    }

    /// Like [`wait_while`](Self::wait_while), for at most `timeout` in all.
    #[track_caller]
    pub fn wait_timeout_while<T: ?Sized>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        timeout: Duration,
        mut condition: impl FnMut(&mut T) -> bool,
    ) -> Result<(), WaitError> {
        let wait = Wait::new(ParkReason::Condvar).timeout(timeout);
        while condition(guard) {
            match self.wait_within(guard, wait) {
                Err(WaitError::TimedOut) if !condition(guard) => break,
                outcome => outcome?,
            }
        }
        Ok(())
    }

    /// Wakes the thread that has waited longest, if any.
    #[inline]
    pub fn notify_one(&self) {
        self.queue.lock().wake_one(WAITERS);
    }

    /// Wakes every waiting thread.
    #[inline]
    pub fn notify_all(&self) {
        self.queue.lock().wake_all(WAITERS);
    }

    #[inline]
    #[track_caller]
    fn wait_within<T: ?Sized>(&self, guard: &mut MutexGuard<'_, T>, wait: Wait) -> Result<(), WaitError> {
        // The queue is locked before the mutex is released, so that no notification falls in between.
        let mut queue = self.queue.lock();
        let mutex = MutexGuard::release(guard);
        let outcome = queue.wait(WAITERS, wait);
        drop(queue);
        *guard = mutex.lock();
        outcome
    }
}

impl Default for Condvar {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Condvar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Condvar").finish_non_exhaustive()
    }
}
