//! Runs two slow calculations side by side, and adds their results.

#![no_std]
#![no_main]

use hata::scope::{Executor, TaskError};
use hata::time::Duration;
use hata::{println, thread};

fn slowly(answer: u32) -> u32 {
    thread::sleep(Duration::from_millis(50)).expect("nobody cancels this task");
    answer
}

#[hata::main]
fn main() -> Result<(), TaskError> {
    let executor = Executor::new();
    let (first, second) = (executor.submit(|| slowly(20)), executor.submit(|| slowly(22)));
    println!("sum: {}", first.join()? + second.join()?);
    Ok(())
}
