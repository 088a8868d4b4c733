//! Freezing, against a core that mounts the stack or borrows from it through its TLB.
//!
//! The stack is one counter. Its frame is a cell that `loom` watches, so a copy that races with a write fails the test,
//! and so does a write through a stale TLB entry to a frame that has been freed.

use std::sync::Arc;

use loom::cell::UnsafeCell;

use crate::atomic::{AtomicBool, Ordering::*};
use crate::memory::epoch::Epochs;
use crate::memory::residency::{Phase, Residency, Tenancy};
use crate::{beside, check};

const KEEPER: usize = 0;
const OTHER: usize = 1;

struct Machine {
    epochs: Epochs<2>,
    residency: Residency,
    /// The page-table entry.
    present: AtomicBool,
    frame: UnsafeCell<Option<u32>>,
    chunk: UnsafeCell<Option<u32>>,
    /// The saved stack pointer, which a freeze reads and a running thread makes wrong.
    sp_is_saved: UnsafeCell<Option<u32>>,
}

// SAFETY: the protocol is meant to guard the cells, and `loom` fails the test if it does not.
unsafe impl Sync for Machine {}

fn replace(cell: &UnsafeCell<Option<u32>>, value: Option<u32>) -> Option<u32> {
    // SAFETY: as above.
    cell.with_mut(|cell| unsafe { cell.replace(value) })
}

impl Machine {
    /// The fault handler, and the slow path of a mount.
    fn bring_in(&self) {
        let mut lock = self.residency.lock();
        if lock.phase() == Phase::Frozen {
            replace(&self.frame, replace(&self.chunk, None));
        }
        self.present.swap(true, Release);
        lock.set_phase(Phase::Resident);
    }

    fn try_to_freeze(&self) {
        let mut lock = self.residency.lock();
        self.present.swap(false, Release);
        lock.set_phase(Phase::Hidden);
        drop(lock);

        let epoch = self.epochs.begin();
        self.epochs.catch_up(KEEPER, || {});
        loom::thread::yield_now();
        if self.epochs.lags(OTHER, epoch) {
            return;
        }
        let mut lock = self.residency.lock();
        if lock.may_freeze().is_some() {
            assert!(replace(&self.sp_is_saved, Some(0)).is_some(), "a running thread was frozen");
            replace(&self.chunk, replace(&self.frame, None));
            lock.set_phase(Phase::Frozen);
        }
    }
}

struct Core<'a> {
    machine: &'a Machine,
    tlb_has_page: bool,
}

impl Core<'_> {
    fn increment(&mut self) {
        while !self.tlb_has_page && !self.machine.present.load(Acquire) {
            self.machine.bring_in();
        }
        self.tlb_has_page = true;
        let value = replace(&self.machine.frame, None).expect("the frame was freed");
        replace(&self.machine.frame, Some(value + 1));
    }

    fn checkpoint(&mut self) {
        self.machine.epochs.catch_up(OTHER, || self.tlb_has_page = false);
    }

    fn halt(&mut self) {
        self.machine.epochs.while_halted(OTHER, || {}, || self.tlb_has_page = false);
    }

    fn run(&mut self, thread: fn(&mut Self)) {
        if !self.machine.residency.try_mount() {
            self.machine.bring_in();
        }
        replace(&self.machine.sp_is_saved, None);
        thread(self);
        replace(&self.machine.sp_is_saved, Some(0));
        self.machine.residency.leave(Tenancy::Suspended);
    }
}

/// Races a freeze with `script`, which increments the counter twice.
fn no_write_is_lost(script: fn(&mut Core)) {
    let freezes = Arc::new(std::sync::atomic::AtomicUsize::new(0));
    let counted = freezes.clone();
    check(3, move || {
        let [frame, chunk, sp_is_saved] = [None, Some(0), Some(0)].map(UnsafeCell::new);
        let (residency, present) = (Residency::default(), AtomicBool::new(false));
        let machine = Arc::new(Machine { epochs: Epochs::new(), residency, present, frame, chunk, sp_is_saved });
        machine.bring_in();
        machine.residency.leave(Tenancy::Suspended);
        let other = beside(&machine, move |machine| script(&mut Core { machine, tlb_has_page: true }));
        machine.try_to_freeze();
        counted.fetch_add(machine.residency.is_frozen().into(), Relaxed);
        other.join().unwrap();
        machine.bring_in();
        assert_eq!(replace(&machine.frame, None), Some(2));
    });
    assert!(freezes.load(Relaxed) > 0, "no interleaving froze the stack");
}

#[test]
fn a_mount_before_or_after_the_flush_keeps_its_stack() {
    no_write_is_lost(|core| {
        core.run(|core| core.increment());
        core.checkpoint();
        core.run(|core| core.increment());
    });
}

#[test]
fn a_thread_that_flushes_while_it_runs_keeps_its_stack() {
    no_write_is_lost(|core| {
        core.run(|core| {
            core.increment();
            core.increment();
            core.checkpoint();
        });
    });
}

#[test]
fn a_borrowers_writes_survive_a_freeze() {
    no_write_is_lost(|core| {
        core.increment();
        core.checkpoint();
        core.increment();
    });
}

#[test]
fn a_halted_core_counts_as_flushed_and_flushes_when_it_wakes() {
    no_write_is_lost(|core| {
        core.increment();
        core.halt();
        core.run(|core| core.increment());
    });
}
