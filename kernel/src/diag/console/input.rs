//! Bytes from the console.
//!
//! The UART's interrupt is non-maskable, so that a key is heard even by a core that is stuck with interrupts off. Its
//! handler, on the first core, is the ring's only writer.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, AtomicUsize};

use spin::Once;

use super::cores;
use crate::arch::clock::{self, NEVER};
use crate::arch::{self, Section, SpinLock, apic, serial, traps};
use crate::sched::sample::{self, Struck};
use crate::sched::{Line, watch};

pub(super) const CTRL_C: u8 = 0x03;
/// Ctrl-\, which asks a JVM for a dump too.
pub(super) const CTRL_BACKSLASH: u8 = 0x1c;

const RING_BYTES: usize = 1024;
/// How long input waits for the console's thread before a checkpoint acts on it.
const RESCUE_NANOS: u64 = 500_000_000;
/// How long it must have waited for the kernel to count as stuck.
const STUCK_NANOS: u64 = 2_000_000_000;

static RING: [AtomicU8; RING_BYTES] = [const { AtomicU8::new(0) }; _];
static WRITTEN: AtomicUsize = AtomicUsize::new(0);
static READ: AtomicUsize = AtomicUsize::new(0);
static READER: SpinLock<()> = SpinLock::new(());
/// The ring was full, so the UART may hold bytes that will cause no interrupt.
static IS_BACKED_UP: AtomicBool = AtomicBool::new(true);
/// Since when the ring has had bytes and no reader.
static UNREAD_SINCE: AtomicU64 = AtomicU64::new(NEVER);
static CTRL_CS: AtomicUsize = AtomicUsize::new(0);
static LINE: Once<Line> = Once::new();

/// Starts to listen, and returns the line that fires when bytes have come.
pub(super) fn open() -> Option<&'static Line> {
    let line = Line::allocate(0).filter(|_| serial::is_present())?;
    let line = LINE.call_once(|| line);
    sample::HANDLER.call_once(|| on_non_maskable);
    line.route_isa_non_maskable(serial::INTERRUPT).then_some(line)
}

fn on_non_maskable(struck: &Struck) {
    cores::report_if_asked(struck);
    let (0, Some(line)) = (arch::core_id(), LINE.get()) else { return };
    let (now, before) = (clock::now(), WRITTEN.load(Relaxed));
    let is_stuck = now.saturating_sub(UNREAD_SINCE.load(Relaxed)) > STUCK_NANOS;
    let mut asks_for_dump = false;
    loop {
        let written = WRITTEN.load(Relaxed);
        if written - READ.load(SeqCst) == RING_BYTES {
            IS_BACKED_UP.store(true, SeqCst);
            break;
        }
        let Some(byte) = serial::read() else { break };
        CTRL_CS.fetch_add((byte == CTRL_C).into(), Relaxed);
        asks_for_dump |= byte == CTRL_BACKSLASH;
        RING[written % RING_BYTES].store(byte, Relaxed);
        WRITTEN.store(written + 1, SeqCst);
    }
    if WRITTEN.load(Relaxed) != before {
        UNREAD_SINCE.fetch_min(now, Relaxed);
        watch::RESCUE_AT.fetch_min(now + RESCUE_NANOS, Relaxed);
        apic::fire_here(traps::TIMER);
    }
    if WRITTEN.load(Relaxed) != READ.load(SeqCst) || IS_BACKED_UP.load(SeqCst) {
        line.fire_here();
    }
    if is_stuck && asks_for_dump {
        cores::report(struck);
    }
}

/// Takes a byte that has come.
pub(super) fn read() -> Option<u8> {
    let _alone = READER.lock();
    UNREAD_SINCE.store(NEVER, Relaxed);
    let read = READ.load(Relaxed);
    if read == WRITTEN.load(SeqCst) {
        if IS_BACKED_UP.swap(false, SeqCst) {
            apic::send_non_maskable(&Section::enter(), 0);
        }
        return None;
    }
    let byte = RING[read % RING_BYTES].load(Relaxed);
    READ.store(read + 1, SeqCst);
    Some(byte)
}

/// How often Ctrl-C has come, read or not.
pub(super) fn ctrl_cs() -> usize {
    CTRL_CS.load(Relaxed)
}
