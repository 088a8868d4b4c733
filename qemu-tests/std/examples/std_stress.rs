//! The stress program's common shapes, on `std`. Its driver still changes the kernel's settings and counts its memory.

extern crate alloc;

#[cfg(hata)]
#[path = "../../guest/examples/stress/common/mod.rs"]
mod common;
#[cfg(hata)]
#[path = "../../guest/examples/stress/driver.rs"]
mod driver;
#[cfg(hata)]
#[path = "../../guest/examples/stress/round.rs"]
mod round;
#[cfg(hata)]
#[path = "../../guest/examples/stress/weather.rs"]
mod weather;

#[cfg(hata)]
mod api {
    use std::sync::{Condvar, LockResult, MutexGuard, PoisonError};
    pub use std::thread::sleep;
    use std::time::Duration;
    pub use std::{env, fs, io, net, panic, println, sync, thread, thread_local, time};

    /// Shapes panic on purpose while they hold locks.
    pub fn held<G>(result: LockResult<G>) -> G {
        result.unwrap_or_else(PoisonError::into_inner)
    }

    pub fn wait<'a, T>(condvar: &Condvar, guard: MutexGuard<'a, T>) -> MutexGuard<'a, T> {
        held(condvar.wait(guard))
    }

    pub fn wait_timeout<'a, T>(condvar: &Condvar, guard: MutexGuard<'a, T>, timeout: Duration) -> MutexGuard<'a, T> {
        held(condvar.wait_timeout(guard, timeout)).0
    }

    pub use std::convert::identity as payload;
}

fn main() {
    cfg_select! {
        hata => driver::run(common::SHAPES),
        _ => panic!("this program runs on Hata: use `cargo hata run --std`"),
    }
}
