//! Every program in the README, the manual and the kernel's rustdoc, as gathered by `build.rs`.

#![no_std]
#![no_main]

extern crate alloc;

include!(concat!(env!("OUT_DIR"), "/programs.rs"));
