//! Two transfers lock the same two accounts in opposite orders. The kernel names the cycle, and exits with status 35.

#![no_std]
#![no_main]

use hata::sync::{Barrier, Mutex};
use hata::{println, thread};

static CHECKING: Mutex<u32> = Mutex::new(100);
static SAVINGS: Mutex<u32> = Mutex::new(100);
/// Makes the unlucky timing certain.
static BOTH_HOLD_ONE: Barrier = Barrier::new(2);

fn transfer(from: &Mutex<u32>, to: &Mutex<u32>, amount: u32) {
    let mut from = from.lock();
    BOTH_HOLD_ONE.wait();
    let mut to = to.lock();
    *from -= amount;
    *to += amount;
}

#[hata::main]
fn main() {
    let named = |name: &str| thread::Builder::new().name(name.into());
    let save = named("save").spawn(|| transfer(&CHECKING, &SAVINGS, 10)).unwrap();
    let spend = named("spend").spawn(|| transfer(&SAVINGS, &CHECKING, 20)).unwrap();
    save.join().unwrap();
    spend.join().unwrap();
    println!("both transfers went through");
}
