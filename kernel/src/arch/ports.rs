//! The two register files that are reached through a pair of I/O ports: PCI configuration space and the CMOS.

use x86_64::instructions::port::Port;

use super::SpinLock;

/// Configuration mechanism 1 (PCI Local Bus 3.0, 3.2.2.3.2).
const PCI_ADDRESS: u16 = 0xcf8;
const PCI_DATA: u16 = 0xcfc;
const PCI_ENABLE: u32 = 1 << 31;

const CMOS_INDEX: u16 = 0x70;
const CMOS_DATA: u16 = 0x71;

/// Held from selecting a register until it has been read or written.
static SELECTED: SpinLock<()> = SpinLock::new(());

/// Reads the configuration word at `address`, or writes `value` to it.
///
/// # Safety
/// A write does not make the function decode or touch memory that is in use.
pub unsafe fn pci_config(address: u32, value: Option<u32>) -> u32 {
    let _selected = SELECTED.lock();
    let mut data = Port::new(PCI_DATA);
    // SAFETY: the ports are the same on every PC, and the caller answers for the write.
    unsafe {
        Port::new(PCI_ADDRESS).write(PCI_ENABLE | address);
        value.inspect(|&value| data.write(value)).unwrap_or_else(|| data.read())
    }
}

/// Reads a register of the CMOS.
pub fn cmos(register: u8) -> u8 {
    let _selected = SELECTED.lock();
    // SAFETY: the ports are the same on every PC, and reading them touches no memory.
    unsafe {
        Port::new(CMOS_INDEX).write(register);
        Port::new(CMOS_DATA).read()
    }
}

/// Whether the board has raised a non-maskable interrupt for a parity or channel error.
pub fn hardware_has_failed() -> bool {
    /// The NMI status and control register of a PC's chipset, and its two status bits.
    const STATUS: u16 = 0x61;
    const ERRORS: u8 = 0b1100_0000;
    // SAFETY: reading it changes nothing.
    let status: u8 = unsafe { Port::new(STATUS).read() };
    // A port that is not there reads as all ones.
    status & ERRORS != 0 && status != u8::MAX
}
