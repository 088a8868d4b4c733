//! Interrupt lines that threads park on.

use core::sync::atomic::{AtomicU8, Ordering::Relaxed};

use super::monitor::Monitor;
use super::wait::{Wait, WaitError};
use crate::arch::acpi::{self, Wire};
use crate::arch::traps::{FIRST_DEVICE_LINE, LINES};
use crate::arch::{self, apic, ioapic};

struct Signal {
    fired: bool,
    /// Its wire is masked whenever it fires.
    is_level: bool,
}

static SIGNALS: [Monitor<Signal>; LINES as usize] =
    [const { Monitor::new(Signal { fired: false, is_level: false }) }; _];
static NEXT_FREE: AtomicU8 = AtomicU8::new(FIRST_DEVICE_LINE);

/// An interrupt line, aimed at one core.
pub struct Line {
    number: u8,
    core: usize,
}

impl Line {
    /// Takes a line for good, if one is left. Its interrupts go to `core`, modulo the number of cores.
    pub fn allocate(core: usize) -> Option<Self> {
        let number = NEXT_FREE.try_update(Relaxed, Relaxed, |next| (next < LINES).then_some(next + 1)).ok()?;
        Some(Self { number, core: core % arch::core_count() })
    }

    fn signal(&self) -> &'static Monitor<Signal> {
        &SIGNALS[usize::from(self.number)]
    }

    /// The address and data of the message that fires it.
    pub fn msi(&self) -> (u64, u32) {
        apic::message(self.core, self.number)
    }

    fn route(&self, wire: Wire) -> bool {
        self.signal().lock().is_level = wire.level;
        ioapic::route(wire, self.core, self.number)
    }

    /// Connects it to a PCI wire, if there is such an input. Each interrupt masks the wire until the next wait.
    pub fn route_gsi(&self, gsi: u32) -> bool {
        self.route(acpi::pci_wire(gsi))
    }

    /// Makes an ISA interrupt, if there is such an input, a non-maskable one on the line's core.
    pub fn route_isa_non_maskable(&self, irq: u8) -> bool {
        ioapic::route_non_maskable(acpi::isa_wire(irq), self.core, self.number)
    }

    /// Fires it from a non-maskable interrupt.
    pub fn fire_here(&self) {
        apic::fire_here(self.number);
    }

    /// Parks until the line has fired since the last wait returned.
    #[track_caller]
    pub fn wait(&self, wait: Wait) -> Result<(), WaitError> {
        let mut signal = self.signal().lock();
        if signal.is_level && !signal.fired {
            ioapic::set_masked(self.number, false);
        }
        signal.wait_for(0, wait, |signal| core::mem::take(&mut signal.fired).then_some(()))
    }

    /// Fires it from software.
    pub fn raise(&self) {
        fire(self.signal());
    }
}

#[inline]
fn fire(signal: &Monitor<Signal>) -> bool {
    let mut signal = signal.lock();
    signal.fired = true;
    signal.wake_one(0)
}

/// Wakes the threads that wait on the device lines among `fired`, and says whether there were any.
#[inline]
pub fn dispatch(fired: u64) -> bool {
    let (mut lines, mut woke) = (fired >> FIRST_DEVICE_LINE << FIRST_DEVICE_LINE, false);
    while lines != 0 {
        woke |= fire(&SIGNALS[lines.trailing_zeros() as usize]);
        lines &= lines - 1;
    }
    woke
}
