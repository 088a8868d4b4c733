//! Turning the frequent events on and off.

use alloc::vec::Vec;
use core::sync::atomic::AtomicU64;

use hata_drivers::recorder::ring;

use crate::arch::{self, SpinLock};
use crate::record::{self, Ring};

/// Half a MiB for each core.
const SLOTS: usize = 1 << 14;

/// The rings for frequent events, which last once they are made, and how many want them written.
static FREQUENT: SpinLock<(Vec<Ring>, usize)> = SpinLock::new((Vec::new(), 0));

/// Keeps frequent events recorded.
pub struct Demand(());

impl Demand {
    /// Also returns the rings.
    pub fn new() -> Option<(Self, Vec<Ring>)> {
        let mut frequent = FREQUENT.lock();
        let (rings, demands) = &mut *frequent;
        let mut copy = Vec::new();
        copy.try_reserve_exact(arch::core_count()).and_then(|()| rings.try_reserve(arch::core_count())).ok()?;
        while rings.len() < arch::core_count() {
            let mut words = Vec::new();
            words.try_reserve_exact(ring::words(SLOTS)).ok()?;
            words.resize_with(ring::words(SLOTS), AtomicU64::default);
            rings.extend(Ring::new(words.leak()));
        }
        *demands += 1;
        rings.iter().enumerate().for_each(|(core, &ring)| record::direct(core, Some(ring)));
        copy.extend_from_slice(rings);
        Some((Self(()), copy))
    }
}

impl Drop for Demand {
    fn drop(&mut self) {
        let mut frequent = FREQUENT.lock();
        frequent.1 -= 1;
        if frequent.1 == 0 {
            (0..arch::core_count()).for_each(|core| record::direct(core, None));
        }
    }
}

/// Records frequent events in these rings, one for each core, from now until the machine stops.
pub fn record_for_good(rings: Vec<Ring>) {
    FREQUENT.lock().0 = rings;
    core::mem::forget(Demand::new());
}
