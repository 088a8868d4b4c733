//! Mixes every API at random under changing settings, and checks that nothing is lost.
//!
//! `stress [SEED [SECONDS [NAME...]]]`. The names of shapes and of weathers narrow the run to those.
//!
//! `driver`, `round` and `common` reach threads, locks and I/O only through `api`, by names that `std` has too.

#![no_std]
#![no_main]
extern crate alloc;

mod api;
mod common;
mod driver;
mod native;
mod round;
mod weather;

#[hata::main]
fn main() {
    driver::run(&[common::SHAPES, native::SHAPES].concat());
}
