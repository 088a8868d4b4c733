//! A pretended shortage of memory, so that a test can reach the code that handles a real one.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::arch::clock;

/// The heap refuses one request in so many, or none if this is zero.
pub static ONE_IN: AtomicU32 = AtomicU32::new(0);

/// Whether blocks that a core has at hand are withheld too. A release build does not spend the load.
#[inline(always)]
pub fn withholds_bins() -> bool {
    cfg!(debug_assertions) && ONE_IN.load(Relaxed) != 0
}

/// Whether to refuse the request at hand.
#[inline]
pub fn strikes() -> bool {
    let one_in = ONE_IN.load(Relaxed);
    one_in != 0 && clock::noise().is_multiple_of(one_in)
}
