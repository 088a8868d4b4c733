//! A ring that one core writes and any number of readers follow.
//!
//! The writer knows nothing of them. A reader copies a record and then looks at the head again, to see whether the
//! writer had come round to that slot meanwhile.

use core::arch::asm;
use core::ptr::{NonNull, null_mut};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU64, fence};

use hata_drivers::recorder::{Record, WORD, ring};

use super::Written;
use crate::arch::{Here, clock};

/// Words that last for ever, laid out as [`ring`] says.
#[derive(Clone, Copy)]
pub struct Ring(NonNull<AtomicU64>);

// SAFETY: it stands for a `&'static [AtomicU64]`.
unsafe impl Send for Ring {}
// SAFETY: as above.
unsafe impl Sync for Ring {}

impl Ring {
    /// Makes a ring of `words`, which are zeros or already that ring, if they hold a power of two of slots.
    pub fn new(words: &'static [AtomicU64]) -> Option<Self> {
        let slots = words.len().checked_sub(ring::SLOTS)? / ring::RECORD;
        slots.is_power_of_two().then(|| {
            words[ring::MASK].store(slots as u64 - 1, Relaxed);
            Self(NonNull::from(words).cast())
        })
    }

    fn word(self, index: usize) -> &'static AtomicU64 {
        // SAFETY: callers name a word before the slots, or one that the mask keeps among them.
        unsafe { self.0.add(index).as_ref() }
    }

    /// Adds a record, with the time. The ring is that of the core.
    #[inline(always)]
    pub(super) fn push(self, _: Here, record: Record) {
        let [cycles, second, third, fourth] = Record { cycles: clock::stamp(), ..record }.pack();
        // SAFETY: the mask keeps the slot inside the ring. Only a page fault can come between two instructions of a
        // section and push too, and this, unlike compiled code, is sure not to touch the stack. x86 keeps stores
        // in order.
        unsafe {
            asm!(
                "mov {slot}, [{ring} + {head}]",
                "and {slot}, [{ring} + {mask}]",
                "shl {slot}, {shift}",
                "mov [{ring} + {slot} + {slots}], {cycles}",
                "mov [{ring} + {slot} + {slots} + 8], {second}",
                "mov [{ring} + {slot} + {slots} + 16], {third}",
                "mov [{ring} + {slot} + {slots} + 24], {fourth}",
                "inc qword ptr [{ring} + {head}]",
                ring = in(reg) self.0.as_ptr(),
                slot = out(reg) _,
                cycles = in(reg) cycles,
                second = in(reg) second,
                third = in(reg) third,
                fourth = in(reg) fourth,
                head = const ring::HEAD * WORD,
                mask = const ring::MASK * WORD,
                slots = const ring::SLOTS * WORD,
                shift = const (ring::RECORD * WORD).ilog2(),
                options(nostack),
            );
        }
    }

    /// The number that the next record will have.
    pub fn head(self) -> u64 {
        self.word(ring::HEAD).load(Acquire)
    }

    /// The number of the oldest record that it still holds.
    pub fn oldest(self) -> u64 {
        ring::oldest(self.head(), self.word(ring::MASK).load(Relaxed))
    }

    /// The record with this number, if it has been written and not overwritten.
    pub fn get(self, number: u64) -> Option<Written> {
        let (is_written, slot) = (number < self.head(), ring::slot(number, self.word(ring::MASK).load(Relaxed)));
        let words = core::array::from_fn(|index| self.word(slot + index).load(Relaxed));
        fence(Acquire);
        Record::unpack(words).filter(|_| is_written && number >= self.oldest()).map(Written)
    }
}

/// A place for a ring, which any core may change.
pub(super) struct Socket(AtomicPtr<AtomicU64>);

impl Socket {
    pub const fn empty() -> Self {
        Self(AtomicPtr::new(null_mut()))
    }

    pub fn plug(&self, ring: Option<Ring>) {
        self.0.store(ring.map_or(null_mut(), |ring| ring.0.as_ptr()), Release);
    }

    #[inline(always)]
    pub fn ring(&self) -> Option<Ring> {
        NonNull::new(self.0.load(Acquire)).map(Ring)
    }
}
