#![no_std]
#![no_main]

extern crate alloc;

use alloc::vec::Vec;

use hata::{println, thread};

/// Squares each number up to `last` on a virtual thread of its own, and adds the results.
fn sum_of_squares(last: u64) -> u64 {
    let tasks: Vec<_> = (1..=last).map(|n| thread::spawn(move || n * n)).collect();
    tasks.into_iter().map(|task| task.join().unwrap()).sum()
}

#[hata::main]
fn main() {
    println!("Hello from @NAME@!");
    println!("1,000 virtual threads computed {}", sum_of_squares(1000));
}

#[hata::test]
fn adds_the_squares() {
    assert_eq!(sum_of_squares(3), 1 + 4 + 9);
}
