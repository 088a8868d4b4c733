//! A hierarchical timer wheel: adding and cancelling take constant time, however many timers there are.
//!
//! Times are ticks, read as digits of six bits. A timer sits at the level of the highest digit in which it differs from
//! the present, in the slot of that digit, and drops a level or more when the present reaches the slot.

use core::ptr::NonNull;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::memory::ring::{Links, Member, Ring};

const DIGIT_BITS: u32 = 6;
const SLOTS: usize = 1 << DIGIT_BITS;
/// Ticks are below 2^52, so the wheel never wraps.
const LEVELS: usize = 9;

/// A timer's word has its tick in the low bits, then its slot, and these.
const TICK_BITS: u32 = 52;
const LINKED: u64 = 1 << 62;
/// It has been popped, and whoever popped it is not done with it.
const FIRING: u64 = 1 << 63;

/// A timer. The wheel that it is in guards its links.
pub struct Timer {
    links: Links<Timer>,
    word: AtomicU64,
}

impl Timer {
    pub const fn new() -> Self {
        Self { links: Links::new(), word: AtomicU64::new(0) }
    }

    /// Whether it is in a wheel.
    #[inline(always)]
    pub fn is_pending(&self) -> bool {
        self.word.load(Relaxed) & LINKED != 0
    }

    /// Whether no wheel will touch it again.
    #[inline(always)]
    pub fn is_idle(&self) -> bool {
        self.word.load(Acquire) == 0
    }

    /// Makes a popped timer idle.
    #[inline(always)]
    pub fn finish_firing(&self) {
        self.word.store(0, Release);
    }

    #[inline(always)]
    fn tick(&self) -> u64 {
        self.word.load(Relaxed) % (1 << TICK_BITS)
    }

    /// Moves a pending timer to a tick that is no earlier, and says whether it could. It stays in its slot, and moves on
    /// when the wheel gets there. Nothing may pop from its wheel meanwhile.
    #[inline(always)]
    pub fn postpone(&self, tick: u64) -> bool {
        let word = self.word.load(Relaxed);
        let later = tick.checked_sub(word % (1 << TICK_BITS)).filter(|_| word & LINKED != 0);
        later.inspect(|later| self.word.store(word + later, Relaxed)).is_some()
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
            timer.as_ref().word.store(LINKED | ((level * SLOTS + slot) as u64) << TICK_BITS | tick, Relaxed);
            self.slots[level][slot].push_back(timer);
        }
    }

    /// Removes a timer, unless it has been popped.
    ///
    /// # Safety
    /// It was last added to this wheel.
    #[inline]
    pub unsafe fn cancel(&mut self, timer: &Timer) {
        let word = timer.word.load(Relaxed);
        if word & LINKED != 0 {
            let place = ((word - LINKED) >> TICK_BITS) as usize;
            let (level, slot) = (place / SLOTS, place % SLOTS);
            timer.word.store(0, Relaxed);
            // SAFETY: that is where `add` put it.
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

    /// No timer before this tick is left.
    #[inline]
    pub fn present(&self) -> u64 {
        self.present
    }

    /// When [`Self::pop_due`] should next be called. No timer is earlier.
    pub fn next_tick(&self) -> Option<u64> {
        self.earliest().map(|(_, _, tick)| tick)
    }

    /// Removes the earliest timer, if it is due at `now`. The caller must [finish](Timer::finish_firing) with it.
    #[inline]
    pub fn pop_due(&mut self, now: u64) -> Option<NonNull<Timer>> {
        while let Some((level, slot, tick)) = self.earliest().filter(|&(_, _, tick)| tick <= now) {
            self.present = tick;
            while let Some(timer) = self.slots[level][slot].pop_front() {
                self.note_if_empty(level, slot);
                // SAFETY: it was in this wheel a moment ago.
                unsafe {
                    if level == 0 && timer.as_ref().tick() <= tick {
                        timer.as_ref().word.store(FIRING, Relaxed);
                        return Some(timer);
                    }
                    self.add(timer, timer.as_ref().tick());
                }
            }
        }
        self.present = self.present.max(now);
        None
    }
}
