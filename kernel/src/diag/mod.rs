//! Counts of what the kernel has done.
//!
//! ```
//! let memory = hata::diag::memory();
//! hata::println!("{} of {} bytes are free", memory.free_bytes, memory.total_bytes);
//! for (core, carrier) in hata::diag::carriers().iter().enumerate() {
//!     hata::println!("carrier {core} has started {} threads", carrier.started);
//! }
//! ```

pub mod events;
mod metrics;
mod prometheus;
#[allow(unsafe_code)]
pub(crate) mod recorder;

use alloc::vec::Vec;

pub use metrics::{Metrics, metrics};

use crate::arch::PAGE;
pub use crate::memory::stack::Statistics as StackStats;
use crate::memory::{frames, stack};
use crate::sched;
pub use crate::sched::{Census, Statistics as CarrierStats};

/// The state of RAM.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct MemoryStats {
    /// All that the firmware and the kernel's image left.
    pub total_bytes: usize,
    /// The frames that nothing uses: not the heap, stacks or page tables, nor any core's cache.
    pub free_bytes: usize,
}

/// How much RAM there is, and how much is free.
pub fn memory() -> MemoryStats {
    MemoryStats { total_bytes: frames::total_count() * PAGE, free_bytes: frames::free_count() * PAGE }
}

/// What each core's carrier has done since boot.
pub fn carriers() -> Vec<CarrierStats> {
    sched::statistics().collect()
}

/// What thread stacks cost, and how often they have been frozen.
pub fn stacks() -> StackStats {
    stack::statistics()
}
