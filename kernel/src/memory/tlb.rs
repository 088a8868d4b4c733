//! TLB flushes, by [`Epochs`]. A core catches up at every checkpoint.

use x86_64::instructions::tlb::flush_all;

use super::epoch::Epochs;
use crate::arch::{self, MAX_CORES, Section, apic, halt};

static EPOCHS: Epochs<MAX_CORES> = Epochs::new();

fn laggards(epoch: u64) -> impl Iterator<Item = usize> {
    (0..arch::core_count()).filter(move |&core| EPOCHS.lags(core, epoch))
}

/// Flushes this core, asks the others to, and returns the epoch that passes once they have.
pub(super) fn flush_everywhere(section: &Section) -> u64 {
    let epoch = EPOCHS.begin();
    laggards(epoch).filter(|&core| core != arch::core_id()).for_each(|core| apic::kick(section, core));
    catch_up(section);
    epoch
}

pub(super) fn has_passed(epoch: u64) -> bool {
    laggards(epoch).next().is_none()
}

/// Flushes this core if another has asked.
#[inline]
pub fn catch_up(_: &Section) {
    EPOCHS.catch_up(arch::core_id(), flush_all);
}

/// Halts until an interrupt. Nobody waits for this core's flush meanwhile.
pub fn halt(section: &Section) {
    EPOCHS.while_halted(arch::core_id(), || halt::until_interrupt(section), flush_all);
}
