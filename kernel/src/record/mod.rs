//! Where the layers above write down what happens, for `diag::events` and for the host's traces and profiles.
//!
//! Each core has two [`Ring`]s. The one for rare events is always on, and a flood of switches cannot wash it out. The
//! one for frequent events exists only once somebody has asked for them, and while it is off a hook costs one load and
//! an untaken branch.

pub mod notes;
mod ring;

use core::panic::Location;
use core::sync::atomic::AtomicU64;

use hata_drivers::recorder::{self, ring::words};
pub use hata_drivers::recorder::{Record, Tag};
pub use ring::Ring;
use ring::Socket;

use crate::arch::{Here, Section, per_core};

const RARE_SLOTS: usize = 64;

per_core! {
    hot static FREQUENT: Socket = Socket::empty();
}
per_core! {
    static RARE: [AtomicU64; words(RARE_SLOTS)] = [const { AtomicU64::new(0) }; _];
}

/// Records a frequent event, if they are being recorded. It makes no call, so that hot paths need no registers saved.
#[inline(always)]
pub fn frequent(here: Here, record: impl FnOnce() -> Record) {
    if let Some(ring) = here.get(&FREQUENT).ring() {
        core::hint::cold_path();
        ring.push(here, record());
    }
}

/// Records a rare event, and among the frequent ones too, where a trace finds it.
pub fn rare(section: &Section, record: Record) {
    let here = Here::new(section);
    rare_ring(crate::arch::core_id()).push(here, record);
    frequent(here, || record);
}

/// A core's rare events.
pub fn rare_ring(core: usize) -> Ring {
    Ring::new(RARE.of(core)).expect("the slots are a power of two")
}

/// Has a core record its frequent events in a ring that is its alone, or stop that.
pub fn direct(core: usize, ring: Option<Ring>) {
    FREQUENT.of(core).plug(ring);
}

/// A place in the source, as a record holds it.
#[inline(always)]
pub fn site(site: &'static Location<'static>) -> u32 {
    recorder::shorten(core::ptr::from_ref(site).expose_provenance())
}

/// The place that a record of a pin or a refusal names.
pub fn site_of(record: &Written) -> Option<&'static Location<'static>> {
    // SAFETY: the kernel wrote the record, so its site is zero or came from `site`. Locations are in the image.
    unsafe { (recorder::lengthen(record.0.site) as *const Location).as_ref() }
}

/// A record that was read whole from a ring.
pub struct Written(Record);

impl core::ops::Deref for Written {
    type Target = Record;

    fn deref(&self) -> &Record {
        &self.0
    }
}
