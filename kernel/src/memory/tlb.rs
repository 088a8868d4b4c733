//! TLB flushes, by [`Epochs`]. A core catches up at every checkpoint.

use x86_64::instructions::tlb::flush_all;

use super::epoch::Epochs;
use crate::arch::{self, MAX_CORES, Section, apic, halt};

static EPOCHS: Epochs<MAX_CORES> = Epochs::new();

/// The other cores that have yet to flush for `epoch`.
#[inline]
fn laggards(_: &Section, epoch: u64) -> impl Iterator<Item = usize> {
    (0..arch::core_count()).filter(move |&core| core != arch::core_id() && EPOCHS.lags(core, epoch))
}

/// Asks the other cores to flush, and returns the epoch that passes once they have, and this one has caught up.
pub(super) fn flush_elsewhere(section: &Section) -> u64 {
    let epoch = EPOCHS.begin();
    laggards(section, epoch).for_each(|core| apic::kick(section, core));
    epoch
}

#[inline]
pub(super) fn has_passed_elsewhere(section: &Section, epoch: u64) -> bool {
    laggards(section, epoch).next().is_none()
}

/// Flushes this core if an epoch has begun since it last did.
#[inline]
pub fn catch_up(_: &Section) {
    EPOCHS.catch_up(arch::core_id(), flush_all);
}

/// Halts until an interrupt. Nobody waits for this core's flush meanwhile.
pub fn halt(section: &Section) {
    EPOCHS.while_halted(arch::core_id(), || halt::until_interrupt(section), flush_all);
}

/// Whether this is the only core that is not in [`halt`].
pub fn others_are_halted() -> bool {
    (0..arch::core_count()).all(|core| core == arch::core_id() || !EPOCHS.lags(core, super::epoch::HALTED))
}
