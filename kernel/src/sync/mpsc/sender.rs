//! The sending end.

use core::fmt;

use super::{Arc, Channel, SendError, SendTimeoutError, TrySendError};
use crate::sched::{ParkReason, Wait};
use crate::time::Duration;

/// The sending end of a [`channel`](super::channel()), which has no bound.
pub struct Sender<T>(pub(super) SyncSender<T>);

impl<T> Sender<T> {
    /// Sends a message. It never waits, so it fails only if every receiver is gone.
    #[inline]
    pub fn send(&self, message: T) -> Result<(), SendError<T>> {
        self.0.try_send(message).map_err(|refused| match refused {
            TrySendError::Disconnected(message) => SendError::Disconnected(message),
            TrySendError::Full(_) => super::channel::cannot_grow(),
        })
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> fmt::Debug for Sender<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sender").finish_non_exhaustive()
    }
}

/// The sending end of a [`sync_channel`](super::sync_channel).
pub struct SyncSender<T>(pub(super) Arc<Channel<T>>);

impl<T> SyncSender<T> {
    /// Sends a message, parking until there is room for it.
    #[inline(always)]
    #[track_caller]
    pub fn send(&self, message: T) -> Result<(), SendError<T>> {
        self.0.send(message, Wait::new(ParkReason::Send)).map_err(|error| match error {
            SendTimeoutError::Disconnected(message) => SendError::Disconnected(message),
            other => SendError::Interrupted(other.into_inner()),
        })
    }

    /// Like [`send`](Self::send), for at most `timeout`.
    #[track_caller]
    pub fn send_timeout(&self, message: T, timeout: Duration) -> Result<(), SendTimeoutError<T>> {
        self.0.send(message, Wait::new(ParkReason::Send).timeout(timeout))
    }

    /// Sends a message if there is room for it. On a rendezvous, that is if a thread is parked in `recv`.
    #[inline]
    pub fn try_send(&self, message: T) -> Result<(), TrySendError<T>> {
        self.0.try_send(message)
    }
}

impl<T> Clone for SyncSender<T> {
    fn clone(&self) -> Self {
        self.0.add_sender();
        Self(self.0.clone())
    }
}

impl<T> Drop for SyncSender<T> {
    fn drop(&mut self) {
        self.0.remove_sender();
    }
}

impl<T> fmt::Debug for SyncSender<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SyncSender").finish_non_exhaustive()
    }
}
