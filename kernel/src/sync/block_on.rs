//! Running a future on a virtual thread.

use alloc::task::Wake;
use core::pin::pin;
use core::task::{Context, Poll, Waker};

use super::{Arc, WAITERS, WaitError, certain, untimed};
use crate::sched::{Monitor, ParkReason, Wait};
use crate::thread::Interrupted;
use crate::time::Duration;

/// Polls `future` on this thread until it is ready, parking in between. An interrupt does not end the wait, and stays
/// pending.
#[track_caller]
pub fn block_on<F: IntoFuture>(future: F) -> F::Output {
    certain(poll_within(future, Wait::new(ParkReason::Future).uninterruptible()))
}

/// Like [`block_on`], but an interrupt drops the future and ends the wait.
#[track_caller]
pub fn block_on_interruptibly<F: IntoFuture>(future: F) -> Result<F::Output, Interrupted> {
    untimed(poll_within(future, Wait::new(ParkReason::Future)))
}

/// Like [`block_on`], but an interrupt or the time-out drops the future and ends the wait.
#[track_caller]
pub fn block_on_timeout<F: IntoFuture>(future: F, timeout: Duration) -> Result<F::Output, WaitError> {
    poll_within(future, Wait::new(ParkReason::Future).timeout(timeout))
}

/// Whether the future has asked to be polled again. The thread's own permit is left to the future's code.
struct Woken(Monitor<bool>);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let mut woken = self.0.lock();
        *woken = true;
        woken.wake_one(WAITERS);
    }
}

#[track_caller]
fn poll_within<F: IntoFuture>(future: F, wait: Wait) -> Result<F::Output, WaitError> {
    let mut future = pin!(future.into_future());
    let woken = Arc::new(Woken(Monitor::new(false)));
    let waker = Waker::from(woken.clone());
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Ok(output);
        }
        // A future that always wakes itself never parks, and must still time out.
        wait.check()?;
        woken.0.lock().wait_for(WAITERS, wait, |woken| core::mem::take(&mut **woken).then_some(()))?;
    }
}
