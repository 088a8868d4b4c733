//! The program that deadlocks JDK 21.
//!
//! There, a thread that waits inside `synchronized` keeps its carrier. Once every carrier is kept by a thread that waits
//! for the fair lock, the thread whose turn it is has nowhere to run. Here no lock that parks ever pins.

#![no_std]
#![no_main]

use hata::println;
use hata::sync::{Mutex, ReentrantLock};
use hata::thread::{self, ScopedJoinHandle, ThreadState};

fn until_parked(waiter: ScopedJoinHandle<'_, ()>) {
    while !matches!(waiter.thread().state(), ThreadState::Parked(_)) {
        thread::yield_now();
    }
}

#[hata::main]
fn main() {
    let carriers = thread::available_parallelism().unwrap().get();
    let turns = Mutex::fair(0);
    thread::scope(|scope| {
        let _held = turns.lock();
        until_parked(scope.spawn(|| *turns.lock() += 1));
        for _ in 0..=carriers {
            until_parked(scope.spawn(|| {
                let monitor = ReentrantLock::new(());
                let _synchronized = monitor.lock();
                *turns.lock() += 1;
            }));
        }
    });
    println!("{} threads had their turn on {carriers} carriers", turns.into_inner());
}
