//! Which frames are free, one bit each.
//!
//! Single frames come from the bottom and runs from the top, so that long-lived singles do not cut up the space that
//! runs need, and so that warm frames are used again. Unlike a buddy allocator, it can hand out one run of nearly all
//! of RAM, at its exact size.

use core::ops::Range;

const BITS: usize = u64::BITS as usize;
/// Runs up to this long have a search hint of their own. Longer ones share one for each power of two.
const EXACT: usize = 16;
const HINTS: usize = EXACT + 32;

fn hint_of(length: usize) -> usize {
    if length <= EXACT { length } else { (EXACT + (length / EXACT).ilog2() as usize).min(HINTS - 1) }
}

fn shortest_of(hint: usize) -> usize {
    if hint <= EXACT { hint } else { EXACT << (hint - EXACT) }
}

/// The set of free frames.
pub struct Bitmap<'a> {
    words: &'a mut [u64],
    free: usize,
    /// No word below this one has a free frame.
    lowest: usize,
    /// For each hint, no free run of its length ends above this frame, but for those that `released_below` made.
    ceilings: [usize; HINTS],
    /// The end of the highest range released since the ceilings were last raised.
    released_below: usize,
}

impl<'a> Bitmap<'a> {
    /// Tracks 64 frames for each of `words`, which must be zero: every frame starts as taken.
    pub const fn new(words: &'a mut [u64]) -> Self {
        Self { words, free: 0, lowest: 0, ceilings: [0; HINTS], released_below: 0 }
    }

    /// The number of free frames.
    pub fn free(&self) -> usize {
        self.free
    }

    /// Takes the lowest free frame.
    #[inline]
    pub fn take_lowest(&mut self) -> Option<usize> {
        self.lowest += self.words[self.lowest..].iter().position(|&word| word != 0)?;
        let word = &mut self.words[self.lowest];
        let frame = self.lowest * BITS + word.trailing_zeros() as usize;
        *word &= *word - 1;
        self.free -= 1;
        Some(frame)
    }

    /// Takes the highest run of `length` frames whose first is a multiple of `align`.
    pub fn take_run(&mut self, length: usize, align: usize) -> Option<usize> {
        self.raise_ceilings();
        let hint = hint_of(length);
        let (mut end, mut ceiling) = (self.ceilings[hint], None);
        let found = loop {
            end = self.end_of_last(true, 0..end);
            let Some(start) = end.checked_sub(length).map(|start| start - start % align) else { break None };
            let blocked = self.end_of_last(false, start..end);
            if end - blocked >= shortest_of(hint) {
                ceiling.get_or_insert(end);
            }
            if blocked == start {
                break Some(start);
            }
            end = blocked;
        };
        self.ceilings[hint] = ceiling.unwrap_or(end);
        let start = found?;
        self.flip(start..start + length);
        self.free -= length;
        Some(start)
    }

    /// Frees frames that are taken.
    #[inline]
    pub fn release(&mut self, frames: Range<usize>) {
        self.free += frames.len();
        self.lowest = self.lowest.min(frames.start / BITS);
        self.released_below = self.released_below.max(frames.end);
        self.flip(frames);
    }

    fn raise_ceilings(&mut self) {
        let (released, top) = (core::mem::take(&mut self.released_below), self.words.len() * BITS);
        if released != 0 {
            // A release may have joined a run above it, but only one that was too short for the hint.
            for (hint, ceiling) in self.ceilings.iter_mut().enumerate() {
                *ceiling = (released + shortest_of(hint)).clamp(*ceiling, top);
            }
        }
    }

    /// One past the last frame of `range` that is free, or taken; the start of the range if there is none.
    fn end_of_last(&self, free: bool, range: Range<usize>) -> usize {
        let mut end = range.end;
        while end > range.start {
            let (index, bit) = ((end - 1) / BITS, (end - 1) % BITS);
            let matches = if free { self.words[index] } else { !self.words[index] } << (BITS - 1 - bit);
            if matches != 0 {
                return (end - matches.leading_zeros() as usize).max(range.start);
            }
            end = index * BITS;
        }
        range.start
    }

    #[inline]
    fn flip(&mut self, mut frames: Range<usize>) {
        while !frames.is_empty() {
            let (bit, count) = (frames.start % BITS, frames.len().min(BITS - frames.start % BITS));
            self.words[frames.start / BITS] ^= u64::MAX >> (BITS - count) << bit;
            frames.start += count;
        }
    }
}
