//! A hierarchical timer wheel: adding and cancelling take constant time, however many timers there are.
//!
//! Times are ticks, read as digits of six bits. A timer sits at the level of the highest digit in which it differs from
//! the present, in the slot of that digit, and drops a level or more when the present reaches the slot.

use core::cell::Cell;
use core::ptr::NonNull;

use crate::memory::ring::{Links, Member, Ring};

const DIGIT_BITS: u32 = 6;
const SLOTS: usize = 1 << DIGIT_BITS;
/// Ticks are below 2^54, so the wheel never wraps.
const LEVELS: usize = 9;

/// A timer. The wheel that it is in guards it.
pub struct Timer {
    links: Links<Timer>,
    tick: Cell<u64>,
}

impl Timer {
    pub const fn new() -> Self {
        Self { links: Links::new(), tick: Cell::new(0) }
    }

    /// The address of a word that is zero just while the timer is in no wheel.
    pub fn link_address(&self) -> usize {
        self.links.next_address()
    }
}

impl Member for Timer {
    fn links(&self) -> &Links<Self> {
        &self.links
    }
}

pub struct Wheel {
    present: u64,
    /// For each level, one bit for each slot that has a timer.
    occupied: [u64; LEVELS],
    slots: [[Ring<Timer>; SLOTS]; LEVELS],
}

impl Wheel {
    pub const fn new() -> Self {
        Self { present: 0, occupied: [0; _], slots: [const { [const { Ring::new() }; _] }; _] }
    }

    #[inline]
    fn place(&self, tick: u64) -> (usize, usize) {
        let level = ((self.present ^ tick) | 1).ilog2() / DIGIT_BITS;
        (level as usize, (tick >> (level * DIGIT_BITS)) as usize % SLOTS)
    }

    /// Adds a timer.
    ///
    /// # Safety
    /// It is in no wheel, and stays alive and in place until it is cancelled or popped.
    #[inline]
    pub unsafe fn add(&mut self, timer: NonNull<Timer>, tick: u64) {
        let tick = tick.max(self.present);
        let (level, slot) = self.place(tick);
        self.occupied[level] |= 1 << slot;
        // SAFETY: by the contract.
        unsafe {
            timer.as_ref().tick.set(tick);
            self.slots[level][slot].push_back(timer);
        }
    }

    /// Removes a timer, unless it has been popped.
    ///
    /// # Safety
    /// It was last added to this wheel.
    #[inline]
    pub unsafe fn cancel(&mut self, timer: &Timer) {
        if timer.links.is_linked() {
            let (level, slot) = self.place(timer.tick.get());
            // SAFETY: a timer's place changes only when `pop_due` moves it.
            unsafe { self.slots[level][slot].remove(timer.into()) };
            self.note_if_empty(level, slot);
        }
    }

    #[inline]
    fn note_if_empty(&mut self, level: usize, slot: usize) {
        if self.slots[level][slot].first().is_none() {
            self.occupied[level] &= !(1 << slot);
        }
    }

    /// The level, slot and first tick of the earliest slot that has a timer.
    #[inline]
    fn earliest(&self) -> Option<(usize, usize, u64)> {
        let level = self.occupied.iter().position(|&slots| slots != 0)?;
        let (slot, shift) = (self.occupied[level].trailing_zeros(), level as u32 * DIGIT_BITS);
        let higher_digits = self.present >> shift >> DIGIT_BITS << DIGIT_BITS;
        Some((level, slot as usize, (higher_digits | u64::from(slot)) << shift))
    }

    /// When [`Self::pop_due`] should next be called. No timer is earlier.
    pub fn next_tick(&self) -> Option<u64> {
        self.earliest().map(|(_, _, tick)| tick)
    }

    /// Removes the earliest timer, if it is due at `now`.
    #[inline]
    pub fn pop_due(&mut self, now: u64) -> Option<NonNull<Timer>> {
        while let Some((level, slot, tick)) = self.earliest().filter(|&(_, _, tick)| tick <= now) {
            self.present = tick;
            while let Some(timer) = self.slots[level][slot].pop_front() {
                self.note_if_empty(level, slot);
                if level == 0 {
                    return Some(timer);
                }
                // SAFETY: it was in this wheel a moment ago.
                unsafe { self.add(timer, timer.as_ref().tick.get()) };
            }
        }
        self.present = self.present.max(now);
        None
    }
}
