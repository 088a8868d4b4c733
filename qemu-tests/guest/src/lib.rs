//! What the guest suites share.

#![no_std]

pub mod workload;

/// Picks the size of a scenario: `full` if the host has `HATA_FULL=1` and so passed `--full`, else `quick`.
pub fn scale<T>(quick: T, full: T) -> T {
    if hata::env::args().any(|arg| arg == "--full") { full } else { quick }
}
