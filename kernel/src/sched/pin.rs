//! Holding on to a carrier.
//!
//! Unlike a kernel section, a pin may last: checkpoints still run under it, and only the switch is put off.

use core::cell::Cell;
use core::marker::PhantomData;
use core::panic::Location;

use super::carrier::Carrier;
use crate::arch::{Section, cpu, per_core};

struct Local {
    /// Where the outermost pin was taken.
    site: Cell<Option<&'static Location<'static>>>,
    /// The pinned thread should have been preempted.
    overdue: Cell<bool>,
}

per_core! {
    hot static LOCAL: Local = Local { site: Cell::new(None), overdue: Cell::new(false) };
}

/// Keeps the current thread on its core, and every other thread off it, until it is dropped.
#[must_use = "the pin ends when it is dropped"]
pub struct Pinned(PhantomData<*const ()>);

impl Pinned {
    #[inline]
    #[track_caller]
    pub(crate) fn new() -> Self {
        let section = Section::enter();
        if cpu::pins() == 0 {
            LOCAL.get(&section).site.set(Some(Location::caller()));
            super::long_pin::begin(&section);
        }
        // SAFETY: the guard takes it away again.
        unsafe { cpu::add_pins(1) };
        Self(PhantomData)
    }

    /// The number of the core.
    #[inline]
    pub fn core(&self) -> usize {
        cpu::core_id()
    }
}

impl Drop for Pinned {
    #[inline]
    fn drop(&mut self) {
        let section = Section::enter();
        // SAFETY: this guard added it.
        unsafe { cpu::add_pins(-1) };
        let overdue = cpu::pins() == 0 && LOCAL.get(&section).overdue.take();
        drop(section);
        if overdue {
            super::yield_now();
        }
    }
}

/// Where the mounted thread took its outermost pin, if it has any.
pub fn site(section: &Section) -> Option<&'static Location<'static>> {
    LOCAL.get(section).site.get().filter(|_| cpu::pins() > 0)
}

/// Notes that a pinned thread was due to be preempted. From the second time on, the threads behind it go elsewhere.
#[cold]
pub fn overstay(carrier: Carrier) {
    if LOCAL.get(carrier.section).overdue.replace(true) {
        carrier.give_away();
    }
}

/// Takes away the pins of a thread that has ended with some.
#[cold]
pub fn forget_all(section: &Section) {
    // SAFETY: their guards will never be dropped.
    unsafe { cpu::add_pins(-(cpu::pins() as i32)) };
    LOCAL.get(section).overdue.set(false);
}

/// Panics unless `section` is the only one, and the thread is not pinned.
#[inline(always)]
#[track_caller]
pub fn assert_may_block(section: &Section) {
    #[cold]
    #[track_caller]
    fn refuse(section: &Section) -> ! {
        match site(section) {
            Some(site) => panic!("cannot block while pinned; the pin was taken at {site}"),
            None => panic!("cannot block inside a kernel section"),
        }
    }
    if !cpu::may_switch() {
        refuse(section);
    }
}
