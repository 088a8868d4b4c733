//! Network cards. A driver turns its card into a [`Nic`]: queue pairs behind [`Receive`] and [`Transmit`].

mod arena;
pub mod e1000;
mod store;
pub mod virtio;

use alloc::boxed::Box;
use alloc::vec::Vec;

pub use arena::Room;
pub use store::{Loan, Store};

pub use crate::virtio::Doorbell;

/// The longest frame: an Ethernet header and the largest IP packet.
pub const MAX_FRAME: usize = 14 + u16::MAX as usize;

/// A running network card.
pub struct Nic {
    /// Its Ethernet address.
    pub mac: [u8; 6],
    /// Whether it takes [`Offload::checksum`].
    pub checksums: bool,
    /// Whether it takes [`Offload::segments`], and [`Room::append`].
    pub segments: bool,
    /// Its queue pairs. Both halves of pair `n` raise the card's interrupt `n`.
    pub pairs: Vec<Pair>,
}

/// A receive queue and a transmit queue.
pub type Pair = (Box<dyn Receive>, Box<dyn Transmit>);

/// Work on a frame that is left to the card.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Offload {
    /// Sum the frame from the first offset to its end, and store that at the second, which counts from the first.
    pub checksum: Option<(u16, u16)>,
    /// Cut a TCP frame into segments: the length of the headers that each repeats, and of its payload.
    pub segments: Option<(u16, u16)>,
}

/// The card broke its protocol, and the queue cannot be used further.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Broken;

/// A queue of arriving frames.
pub trait Receive: Send {
    /// Passes up to `budget` frames to `deliver`, gives their buffers back to the card, and returns their number.
    /// The flag says that the card vouches for the frame's TCP or UDP checksum. A damaged frame comes as an empty one.
    fn receive(&mut self, budget: usize, deliver: &mut dyn FnMut(&mut [u8], bool)) -> Result<usize, Broken>;

    /// Asks for an interrupt at the next frame. Returns `true` if none is waiting, so that the caller may sleep.
    fn enable_interrupt(&mut self) -> bool;

    /// Call after each interrupt: lowers it, and holds further ones back.
    fn acknowledge(&mut self);
}

/// A queue of frames to send. A frame is written between two calls, so senders that share the queue write at once.
pub trait Transmit: Send {
    /// Sets room aside for a frame of `len` bytes, if there is any. The queue stalls unless it is committed.
    fn reserve(&mut self, len: usize, offload: Offload) -> Option<Room>;

    /// Queues a frame that has been written.
    ///
    /// # Panics
    ///
    /// If the room is another queue's, or has a loan that the card does not take.
    fn commit(&mut self, room: Room);

    /// Shows the card what was queued, and returns the doorbell if it must be rung. Do that once for a batch.
    #[must_use = "the card may sleep until the doorbell rings"]
    fn publish(&mut self) -> Option<Doorbell>;

    /// Asks for an interrupt when a frame has left. Returns `true` if none has yet, so that the caller may sleep.
    fn enable_interrupt(&mut self) -> bool;
}
