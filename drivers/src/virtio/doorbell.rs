//! Telling a device that a queue has something for it (virtio 1.2, 4.1.5.2).

use crate::Mmio;

/// The register that tells the device to look at a queue. Ringing is slow, so do it outside any lock.
#[derive(Clone, Copy, Debug)]
pub struct Doorbell {
    register: Mmio,
    queue: u16,
}

impl Doorbell {
    /// The doorbell of queue `queue`, at `offset` in `window`, if there is room for one.
    pub fn new(window: Mmio, offset: usize, queue: u16) -> Option<Self> {
        window.locate::<u16>(offset)?;
        Some(Self { register: window.window(offset, size_of::<u16>())?, queue })
    }

    /// Notifies the device.
    #[inline]
    pub fn ring(&self) {
        self.register.write(0, self.queue.to_le());
    }
}
