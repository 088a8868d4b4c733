//! Device drivers that know nothing of threads.
//!
//! A driver here moves rings and registers. What it needs from a machine comes through [`Dma`] and [`pci::Bus`], which
//! the kernel implements with frames and ports, and the tests with ordinary memory.

#![no_std]

extern crate alloc;

mod calendar;
mod dma;
pub mod fat;
mod mmio;
pub mod net;
pub mod pci;
pub mod recorder;
pub mod rtc;
pub mod virtio;

pub use dma::Dma;
pub use mmio::{Mmio, Register};
