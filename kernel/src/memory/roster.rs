//! Which frames are slabs of threads, one bit each.
//!
//! A slab's place in its shelf's lists changes, but its address does not. So a walk in order of address can let go of
//! the shelf between two slabs, and still sees every thread that lives throughout exactly once.

use core::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize, Ordering::Relaxed};

use crate::arch::{DIRECT_MAP, PAGE};

const BITS: usize = u64::BITS as usize;

/// Changed under the shelf's lock.
pub static WORDS: AtomicPtr<AtomicU64> = AtomicPtr::new(core::ptr::dangling_mut());
pub static LENGTH: AtomicUsize = AtomicUsize::new(0);

/// Gives it zeros for every frame. Only the first core runs yet.
pub(super) fn init(words: &'static [AtomicU64]) {
    WORDS.store(words.as_ptr().cast_mut(), Relaxed);
    LENGTH.store(words.len(), Relaxed);
}

fn words() -> &'static [AtomicU64] {
    // SAFETY: only `init` changes the two.
    unsafe { core::slice::from_raw_parts(WORDS.load(Relaxed), LENGTH.load(Relaxed)) }
}

/// Lists a frame that is not listed, or the other way round.
pub(super) fn toggle(frame: usize) {
    let number = (frame - DIRECT_MAP) / PAGE;
    let word = &words()[number / BITS];
    word.store(word.load(Relaxed) ^ 1 << (number % BITS), Relaxed);
}

/// The first listed frame at or above `address`.
pub(super) fn next(address: usize) -> Option<usize> {
    let first = address.saturating_sub(DIRECT_MAP).div_ceil(PAGE);
    words().iter().enumerate().skip(first / BITS).find_map(|(index, word)| {
        let skipped = first.saturating_sub(index * BITS);
        let bits = word.load(Relaxed) >> skipped << skipped;
        (bits != 0).then(|| DIRECT_MAP + (index * BITS + bits.trailing_zeros() as usize) * PAGE)
    })
}
