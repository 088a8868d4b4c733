//! One function: its BARs, and how it interrupts.

use pci_types::capability::PciCapability;
use pci_types::{Bar, CommandRegister, EndpointHeader, MAX_BARS, PciAddress, PciHeader};

use super::Bus;
use crate::Mmio;

/// No more fit after the header in 256 bytes of configuration space, so a longer list is a cycle.
const MAX_CAPABILITIES: usize = 48;

/// An entry of the MSI-X table (PCI Local Bus 3.0, 6.8.2).
mod msix_entry {
    pub const SIZE: usize = 16;
    pub const ADDRESS_LOW: usize = 0;
    pub const ADDRESS_HIGH: usize = 4;
    pub const DATA: usize = 8;
    pub const CONTROL: usize = 12;
    pub const MASKED: u32 = 1;
}

/// A function's legacy interrupt wire, which other functions may share.
#[derive(Clone, Copy, Debug)]
pub struct Pin<B> {
    bus: B,
    address: PciAddress,
    /// 1 to 4, for INTA# to INTD#.
    pub number: u8,
    /// The ISA interrupt to which firmware routed it.
    pub firmware_line: u8,
}

impl<B: Bus> Pin<B> {
    /// Whether the function wants attention, masked or not.
    pub fn is_asserted(&self) -> bool {
        PciHeader::new(self.address).status(self.bus).interrupt_status()
    }

    /// Takes the function off the wire, or puts it back, and leaves its neighbours alone.
    pub fn set_masked(&self, masked: bool) {
        set_command(self.bus, self.address, CommandRegister::INTERRUPT_DISABLE, masked);
    }
}

fn set_command(bus: impl Bus, address: PciAddress, bits: CommandRegister, on: bool) {
    PciHeader::new(address).update_command(bus, |command| if on { command | bits } else { command - bits });
}

/// One PCI function, under the control of one driver.
pub struct Function<B> {
    bus: B,
    header: EndpointHeader,
    /// The address and size of each memory BAR.
    bars: [Option<(u64, u64)>; MAX_BARS],
    mapped: [Option<Mmio>; MAX_BARS],
}

impl<B: Bus> Function<B> {
    /// Sizes the BARs, masks the legacy pin, and lets the function decode memory and master the bus.
    ///
    /// # Safety
    ///
    /// Nothing else drives the function at `address`, and it has no transfer left over from an earlier driver.
    pub unsafe fn new(bus: B, address: PciAddress) -> Option<Self> {
        let header = EndpointHeader::from_header(PciHeader::new(address), bus)?;
        // Sizing moves a BAR to the top of memory for a moment, where it must not answer.
        let decoded_ports = header.command(bus) & CommandRegister::IO_ENABLE;
        set_command(bus, address, CommandRegister::MEMORY_ENABLE | CommandRegister::IO_ENABLE, false);
        let mut bars = [None; MAX_BARS];
        let mut slots = 0..MAX_BARS;
        while let Some(slot) = slots.next() {
            bars[slot] = match header.bar(slot as u8, bus) {
                Some(Bar::Memory32 { address, size, .. }) => Some((address.into(), size.into())),
                Some(Bar::Memory64 { address, size, .. }) => {
                    slots.next();
                    Some((address, size))
                }
                Some(Bar::Io { .. }) | None => None,
            }
            // Firmware gave it no place, and address 0 is RAM.
            .filter(|&(address, _)| address != 0);
        }
        let on = decoded_ports | CommandRegister::MEMORY_ENABLE | CommandRegister::BUS_MASTER_ENABLE;
        set_command(bus, address, on | CommandRegister::INTERRUPT_DISABLE, true);
        Some(Self { bus, header, bars, mapped: [None; MAX_BARS] })
    }

    /// The function's bus, device and function numbers.
    pub fn address(&self) -> PciAddress {
        self.header.header().address()
    }

    /// The physical address and the size of memory BAR `bar`, if there is one.
    pub fn memory(&self, bar: u8) -> Option<(u64, u64)> {
        *self.bars.get(usize::from(bar))?
    }

    /// Maps memory BAR `bar`, if there is one.
    ///
    /// # Safety
    ///
    /// Nothing done through the window may make the device touch memory that it was not lent.
    pub unsafe fn registers(&mut self, bar: u8) -> Option<Mmio> {
        let ((physical, size), bar) = (self.memory(bar)?, usize::from(bar));
        if self.mapped[bar].is_none() {
            let size = usize::try_from(size).ok()?;
            // SAFETY: `Bus` promises the mapping, and the caller the rest.
            self.mapped[bar] = Some(unsafe { Mmio::new(self.bus.map(physical, size)?, size) });
        }
        self.mapped[bar]
    }

    pub(crate) fn bus(&self) -> B {
        self.bus
    }

    pub(crate) fn capabilities(&self) -> impl Iterator<Item = PciCapability> + use<B> {
        self.header.capabilities(self.bus).take(MAX_CAPABILITIES)
    }

    /// The size of the MSI-X table, which is 0 without MSI-X.
    pub fn msix_vectors(&self) -> u16 {
        let size = |capability| if let PciCapability::MsiX(msix) = capability { Some(msix.table_size()) } else { None };
        self.capabilities().find_map(size).unwrap_or(0)
    }

    /// Makes interrupt `index` a write of `data` to `address`: by MSI-X, or else, for index 0, by MSI. Returns `None` if
    /// the function can do neither.
    ///
    /// # Safety
    ///
    /// The pair is a message that the interrupt controller takes; the device would write anywhere else just as well.
    pub unsafe fn route_message(&mut self, index: u16, (address, data): (u64, u32)) -> Option<()> {
        let (mut msix, mut msi) = (None, None);
        for capability in self.capabilities() {
            match capability {
                PciCapability::MsiX(found) => msix = Some(found),
                PciCapability::Msi(found) => msi = Some(found),
                _ => {}
            }
        }
        if let Some(mut msix) = msix {
            // SAFETY: the window does not leave this function, which writes only the caller's message to it.
            let table = unsafe { self.registers(msix.table_bar()) }?
                .window(msix.table_offset() as usize, usize::from(msix.table_size()) * msix_entry::SIZE)?;
            let entry = table.window(usize::from(index) * msix_entry::SIZE, msix_entry::SIZE)?;
            let control: u32 = entry.read(msix_entry::CONTROL);
            entry.write(msix_entry::CONTROL, control | msix_entry::MASKED);
            entry.write(msix_entry::ADDRESS_LOW, address as u32);
            entry.write(msix_entry::ADDRESS_HIGH, (address >> u32::BITS) as u32);
            entry.write(msix_entry::DATA, data);
            entry.write(msix_entry::CONTROL, control & !msix_entry::MASKED);
            msix.set_function_mask(false, self.bus);
            msix.set_enabled(true, self.bus);
        } else {
            let msi = msi.filter(|_| index == 0)?;
            msi.set_message_info(address, data, self.bus);
            msi.set_enabled(true, self.bus);
        }
        Some(())
    }

    /// Whether the function can send messages at all, by MSI-X or MSI.
    pub fn has_messages(&self) -> bool {
        self.capabilities().any(|capability| matches!(capability, PciCapability::MsiX(_) | PciCapability::Msi(_)))
    }

    /// The legacy interrupt pin, if the function has one. It starts masked.
    pub fn pin(&self) -> Option<Pin<B>> {
        let (number, firmware_line) = self.header.interrupt(self.bus);
        (number != 0).then(|| Pin { bus: self.bus, address: self.address(), number, firmware_line })
    }
}
