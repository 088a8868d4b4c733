//! Measuring time.
//!
//! ```
//! use hata::thread;
//! use hata::time::{Duration, Instant};
//!
//! let start = Instant::now();
//! thread::sleep(Duration::from_millis(5)).unwrap();
//! assert!(start.elapsed() >= Duration::from_millis(5));
//! ```

mod system;

pub use core::time::Duration;

pub use system::{SystemTime, SystemTimeError, UNIX_EPOCH};

pub use crate::arch::Instant;
