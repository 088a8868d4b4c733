//! The I/O APIC (Intel 82093AA data sheet), which routes wired interrupts to lines.

use alloc::vec::Vec;
use core::ptr::NonNull;

use x86_64::instructions::port::Port;

use super::acpi::Wire;
use super::traps::{EDGE_VECTORS, LEVEL_VECTORS, LINES};
use super::{SpinLock, apic};

const DATA_WINDOW: usize = 0x10;
const VERSION: u32 = 0x01;
const REDIRECTION: u32 = 0x10;

const ACTIVE_LOW: u32 = 1 << 13;
const LEVEL: u32 = 1 << 15;
const MASKED: u32 = 1 << 16;

/// The mask registers of the two 8259 controllers.
const LEGACY_MASKS: [u16; 2] = [0x21, 0xa1];

#[derive(Clone, Copy)]
struct Chip {
    registers: usize,
    first_gsi: u32,
    pins: u32,
}

impl Chip {
    /// Selects a register and returns its window. The caller holds `ROUTER`.
    fn select(self, register: u32) -> *mut u32 {
        // SAFETY: `add` was given this mapping.
        unsafe { (self.registers as *mut u32).write_volatile(register) };
        (self.registers + DATA_WINDOW) as *mut u32
    }

    fn write(self, register: u32, value: u32) {
        // SAFETY: the window is in the same mapping.
        unsafe { self.select(register).write_volatile(value) }
    }
}

/// The low half of a redirection entry.
#[derive(Clone, Copy)]
struct Route {
    chip: Chip,
    register: u32,
    entry: u32,
}

struct Router {
    chips: Vec<Chip>,
    routes: [Option<Route>; LINES as usize],
}

static ROUTER: SpinLock<Router> = SpinLock::new(Router { chips: Vec::new(), routes: [None; _] });

/// Takes over a chip, with every pin masked, and silences the 8259s that it replaces.
///
/// # Safety
/// An I/O APIC is mapped at `registers`, uncached, for ever.
pub unsafe fn add(registers: NonNull<u8>, first_gsi: u32) {
    let mut router = ROUTER.lock();
    let mut chip = Chip { registers: registers.as_ptr() as usize, first_gsi, pins: 0 };
    // SAFETY: by the contract; the ports are the same on every PC.
    unsafe {
        chip.pins = (chip.select(VERSION).read_volatile() >> 16 & 0xff) + 1;
        LEGACY_MASKS.into_iter().for_each(|port| Port::new(port).write(u8::MAX));
    }
    (0..chip.pins).for_each(|pin| chip.write(REDIRECTION + 2 * pin, MASKED));
    router.chips.push(chip);
}

/// Sends a wire's interrupts to `line` on `core`. Returns false if no chip has that wire.
pub fn route(wire: Wire, core: usize, line: u8) -> bool {
    let trigger = if wire.level { LEVEL | u32::from(LEVEL_VECTORS + line) } else { (EDGE_VECTORS + line).into() };
    connect(wire, core, line, trigger)
}

/// As [`route`], but each edge is a non-maskable interrupt, whose handler must fire the line.
pub fn route_non_maskable(wire: Wire, core: usize, line: u8) -> bool {
    connect(wire, core, line, apic::NON_MASKABLE)
}

fn connect(wire: Wire, core: usize, line: u8, trigger: u32) -> bool {
    let mut router = ROUTER.lock();
    let Some(&chip) = router.chips.iter().find(|chip| wire.gsi.wrapping_sub(chip.first_gsi) < chip.pins) else {
        return false;
    };
    let register = REDIRECTION + 2 * (wire.gsi - chip.first_gsi);
    let entry = trigger | if wire.active_low { ACTIVE_LOW } else { 0 };
    chip.write(register + 1, apic::id_of(core) << 24);
    chip.write(register, entry);
    router.routes[usize::from(line)] = Some(Route { chip, register, entry });
    true
}

/// Masks or unmasks the wire that is routed to `line`, if any.
pub fn set_masked(line: u8, masked: bool) {
    let router = ROUTER.lock();
    if let Some(route) = router.routes[usize::from(line)] {
        route.chip.write(route.register, route.entry | if masked { MASKED } else { 0 });
    }
}

/// Masks level-triggered lines that are in service, then acknowledges them. Interrupts are off.
#[cold]
pub(super) fn silence(lines: u64) {
    (0..LINES).filter(|line| lines >> line & 1 != 0).for_each(|line| set_masked(line, true));
    (0..lines.count_ones()).for_each(|_| apic::acknowledge());
}
