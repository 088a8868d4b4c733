//! What the language expects of its surroundings: a start, an allocator, and panics.

#[cfg(target_os = "none")]
mod language;
#[cfg(target_os = "none")]
mod start;

#[cfg(not(target_os = "none"))]
pub use std::panic::resume_unwind;

#[cfg(target_os = "none")]
pub use language::{catch_unwind, resume_unwind};

#[cfg(not(target_os = "none"))]
pub fn catch_unwind<R>(work: impl FnOnce() -> R) -> std::thread::Result<R> {
    std::panic::catch_unwind(core::panic::AssertUnwindSafe(work))
}

/// For the heap, which knows nothing of threads.
pub use crate::sched::is_privileged;
