//! PCI: finding functions, mapping their BARs, and choosing how they interrupt.

mod function;

use alloc::vec::Vec;
use core::ptr::NonNull;

pub use function::{Function, Pin};
pub use pci_types::{ConfigRegionAccess, PciAddress};
use pci_types::{HeaderType, PciHeader, PciPciBridgeHeader};

const DEVICES_PER_BUS: u8 = 32;
const FUNCTIONS_PER_DEVICE: u8 = 8;
/// What the vendor register of an empty slot reads as.
const NO_VENDOR: u16 = 0xFFFF;

/// A machine's way to configuration space and to device memory.
///
/// # Safety
///
/// What `map` returns stays mapped, uncached, for ever.
pub unsafe trait Bus: ConfigRegionAccess + Copy {
    /// Maps `len` bytes of device memory.
    fn map(&self, physical: u64, len: usize) -> Option<NonNull<u8>>;
}

/// What a function says that it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    /// Its bus, device and function numbers.
    pub address: PciAddress,
    /// The maker's id.
    pub vendor: u16,
    /// The maker's id for this model.
    pub device: u16,
    /// The base class.
    pub class: u8,
    /// The subclass.
    pub subclass: u8,
}

/// Lists every endpoint on bus 0 and behind its bridges, bus by bus in slot order.
pub fn scan(bus: impl Bus) -> Vec<Identity> {
    let mut found = Vec::new();
    let mut numbers = alloc::vec![0];
    let mut next = 0;
    while let Some(&number) = numbers.get(next) {
        next += 1;
        for header in (0..DEVICES_PER_BUS).flat_map(|slot| functions(bus, number, slot)) {
            let (address, (vendor, device)) = (header.address(), header.id(bus));
            if header.header_type(bus) == HeaderType::Endpoint {
                let (_, class, subclass, _) = header.revision_and_class(bus);
                found.push(Identity { address, vendor, device, class, subclass });
            } else if let Some(bridge) = PciPciBridgeHeader::from_header(header, bus) {
                // A bridge that firmware left unnumbered names bus 0.
                let behind = bridge.secondary_bus_number(bus);
                if !numbers.contains(&behind) {
                    numbers.push(behind);
                }
            }
        }
    }
    found
}

fn functions(bus: impl Bus, number: u8, slot: u8) -> impl Iterator<Item = PciHeader> {
    let header = move |function| PciHeader::new(PciAddress::new(0, number, slot, function));
    let present = move |header: &PciHeader| header.id(bus).0 != NO_VENDOR;
    // A single-function device may answer at all eight addresses.
    let count = match Some(header(0)).filter(present) {
        None => 0,
        Some(first) if first.has_multiple_functions(bus) => FUNCTIONS_PER_DEVICE,
        Some(_) => 1,
    };
    (0..count).map(header).filter(present)
}
