//! Thread stacks, which keep their addresses for life but not their pages.
//!
//! Loom copies frames to the heap at every unmount and fixes up pointers. Rust lends stack addresses to other threads,
//! so here a stack stays in its *slot* of address space. It grows by page faults. If it lies unmounted for long, or too
//! many others are resident, it is *frozen*: its live bytes move to a heap chunk, and its pages go back. It is *thawed*
//! in place at its next mount, or at the fault of a thread that borrows from it.
//!
//! A free slot is just a stack with no live bytes, so one mechanism keeps recent slots mapped and reclaims the others.

mod fault;
mod freezer;
mod keeper;
mod look;
mod pages;
mod policy;
mod queue;
mod residency;
mod slots;
mod supplies;

use core::cell::UnsafeCell;
use core::ops::Range;
use core::sync::atomic::{AtomicU8, AtomicU32, AtomicUsize, Ordering::Relaxed};

pub use fault::{Fault, Faulter, resolve};
pub use freezer::{Statistics, freeze_now, reclaim, statistics, tend};
pub use policy::POLICY;
pub use residency::Tenancy;
use residency::{Flag, Residency};
pub use slots::{Limit, acquire, acquire_resident};

use crate::arch::{Here, KernelStack, PAGE, Section};
use crate::record::{self, Record, Tag};

/// The pages that a slot may keep for its next thread. No limit is below this.
const KEPT_PAGES: u32 = 16;

/// The record of a slot. All zeros is a free slot with no pages.
#[repr(C, align(32))]
pub struct Stack {
    residency: Residency,
    /// While resident, the sweeps that have seen it since it was last mounted. While frozen, roughly when it froze.
    age: AtomicU8,
    /// The core on whose lists it is while it is not frozen.
    keeper: AtomicU8,
    /// The pages, from the top down, that have frames. Written under the lock.
    pages: AtomicU32,
    /// The saved stack pointer. In a free slot, the next free slot.
    sp: AtomicUsize,
    /// While frozen, the live bytes below `pages`, if any. Guarded by the lock.
    chunk: UnsafeCell<Option<core::ptr::NonNull<u8>>>,
    /// The next stack in the keeper's list.
    next: AtomicU32,
    /// Its thread's limit, in pages.
    limit: AtomicU32,
}

// SAFETY: the lock guards `chunk`.
unsafe impl Sync for Stack {}

impl Stack {
    /// Where a switch saves the stack pointer.
    #[inline(always)]
    pub fn saved_sp(&self) -> &AtomicUsize {
        &self.sp
    }

    /// Claims the stack for a thread that is about to run. If it returns false, call [`Self::mount`].
    #[inline(always)]
    pub fn try_mount(&self) -> bool {
        self.residency.try_mount()
    }

    /// Claims the stack for a thread that is about to run, and thaws it if need be.
    #[inline(always)]
    pub fn mount(&'static self, kernel: &KernelStack) {
        if !self.try_mount() {
            fault::prepare_for_mount(kernel, self);
        }
    }

    /// Lets the stack be frozen, if `tenancy` allows it. Its core must have left it.
    #[inline(always)]
    pub fn unmount(&self, tenancy: Tenancy) {
        self.age.store(0, Relaxed);
        self.residency.leave(tenancy);
    }

    /// Whether its thread took pages that only kernel sections may, and so must stop when it leaves the section.
    #[inline]
    pub fn overdraft(&self) -> Option<Fault> {
        let flags = [(Flag::Overflowed, Fault::Overflow), (Flag::Starved, Fault::OutOfMemory)];
        flags.into_iter().find_map(|(flag, fault)| self.residency.has(flag).then_some(fault))
    }

    /// Whether another thread could start on it as it is.
    #[inline(always)]
    fn is_clean(&self) -> bool {
        self.pages.load(Relaxed) <= KEPT_PAGES && !self.residency.has(Flag::Starved)
    }

    /// Whether a thread with `limit` may take the stack over from one that has just finished on it.
    #[inline(always)]
    pub fn suits(&self, limit: Limit) -> bool {
        self.limit.load(Relaxed) == limit.pages() && self.is_clean()
    }

    /// Frees the slot. One that grew deep is first stripped of its pages, by the next sweep.
    ///
    /// # Safety
    /// Its thread has finished, and its core has left it.
    #[inline(always)]
    pub unsafe fn release(&'static self, section: &Section) {
        if self.is_clean() {
            self.unmount(Tenancy::Free);
            slots::recycle(section, self);
        } else {
            self.unmount(Tenancy::Retired);
        }
    }

    /// The addresses that have pages.
    pub fn extent(&self) -> Range<usize> {
        self.top() - self.pages.load(Relaxed) as usize * PAGE..self.top()
    }

    /// Its thread's limit, in bytes.
    pub fn limit(&self) -> usize {
        self.limit.load(Relaxed) as usize * PAGE
    }

    /// Raises the limit by the room that unwinding needs, or lowers it again.
    pub fn allow_for_panic(&self, allow: bool) {
        let limit = self.limit.load(Relaxed);
        self.limit.store(if allow { limit + slots::PANIC_PAGES } else { limit - slots::PANIC_PAGES }, Relaxed);
    }

    /// The bytes in use, if it is suspended.
    pub fn live_bytes(&self) -> usize {
        self.top().wrapping_sub(self.sp.load(Relaxed))
    }

    /// A number that tells it from the others in a record of events.
    #[inline(always)]
    pub fn key(&self) -> u32 {
        (core::ptr::from_ref(self).addr() / size_of::<Self>()) as u32
    }

    /// Records that it was frozen or thawed.
    #[inline(always)]
    fn record(&self, section: &Section, tag: Tag) {
        let event = || Record { stack: self.key(), value: self.live_bytes() as u64, ..Record::new(tag) };
        record::frequent(Here::new(section), event);
    }

    /// Whether it is frozen at this moment.
    pub fn is_frozen(&self) -> bool {
        self.residency.is_frozen()
    }
}
