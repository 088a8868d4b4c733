//! What the language expects of its surroundings: a start, an allocator, and panics.

#[cfg(guest)]
mod allocator;
#[cfg(target_os = "none")]
mod language;
#[cfg(guest)]
mod start;
#[cfg(hata)]
pub mod tls;

/// Without `std` there are no ELF thread-locals.
#[cfg(not(hata))]
pub mod tls {
    #[inline(always)]
    pub const fn bytes() -> usize {
        0
    }
    pub use bytes as whole_pages;
    #[inline(always)]
    pub unsafe fn mount(_top: usize) {}
    #[inline(always)]
    pub unsafe fn begin(_top: usize) {}
    #[inline(always)]
    pub const fn has_destructors() -> bool {
        false
    }
    #[inline(always)]
    pub fn end() {}
}

#[cfg(not(target_os = "none"))]
pub use std::panic::resume_unwind;

#[cfg(target_os = "none")]
pub use language::{catch_unwind, resume_unwind};

#[cfg(not(target_os = "none"))]
#[inline(always)]
pub fn catch_unwind<R>(work: impl FnOnce() -> R) -> std::thread::Result<R> {
    std::panic::catch_unwind(core::panic::AssertUnwindSafe(work))
}

/// What `std` expects of a stack overflow, and of `main`.
#[cfg(hata)]
pub use crate::posix::{abort_soon, main_stack_bytes};
/// For the heap, which knows nothing of threads.
pub use crate::sched::is_privileged;
