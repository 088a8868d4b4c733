//! Channels, in the shape of `std::sync::mpsc`, but a [`Receiver`] can be cloned and shared.
//!
//! Each message goes to one receiver, in the order of sending. A send that fails gives its message back.
//!
//! ```no_run
//! use hata::sync::mpsc;
//! use hata::thread;
//!
//! let (sender, receiver) = mpsc::sync_channel(16);
//! thread::spawn(move || (1..=100).try_for_each(|n| sender.send(n)));
//! assert_eq!(receiver.iter().sum::<u32>(), 5050);
//! ```

mod channel;
mod error;
mod receiver;
mod select;
mod sender;

pub use error::{RecvError, RecvTimeoutError, SendError, SendTimeoutError, TryRecvError, TrySendError};
pub use receiver::{IntoIter, Iter, Receiver, TryIter};
pub use select::{Disconnected, Select};
pub use sender::{Sender, SyncSender};

use super::Arc;
use channel::Channel;

/// Makes a channel with no bound, on which sending never waits.
pub fn channel<T>() -> (Sender<T>, Receiver<T>) {
    let (sender, receiver) = sync_channel(usize::MAX);
    (Sender(sender), receiver)
}

/// Makes a channel that holds at most `capacity` messages, and takes memory for them only as they come.
///
/// With a capacity of zero it is a rendezvous: a send succeeds only when a receiver takes the message.
pub fn sync_channel<T>(capacity: usize) -> (SyncSender<T>, Receiver<T>) {
    let channel = Arc::new(Channel::new(capacity));
    (SyncSender(channel.clone()), Receiver(channel))
}
