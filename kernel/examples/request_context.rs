//! Tags each log line with its request, however deep the call and whichever subtask makes it.

#![no_std]
#![no_main]

use hata::println;
use hata::scope::{Outcome, ScopedValue, TaskScope};
use hata::thread::{self, Interrupted};
use hata::time::Duration;

static REQUEST: ScopedValue<u32> = ScopedValue::new();

fn log(message: &str) {
    println!("[request {}] {message}", REQUEST.get());
}

fn query(what: &str) -> Result<(), Interrupted> {
    thread::sleep(Duration::from_millis(10))?;
    log(what);
    Ok(())
}

fn handle() -> Outcome<(), Interrupted> {
    TaskScope::all().timeout(Duration::from_secs(30)).run(|scope| {
        scope.fork(|| query("found the user"));
        scope.fork(|| query("fetched the order"));
        Ok(())
    })?;
    log("done");
    Ok(())
}

#[hata::main]
fn main() {
    thread::scope(|scope| {
        for id in 1..=3 {
            scope.spawn(move || REQUEST.bind(id, handle).unwrap());
        }
    });
}
