//! What the tests of waiting share.

use alloc::string::{String, ToString};
use core::hint::black_box;

use hata::thread::{self, Builder, JoinError, JoinHandle, Scope, ScopedJoinHandle, StopCause, Thread, ThreadState};
use hata::time::Duration;

/// For a wait that is meant to time out.
pub const SHORT: Duration = Duration::from_millis(1);
/// For a wait that something else must end. If nothing does, the test times out.
pub const HOUR: Duration = Duration::from_secs(3600);

pub type Failure = &'static str;

pub fn until_cancelled() -> Result<u32, Failure> {
    thread::sleep(HOUR).map(|()| 0).map_err(|_| "cancelled")
}

pub fn until(mut condition: impl FnMut() -> bool) {
    while !condition() {
        thread::yield_now();
    }
}

pub fn until_parked(thread: &Thread) {
    until(|| match thread.state() {
        ThreadState::Finished | ThreadState::Stopped => panic!("{thread} ended without waiting"),
        state => matches!(state, ThreadState::Parked(_)),
    });
}

/// Spawns `f` and returns once it has parked.
pub fn parked<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    f: impl FnOnce() -> T + Send + 'scope,
) -> ScopedJoinHandle<'scope, T> {
    let handle = scope.spawn(f);
    until_parked(handle.thread());
    handle
}

/// Runs `f` on a thread, interrupts it once it has parked, and returns its result.
pub fn interrupting<T: Send>(f: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| {
        let waiter = parked(scope, f);
        waiter.thread().interrupt();
        waiter.join().unwrap()
    })
}

/// Runs `f` on another thread.
pub fn elsewhere<T: Send>(f: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| scope.spawn(f).join().unwrap())
}

/// The message with which `f` panics, on another thread.
pub fn panic_of<T: Send>(f: impl FnOnce() -> T + Send) -> String {
    let error = thread::scope(|scope| scope.spawn(f).join().err()).expect("it did not panic");
    error.panic_message().expect("the panic has no message").to_string()
}

/// Runs `body(0..count)` on as many threads.
pub fn on_threads(count: usize, body: impl Fn(usize) + Sync) {
    let body = &body;
    thread::scope(|scope| (0..count).for_each(|index| drop(scope.spawn(move || body(index)))));
}

pub fn named<T: Send + 'static>(name: &str, f: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    Builder::new().name(name.to_string()).spawn(f).unwrap()
}

/// A time-out of a few microseconds that differs from round to round, to land on every side of a race.
pub fn instant(round: usize) -> Duration {
    Duration::from_nanos((round as u64 * 7919) % 20_000)
}

/// Why `thread` is stopped, once it has ended.
pub fn stop_cause<T>(thread: JoinHandle<T>) -> Option<StopCause> {
    match thread.join() {
        Err(JoinError::Stopped(cause)) => Some(cause),
        _ => None,
    }
}

pub fn overflow() -> usize {
    let frame = black_box([0u8; 1024]);
    if black_box(true) { overflow() + black_box(&frame).len() } else { 0 }
}
