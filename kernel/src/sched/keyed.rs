//! The two ways to wait on a monitor that only C needs: by key, for a futex, and without taking anything, for `poll`.

use alloc::boxed::Box;
use core::ptr::NonNull;

use super::{Block, Carrier, Monitor, MonitorGuard, Signal, Wait, WaitError, Waiter, Watch, thread_of};

impl<T> MonitorGuard<'_, T> {
    /// As [`Self::wait`], for a wake-up with this key.
    #[inline(always)]
    #[track_caller]
    pub fn wait_keyed(&mut self, key: usize, wait: Wait) -> Result<(), WaitError> {
        Block::current().waiter.key.set(key);
        self.wait(0, wait)
    }

    /// Wakes the first `most` threads that wait with this key, and returns how many there were.
    #[inline(always)]
    pub fn wake_keyed(&mut self, key: usize, most: usize) -> usize {
        // SAFETY: a waiting thread needs the lock to leave.
        let matches = |waiter: NonNull<Waiter>| unsafe { waiter.as_ref() }.key.get() == key;
        let (mut woken, mut next) = (0, self.guard.queues[0].first());
        while let Some(waiter) = next.filter(|_| woken < most) {
            // SAFETY: it is in the queue.
            next = unsafe { self.guard.queues[0].after(waiter) };
            if !matches(waiter) {
                continue;
            }
            // SAFETY: as above.
            unsafe { self.guard.queues[0].remove(waiter) };
            let Ok(parked) = thread_of(waiter).wake(Signal::Plain) else { continue };
            woken += 1;
            match (parked, Carrier::get(self.guard.section())) {
                (Some(thread), carrier) if most == 1 => carrier.run_next(thread),
                (Some(thread), carrier) => carrier.run_in_order(thread),
                (None, _) => {}
            }
        }
        woken
    }
}

/// `Ok` if something has happened. Otherwise a watch, which wakes the thread when it may have.
pub type Ready<'a> = Result<(), Box<dyn Watching + 'a>>;

/// A watch on any kind of monitor.
pub trait Watching {}

/// A watcher takes nothing, so it passes its wake-up on to a thread that will.
struct Observer<'a, T, const QUEUES: usize>(Option<Watch<'a, T, QUEUES>>, fn(&T) -> bool);

impl<T, const QUEUES: usize> Watching for Observer<'_, T, QUEUES> {}

impl<T, const QUEUES: usize> Drop for Observer<'_, T, QUEUES> {
    fn drop(&mut self) {
        let Some(watch @ Watch { monitor, queue, .. }) = self.0.take() else { return };
        if watch.cancel()
            && let mut guard = monitor.lock()
            && (self.1)(&guard)
        {
            guard.wake_one(queue);
        }
    }
}

impl<T, const QUEUES: usize> Monitor<T, QUEUES> {
    /// Tests what the threads in `queue` wait for, without waiting.
    pub fn poll(&self, queue: usize, is_ready: fn(&T) -> bool) -> Ready<'_> {
        let mut guard = self.lock();
        if is_ready(&guard) { Ok(()) } else { Err(Box::new(Observer(Some(guard.watch(queue)), is_ready))) }
    }
}
