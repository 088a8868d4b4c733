//! Drivers as ordinary threads: find a PCI device, map its registers, give it memory, and park until it interrupts.
//!
//! ```no_run
//! use hata::pci::Device;
//!
//! const STATUS: usize = 0x24;
//! const ACKNOWLEDGE: usize = 0x64;
//!
//! let mut device = Device::find(0x1234, 0x11e8)?;
//! // SAFETY: this driver starts no transfer.
//! let registers = unsafe { device.registers(0) }?;
//! let interrupt = device.interrupt(0, 0)?;
//! while interrupt.wait().is_ok() {
//!     registers.write(ACKNOWLEDGE, registers.read::<u32>(STATUS));
//! }
//! # Ok::<(), hata::io::Error>(())
//! ```
//!
//! The example `edu` is a whole driver, with DMA. There is no IOMMU, so a device can write to any address that it is
//! told. That is why [`Device::registers`] is unsafe, and nothing else here is.

mod bus;
mod dma;

use alloc::format;
use alloc::vec::Vec;

pub(crate) use bus::Ports;
pub use dma::DmaBuffer;
use hata_drivers::pci::{self, Function, Pin};
pub use hata_drivers::pci::{Identity, PciAddress};
pub use hata_drivers::{Mmio, Register};

use crate::arch::{self, SpinLock};
use crate::io::{Error, ErrorKind, Result};
use crate::irq::Interrupt;
use crate::sched::Line;

/// The host bridge of QEMU's `q35` machine.
const Q35: (u16, u16) = (0x8086, 0x29c0);
/// There, the pins of the slots below 25 on bus 0 rotate through the four interrupts from 20 on.
const Q35_SLOTS: u8 = 25;
const Q35_FIRST_GSI: u32 = 20;
const PINS: u32 = 4;
/// Firmware names one of these when it has routed a pin, and 0 or 255 when it has not.
const ISA_LINES: core::ops::Range<u8> = 1..16;

static FOUND: SpinLock<Option<&'static [Identity]>> = SpinLock::new(None);
static CLAIMED: SpinLock<Vec<PciAddress>> = SpinLock::new(Vec::new());

/// Every PCI function of the machine other than bridges to further buses, in slot order. The first call scans for them.
pub fn devices() -> &'static [Identity] {
    FOUND.lock().get_or_insert_with(|| pci::scan(Ports).leak())
}

/// A PCI function that one driver has taken for itself.
///
/// A claim lasts until the machine stops. Dropping this value leaves the device, its registers and its interrupts working.
pub struct Device {
    identity: Identity,
    function: Function<Ports>,
    /// The indexes that `interrupt` has handed out.
    routed: Vec<u16>,
}

impl Device {
    /// Claims the first function with these ids that is still unclaimed.
    pub fn find(vendor: u16, device: u16) -> Result<Self> {
        let mut outcome =
            Err(Error::new(ErrorKind::NotFound, format!("there is no PCI device {vendor:04x}:{device:04x}")));
        for identity in devices().iter().filter(|found| (found.vendor, found.device) == (vendor, device)) {
            outcome = outcome.or_else(|_| Self::claim(identity));
        }
        outcome
    }

    /// Claims one of [`devices`], and turns on its memory decoding and bus mastering.
    pub fn claim(identity: &Identity) -> Result<Self> {
        let missing =
            || Error::new(ErrorKind::NotFound, format!("there is no such PCI device at {}", identity.address));
        let identity = *devices().iter().find(|&found| found == identity).ok_or_else(missing)?;
        let mut claimed = CLAIMED.lock();
        if claimed.contains(&identity.address) {
            return Err(Error::new(ErrorKind::ResourceBusy, format!("PCI device {} has a driver", identity.address)));
        }
        claimed.push(identity.address);
        drop(claimed);
        // SAFETY: this is the function's first and only claim.
        let function = unsafe { Function::new(Ports, identity.address) }.ok_or_else(missing)?;
        Ok(Self { identity, function, routed: Vec::new() })
    }

    /// What the device is, and where.
    pub fn identity(&self) -> Identity {
        self.identity
    }

    /// Maps the registers behind memory BAR `bar`, uncached.
    ///
    /// # Safety
    ///
    /// Through them the device is given no memory but that of a [`DmaBuffer`], which is neither dropped nor borrowed
    /// until the device has finished with it. The MSI-X table, if it is in this BAR, is left alone.
    pub unsafe fn registers(&mut self, bar: u8) -> Result<Mmio> {
        // SAFETY: by the contract.
        unsafe { self.function.registers(bar) }.ok_or_else(|| self.lacks(format_args!("memory BAR {bar}")))
    }

    /// How many separate interrupts the device can raise: the size of its MSI-X table, or else 1.
    pub fn vectors(&self) -> u16 {
        self.function.msix_vectors().max(1)
    }

    /// Sends the device's interrupt `index` to core `core`, by MSI-X, or else MSI, or else its legacy pin. A pin may be
    /// shared with other devices, and its core is the one that the first of them asked for.
    pub fn interrupt(&mut self, index: u16, core: usize) -> Result<Interrupt> {
        if index >= self.vectors() {
            return Err(self.lacks(format_args!("interrupt {index}")));
        } else if core >= arch::core_count() {
            return Err(Error::new(ErrorKind::InvalidInput, format!("there is no core {core}")));
        } else if self.routed.contains(&index) {
            return Err(Error::new(ErrorKind::ResourceBusy, format!("interrupt {index} is already in use")));
        }
        let interrupt = if self.function.has_messages() {
            let line = Line::allocate(core).ok_or(crate::irq::NO_VECTOR)?;
            // SAFETY: the message is the interrupt controller's own.
            unsafe { self.function.route_message(index, line.msi()) }
                .ok_or_else(|| self.lacks(format_args!("usable MSI-X table")))?;
            Interrupt::exclusive(line)
        } else {
            let pin = self.function.pin().ok_or_else(|| self.lacks(format_args!("interrupt")))?;
            Interrupt::shared(
                pin,
                self.gsi(&pin).ok_or_else(|| self.lacks(format_args!("routed interrupt pin")))?,
                core,
            )?
        };
        self.routed.push(index);
        Ok(interrupt)
    }

    /// Which input of the I/O APIC a pin leads to. The full answer is in ACPI byte code, which Hata does not run.
    fn gsi(&self, pin: &Pin<Ports>) -> Option<u32> {
        let address = self.identity.address;
        let on_q35 = devices().first().is_some_and(|bridge| (bridge.vendor, bridge.device) == Q35);
        if on_q35 && address.bus() == 0 && address.device() < Q35_SLOTS {
            Some(Q35_FIRST_GSI + (u32::from(address.device()) + u32::from(pin.number) - 1) % PINS)
        } else {
            ISA_LINES.contains(&pin.firmware_line).then_some(pin.firmware_line.into())
        }
    }

    fn lacks(&self, what: core::fmt::Arguments<'_>) -> Error {
        Error::new(ErrorKind::NotFound, format!("PCI device {} has no {what}", self.identity.address))
    }

    /// For the drivers of `hata_drivers`.
    pub(crate) fn function(&mut self) -> &mut Function<Ports> {
        &mut self.function
    }
}
