//! What the common shapes need, where Hata's API and `std`'s differ or live at different paths.

use core::time::Duration;

pub use hata::{env, fs, io, net, panic, println, sync, thread, thread_local, time};
use sync::{Condvar, MutexGuard};

/// The guard in what `lock`, `read` or `write` returned.
pub fn held<G>(guard: G) -> G {
    guard
}

pub fn sleep(duration: Duration) {
    thread::sleep(duration).expect("nothing interrupts a common shape");
}

pub fn wait<'a, T>(condvar: &Condvar, mut guard: MutexGuard<'a, T>) -> MutexGuard<'a, T> {
    condvar.wait(&mut guard).expect("nothing interrupts a common shape");
    guard
}

pub fn wait_timeout<'a, T>(condvar: &Condvar, mut guard: MutexGuard<'a, T>, timeout: Duration) -> MutexGuard<'a, T> {
    assert_ne!(condvar.wait_timeout(&mut guard, timeout), Err(sync::WaitError::Interrupted));
    guard
}

/// The payload in the error of a `join`.
pub fn payload(error: thread::JoinError) -> crate::round::Payload {
    match error {
        thread::JoinError::Panicked(payload) => payload,
        thread::JoinError::Stopped(cause) => panic!("a thread {cause}"),
    }
}
