//! Makes a named thread, looks at it, and only then starts it.

#![no_std]
#![no_main]

use hata::println;
use hata::thread::{self, Builder, SpawnError};

#[hata::main]
fn main() -> Result<(), SpawnError> {
    let duke = Builder::new().name("duke".into()).unstarted(|| {
        let me = thread::current();
        println!("{} is {:?}", me.name().unwrap(), me.state());
    })?;
    let thread = duke.thread().clone();
    println!("duke is {:?}", thread.state());
    duke.start().join().unwrap();
    println!("duke is {:?}", thread.state());
    Ok(())
}
