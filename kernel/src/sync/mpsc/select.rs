//! Waiting on several channels at once.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::fmt;

use super::channel::{Channel, Queue, Watch};
use super::{Receiver, SendError, SyncSender, TryRecvError, TrySendError};
use crate::sched::{self, ParkReason, Wait};
use crate::sync::{WaitError, untimed};
use crate::thread::Interrupted;
use crate::time::Duration;

/// Carries out one of several sends and receives: the first that can go ahead.
///
/// An arm whose channel is disconnected can always go ahead. Of the arms that can, the earliest is taken, so put first
/// what must not be starved.
///
/// ```no_run
/// use hata::sync::mpsc::{self, Select};
/// use hata::time::Duration;
///
/// let (_stop, stopped) = mpsc::channel::<()>();
/// let (_submit, jobs) = mpsc::channel::<u32>();
/// let job = Select::new()
///     .recv(&stopped, |_| None)
///     .recv(&jobs, |job| job.ok())
///     .wait_timeout(Duration::from_secs(1));
/// ```
#[must_use = "a select does nothing until it is waited on"]
pub struct Select<'a, R> {
    arms: Vec<Box<dyn Arm<R> + 'a>>,
}

/// What an arm of a [`Select`] receives when its channel is empty and every sender is gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Disconnected;

impl fmt::Display for Disconnected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        TryRecvError::Disconnected.fmt(f)
    }
}

impl core::error::Error for Disconnected {}

impl<'a, R> Select<'a, R> {
    /// Makes a select with no arms.
    pub fn new() -> Self {
        Self { arms: Vec::new() }
    }

    /// Adds an arm that receives, and gives the message to `then`.
    pub fn recv<T>(self, receiver: &'a Receiver<T>, then: impl FnOnce(Result<T, Disconnected>) -> R + 'a) -> Self {
        self.arm(&receiver.0, Queue::Selects, then, || match receiver.try_recv() {
            Err(TryRecvError::Empty) => None,
            received => Some(received.map_err(|_| Disconnected)),
        })
    }

    /// Adds an arm that sends `message`, and gives the outcome to `then`. If another arm is taken, the message is
    /// dropped.
    ///
    /// # Panics
    ///
    /// If the channel is a rendezvous: a select cannot promise its message to a receiver that has yet to come.
    #[track_caller]
    pub fn send<T>(
        self,
        sender: &'a SyncSender<T>,
        message: T,
        then: impl FnOnce(Result<(), SendError<T>>) -> R + 'a,
    ) -> Self {
        assert!(!sender.0.is_rendezvous(), "a select cannot send on a channel of capacity 0; give it a capacity of 1");
        let mut unsent = Some(message);
        self.arm(&sender.0, Queue::Senders, then, move || match sender.try_send(unsent.take()?) {
            Ok(()) => Some(Ok(())),
            Err(TrySendError::Disconnected(message)) => Some(Err(SendError::Disconnected(message))),
            Err(TrySendError::Full(message)) => {
                unsent = Some(message);
                None
            }
        })
    }

    /// Takes an arm if one can go ahead now.
    pub fn try_now(mut self) -> Option<R> {
        self.attempt().map(|taken| self.finish(taken))
    }

    /// Parks until an arm can go ahead, and returns what its closure does.
    #[track_caller]
    pub fn wait(self) -> Result<R, Interrupted> {
        untimed(self.wait_within(Wait::new(ParkReason::Select)))
    }

    /// Like [`wait`](Self::wait), for at most `timeout`.
    #[track_caller]
    pub fn wait_timeout(self, timeout: Duration) -> Result<R, WaitError> {
        self.wait_within(Wait::new(ParkReason::Select).timeout(timeout))
    }

    fn arm<T, O: 'a>(
        mut self,
        channel: &'a Channel<T>,
        queue: Queue,
        then: impl FnOnce(O) -> R + 'a,
        attempt: impl FnMut() -> Option<O> + 'a,
    ) -> Self {
        let place = Place { channel, queue, watch: None, woken: false };
        self.arms.push(Box::new(Steps { place, attempt, outcome: None, then }));
        self
    }

    #[track_caller]
    fn wait_within(mut self, wait: Wait) -> Result<R, WaitError> {
        wait.check_interrupt()?;
        let mut watching = false;
        loop {
            // One attempt always falls between watching and parking, so no change is missed.
            if let Some(taken) = self.attempt() {
                return Ok(self.finish(taken));
            }
            if watching {
                wait.check()?;
                sched::park(wait);
                self.arms.iter_mut().for_each(|arm| arm.unwatch());
            } else {
                self.arms.iter_mut().for_each(|arm| arm.watch());
            }
            watching = !watching;
        }
    }

    fn attempt(&mut self) -> Option<usize> {
        self.arms.iter_mut().position(|arm| arm.attempt())
    }

    /// Leaves every queue before the user's closure runs, since that may block.
    fn finish(mut self, taken: usize) -> R {
        let arm = self.arms.swap_remove(taken);
        drop(self);
        arm.finish()
    }
}

impl<R> Default for Select<'_, R> {
    fn default() -> Self {
        Self::new()
    }
}

/// A send or a receive, and what follows it, with the type of the message hidden.
trait Arm<R> {
    fn watch(&mut self);
    fn unwatch(&mut self);
    /// Carries it out if that needs no waiting.
    fn attempt(&mut self) -> bool;
    fn finish(self: Box<Self>) -> R;
}

struct Steps<'a, T, A, O, F> {
    place: Place<'a, T>,
    attempt: A,
    outcome: Option<O>,
    then: F,
}

impl<T, A: FnMut() -> Option<O>, O, F: FnOnce(O) -> R, R> Arm<R> for Steps<'_, T, A, O, F> {
    fn watch(&mut self) {
        self.place.watch = Some(self.place.channel.watch(self.place.queue));
    }

    fn unwatch(&mut self) {
        self.place.unwatch();
    }

    fn attempt(&mut self) -> bool {
        self.place.woken = false;
        self.outcome = (self.attempt)();
        self.outcome.is_some()
    }

    fn finish(self: Box<Self>) -> R {
        drop(self.place);
        (self.then)(self.outcome.expect("only the arm that went ahead is finished"))
    }
}

/// An arm's place in a wait queue of its channel.
struct Place<'a, T> {
    channel: &'a Channel<T>,
    queue: Queue,
    watch: Option<Watch<'a, T>>,
    /// The channel spent a wake-up on this arm, and the arm has not been tried since.
    woken: bool,
}

impl<T> Place<'_, T> {
    fn unwatch(&mut self) {
        self.woken |= self.watch.take().is_some_and(Watch::cancel);
    }
}

impl<T> Drop for Place<'_, T> {
    fn drop(&mut self) {
        self.unwatch();
        if self.woken {
            self.channel.pass_on(self.queue);
        }
    }
}
