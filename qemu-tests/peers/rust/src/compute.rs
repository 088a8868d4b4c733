//! The computation of `tree` and `lateness`.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::Duration;

use crate::{cpus, scramble};

pub const LEAVES: usize = 2048;
const ROUNDS: usize = 10_000;
pub const SUM_OF_LEAVES: usize = 4_345_828_798_497;
pub const NAP: Duration = Duration::from_millis(1);
pub const NAPS: usize = 200;

#[inline(never)]
pub fn leaf(index: usize) -> usize {
    (0..ROUNDS).fold(index, |value, round| scramble(value + round))
}

static DONE: AtomicBool = AtomicBool::new(false);

/// Threads of the operating system, since a task or coroutine that never yields would starve the sleeper for good.
pub struct Hogs(Vec<JoinHandle<()>>);

impl Hogs {
    pub fn start() -> Self {
        DONE.store(false, Relaxed);
        let hog = || {
            while !DONE.load(Relaxed) {
                black_box(leaf(black_box(0)));
            }
        };
        Self((0..2 * cpus()).map(|_| std::thread::spawn(hog)).collect())
    }

    /// Stops them, and returns the 99th percentile of how late the naps were, in microseconds.
    pub fn finish(self, mut naps: Vec<Duration>) -> f64 {
        DONE.store(true, Relaxed);
        self.0.into_iter().for_each(|hog| hog.join().unwrap());
        naps.sort();
        (naps[NAPS * 99 / 100 - 1] - NAP).as_secs_f64() * 1e6
    }
}
