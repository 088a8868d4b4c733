//! What the firmware's ACPI tables say about the machine.

// The `acpi` crate needs unstable features, which a check on the host does not have.
#[cfg(guest)]
mod tables;

use alloc::vec::Vec;

use spin::Once;
#[cfg(guest)]
pub use tables::discover;

/// An input of the I/O APICs.
#[derive(Clone, Copy)]
pub struct Wire {
    pub gsi: u32,
    pub level: bool,
    pub active_low: bool,
}

/// The parts of the machine that have no fixed address.
pub struct Platform {
    pub local_apic: u64,
    /// The APIC id of every core.
    pub cores: Vec<u32>,
    /// Each I/O APIC's address and first input.
    pub io_apics: Vec<(u64, u32)>,
    /// The port of the power-management timer.
    pub pm_timer: u16,
    isa_overrides: Vec<(u8, Wire)>,
}

static PLATFORM: Once<Platform> = Once::new();

/// The wire of an ISA interrupt.
pub fn isa_wire(irq: u8) -> Wire {
    let overridden = PLATFORM.wait().isa_overrides.iter().find(|(source, _)| *source == irq);
    overridden.map_or(Wire { gsi: irq.into(), level: false, active_low: false }, |&(_, wire)| wire)
}

/// The wire of a PCI interrupt. Those below 16 share the ISA inputs, whose polarity the firmware states. Without AML the
/// others are taken to be as on QEMU's q35, active high.
pub fn pci_wire(gsi: u32) -> Wire {
    let overridden = PLATFORM.wait().isa_overrides.iter().find(|(_, wire)| wire.gsi == gsi);
    Wire { gsi, level: true, active_low: overridden.is_some_and(|(_, wire)| wire.active_low) }
}
