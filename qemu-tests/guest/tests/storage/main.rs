//! Disks and files. Disk 0 is an empty FAT volume, and disk 1 is raw, with each 64-bit word holding its own offset.

#![no_std]
#![no_main]

extern crate alloc;

mod block;
mod exhaustion;
mod files;
mod pci;

use hata::io::{self, ErrorKind};

#[track_caller]
fn kind<T>(outcome: io::Result<T>) -> ErrorKind {
    outcome.err().expect("the call should fail").kind()
}
