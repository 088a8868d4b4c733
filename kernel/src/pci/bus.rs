//! The way to configuration space and device memory on this machine.

use core::ptr::NonNull;

use hata_drivers::pci::{Bus, ConfigRegionAccess, PciAddress};

use crate::{arch, memory};

/// The ports reach the aligned words of the first 256 bytes, which hold all that drivers here need.
const WORD_OFFSET: u32 = 0xfc;

/// Configuration space through I/O ports, which every PC has and which needs no table from firmware.
#[derive(Clone, Copy, Debug)]
pub struct Ports;

fn word(address: PciAddress, offset: u16) -> u32 {
    let [bus, device, function] = [address.bus(), address.device(), address.function()].map(u32::from);
    bus << 16 | device << 11 | function << 8 | u32::from(offset) & WORD_OFFSET
}

impl ConfigRegionAccess for Ports {
    unsafe fn read(&self, address: PciAddress, offset: u16) -> u32 {
        // SAFETY: this is a read.
        unsafe { arch::ports::pci_config(word(address, offset), None) }
    }

    unsafe fn write(&self, address: PciAddress, offset: u16, value: u32) {
        // SAFETY: the caller answers for the write.
        unsafe { arch::ports::pci_config(word(address, offset), Some(value)) };
    }
}

// SAFETY: `map_device` maps uncached, and for ever.
unsafe impl Bus for Ports {
    fn map(&self, physical: u64, len: usize) -> Option<NonNull<u8>> {
        memory::map_device(physical, len)
    }
}
