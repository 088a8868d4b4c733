//! Interrupts as something to wait for.
//!
//! A driver has no handler. It is a thread that parks on an [`Interrupt`], which it gets from
//! [`pci::Device::interrupt`](crate::pci::Device::interrupt), and it may allocate, lock and block like any other.

#![deny(unsafe_code)]

mod shared;

use alloc::sync::Arc;
use core::time::Duration;

use hata_drivers::pci::Pin;

use crate::io::{self, ErrorKind};
use crate::pci::Ports;
use crate::sched::{Line, ParkReason, Wait, WaitError};
use crate::thread::Interrupted;

pub(crate) const NO_VECTOR: io::Error = io::Error::message(ErrorKind::OutOfMemory, "every interrupt vector is in use");

/// One interrupt of one device.
///
/// None is lost: one that comes while nobody waits ends the next wait at once. Several may end a single wait, and one
/// may come with nothing to do, so after each wait acknowledge the device and then handle all that it has.
pub struct Interrupt(Source);

enum Source {
    Exclusive(Line),
    Shared(Arc<shared::Member>),
}

impl Interrupt {
    pub(crate) fn exclusive(line: Line) -> Self {
        Self(Source::Exclusive(line))
    }

    pub(crate) fn shared(pin: Pin<Ports>, gsi: u32, core: usize) -> io::Result<Self> {
        shared::join(pin, gsi, core).map(Source::Shared).map(Self)
    }

    /// Parks until the device has interrupted since the last wait returned.
    #[track_caller]
    pub fn wait(&self) -> Result<(), Interrupted> {
        self.wait_with(Wait::new(ParkReason::Device)).map_err(|_| Interrupted)
    }

    /// As [`wait`](Self::wait), but for at most `timeout`.
    #[track_caller]
    pub fn wait_timeout(&self, timeout: Duration) -> Result<(), WaitError> {
        self.wait_with(Wait::new(ParkReason::Device).timeout(timeout))
    }

    #[inline]
    #[track_caller]
    pub(crate) fn wait_with(&self, wait: Wait) -> Result<(), WaitError> {
        match &self.0 {
            Source::Exclusive(line) => line.wait(wait),
            Source::Shared(member) => member.wait(wait),
        }
    }

    /// Fires the interrupt from software, to give its thread other work.
    pub fn raise(&self) {
        match &self.0 {
            Source::Exclusive(line) => line.raise(),
            Source::Shared(member) => member.raise(),
        }
    }
}
