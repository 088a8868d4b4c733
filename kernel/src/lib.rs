//! Virtual threads as a bootable kernel for x86_64.

#![no_std]

extern crate alloc;

pub mod io;
