//! Halting, and how long each core has spent on it.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use x86_64::instructions::interrupts;

use super::{Section, clock, cpu, per_core};

/// Set in [`HALTED`] during a halt, which the rest of the word then lacks by the present time.
const UNDER_WAY: u64 = 1;

per_core! {
    /// Twice the nanoseconds spent halted. One word, so that other cores read it whole.
    hot static HALTED: AtomicU64 = AtomicU64::new(0);
}

/// Halts until an interrupt, unless one already waits for a checkpoint.
pub fn until_interrupt(section: &Section) {
    let halted = HALTED.get(section);
    let lacking = halted.load(Relaxed).wrapping_sub(2 * clock::now());
    halted.store(lacking | UNDER_WAY, Relaxed);
    interrupts::disable();
    if cpu::checkpoint_is_due() {
        interrupts::enable();
    } else {
        interrupts::enable_and_hlt();
    }
    halted.store(lacking.wrapping_add(2 * clock::now()), Relaxed);
}

/// Whether a core is halted.
pub fn is_under_way(core: usize) -> bool {
    HALTED.of(core).load(Relaxed) & UNDER_WAY != 0
}

/// The nanoseconds for which a core has not been halted.
pub fn busy_nanos(core: usize) -> u64 {
    // Two readings of another core's word are not one moment, so the most that was ever said is kept.
    static SAID: [AtomicU64; cpu::MAX_CORES] = [const { AtomicU64::new(0) }; _];
    let (now, halted) = (clock::now(), HALTED.of(core).load(Relaxed));
    let busy = match halted & UNDER_WAY {
        0 => now.saturating_sub(halted / 2),
        _ => (halted - UNDER_WAY).wrapping_neg() / 2,
    };
    SAID[core].fetch_max(busy, Relaxed).max(busy)
}
