//! Catching panics.
//!
//! A panic prints its thread, message and backtrace, runs destructors, and ends that one thread. Its payload is the
//! message, as a `String`.
//!
//! ```
//! use alloc::string::String;
//!
//! let payload = hata::panic::catch_unwind(|| panic!("oh no")).unwrap_err();
//! assert_eq!(payload.downcast_ref::<String>().unwrap(), "oh no");
//! ```

use alloc::boxed::Box;
use core::any::Any;
pub use core::panic::{AssertUnwindSafe, Location, RefUnwindSafe, UnwindSafe};

/// Calls `work`, and returns its panic's payload if it panics. A stack overflow cannot be caught.
#[inline]
pub fn catch_unwind<R>(work: impl FnOnce() -> R + UnwindSafe) -> Result<R, Box<dyn Any + Send>> {
    crate::rt::catch_unwind(work)
}

/// Goes on with a panic that was caught, and prints nothing.
pub fn resume_unwind(payload: Box<dyn Any + Send>) -> ! {
    crate::rt::resume_unwind(payload)
}
