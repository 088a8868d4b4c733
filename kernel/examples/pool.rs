//! Pools what is costly, not the threads: a thousand threads share three connections.
//!
//! A semaphore makes the threads queue, and a scoped value lends the connection to all that a thread calls.

#![no_std]
#![no_main]

extern crate alloc;

use alloc::vec::Vec;

use hata::println;
use hata::scope::ScopedValue;
use hata::sync::atomic::{AtomicU32, Ordering::Relaxed};
use hata::sync::{Mutex, Semaphore};
use hata::thread::{self, Interrupted};

const CONNECTIONS: usize = 3;

#[derive(Default)]
struct Connection {
    queries: AtomicU32,
}

static CONNECTION: ScopedValue<Connection> = ScopedValue::new();
static PERMITS: Semaphore = Semaphore::new(CONNECTIONS);
static IDLE: Mutex<Vec<Connection>> = Mutex::new(Vec::new());

/// A connection is opened only when none is idle, so there are never more than there are permits.
fn with_connection<R>(work: impl FnOnce() -> R) -> Result<R, Interrupted> {
    let _permit = PERMITS.acquire()?;
    let connection = IDLE.lock().pop().unwrap_or_default();
    let result = CONNECTION.bind_ref(&connection, work);
    IDLE.lock().push(connection);
    Ok(result)
}

fn query() {
    CONNECTION.with(|connection| connection.queries.fetch_add(1, Relaxed));
    thread::yield_now();
}

#[hata::main]
fn main() {
    thread::scope(|scope| {
        for _ in 0..1000 {
            scope.spawn(|| with_connection(query));
        }
    });
    let idle = IDLE.lock();
    let queries: u32 = idle.iter().map(|connection| connection.queries.load(Relaxed)).sum();
    println!("{queries} queries over {} connections", idle.len());
}
