//! Virtio 1.2 over PCI: the transport, the split virtqueue, and the devices on them.

pub mod blk;
mod doorbell;
mod queue;
pub mod rng;
mod transport;

use core::fmt;

pub use doorbell::Doorbell;
pub use queue::{Buffer, Queue, Used};
pub use transport::{Isr, Transport, is_device};
pub use virtio_spec as spec;

/// Why a virtio device cannot be used, or be used further.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// It lacks the registers or the feature bit of virtio 1.0.
    NotModern,
    /// It refused the features that it had offered.
    FeaturesRefused,
    /// It does not finish resetting, or its configuration never holds still.
    Unresponsive,
    /// A field of its configuration is missing or makes no sense.
    BadConfig,
    /// It has no usable queue with that index.
    NoSuchQueue,
    /// It refused an MSI-X vector.
    VectorRefused,
    /// There is no memory for a ring or its buffers.
    OutOfMemory,
    /// The queue has too few free descriptors.
    QueueFull,
    /// It completed a request that it had not been given.
    BadId,
    /// It claims to have written more than a request had room for.
    BadLength,
}

impl Error {
    /// The cause in words.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::NotModern => "the virtio device is legacy-only; virtio 1.0 or later is needed",
            Self::FeaturesRefused => "the virtio device refused the features that it offered",
            Self::Unresponsive => "the virtio device does not respond",
            Self::BadConfig => "the virtio device's configuration is invalid",
            Self::NoSuchQueue => "the virtio device lacks a queue that it should have",
            Self::VectorRefused => "the virtio device refused an MSI-X vector",
            Self::OutOfMemory => "no memory for a virtio queue",
            Self::QueueFull => "the virtio queue is full",
            Self::BadId => "the virtio device completed a request that it was not given",
            Self::BadLength => "the virtio device reported more bytes than the request had room for",
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl core::error::Error for Error {}
