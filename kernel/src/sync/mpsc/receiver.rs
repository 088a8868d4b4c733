//! The receiving end.

use core::fmt;

use super::{Arc, Channel, RecvError, RecvTimeoutError, TryRecvError};
use crate::sched::{ParkReason, Wait};
use crate::thread;
use crate::time::Duration;

/// The receiving end of a channel. Clones share the messages between them.
pub struct Receiver<T>(pub(super) Arc<Channel<T>>);

impl<T> Receiver<T> {
    /// Takes the oldest message, parking until there is one. Messages outlast their senders.
    #[inline(always)]
    #[track_caller]
    pub fn recv(&self) -> Result<T, RecvError> {
        self.0.recv(Wait::new(ParkReason::Receive)).map_err(|error| match error {
            RecvTimeoutError::Disconnected => RecvError::Disconnected,
            _ => RecvError::Interrupted,
        })
    }

    /// Like [`recv`](Self::recv), for at most `timeout`.
    #[track_caller]
    pub fn recv_timeout(&self, timeout: Duration) -> Result<T, RecvTimeoutError> {
        self.0.recv(Wait::new(ParkReason::Receive).timeout(timeout))
    }

    /// Takes the oldest message if there is one.
    #[inline]
    pub fn try_recv(&self) -> Result<T, TryRecvError> {
        self.0.try_recv()
    }

    /// Receives until every sender is gone or the thread is interrupted. An interrupt stays pending, so
    /// [`thread::interrupted`] tells the two apart.
    pub fn iter(&self) -> Iter<'_, T> {
        Iter(self)
    }

    /// Receives until the channel is empty, without waiting.
    pub fn try_iter(&self) -> TryIter<'_, T> {
        TryIter(self)
    }
}

impl<T> Clone for Receiver<T> {
    fn clone(&self) -> Self {
        self.0.add_receiver();
        Self(self.0.clone())
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        self.0.remove_receiver();
    }
}

impl<T> fmt::Debug for Receiver<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receiver").finish_non_exhaustive()
    }
}

/// The iterator of [`Receiver::iter`].
#[derive(Debug)]
pub struct Iter<'a, T>(&'a Receiver<T>);

/// The iterator of [`Receiver::try_iter`].
#[derive(Debug)]
pub struct TryIter<'a, T>(&'a Receiver<T>);

/// Like [`Iter`], but it owns the receiver.
#[derive(Debug)]
pub struct IntoIter<T>(Receiver<T>);

impl<T> Iterator for Iter<'_, T> {
    type Item = T;

    #[inline]
    #[track_caller]
    fn next(&mut self) -> Option<T> {
        let received = self.0.recv();
        if let Err(RecvError::Interrupted) = received {
            thread::current().interrupt();
        }
        received.ok()
    }
}

impl<T> Iterator for TryIter<'_, T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.0.try_recv().ok()
    }
}

impl<T> Iterator for IntoIter<T> {
    type Item = T;

    #[inline]
    #[track_caller]
    fn next(&mut self) -> Option<T> {
        self.0.iter().next()
    }
}

impl<'a, T> IntoIterator for &'a Receiver<T> {
    type Item = T;
    type IntoIter = Iter<'a, T>;

    fn into_iter(self) -> Iter<'a, T> {
        self.iter()
    }
}

impl<T> IntoIterator for Receiver<T> {
    type Item = T;
    type IntoIter = IntoIter<T>;

    fn into_iter(self) -> IntoIter<T> {
        IntoIter(self)
    }
}
