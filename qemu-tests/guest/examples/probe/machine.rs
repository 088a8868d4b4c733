//! Exercises the cores, the clock and the RAM.

use alloc::sync::Arc;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use hata::time::{Duration, Instant};
use hata::{println, thread};

fn cores() -> usize {
    thread::available_parallelism().unwrap().get()
}

fn on_core<T: Send + 'static>(core: usize, work: impl FnOnce() -> T + Send + 'static) -> thread::JoinHandle<T> {
    thread::Builder::new().core(core).spawn(work).unwrap()
}

/// On each core, a sleeper can wake and release the spinner beside it only through that core's timer interrupt.
pub fn use_every_core() {
    for core in 0..cores() {
        let released = Arc::new(AtomicBool::new(false));
        let seen = released.clone();
        let spinner = on_core(core, move || {
            while !seen.load(Relaxed) {
                assert_eq!(thread::pin().core(), core);
            }
        });
        let sleeper = on_core(core, move || {
            thread::sleep(Duration::from_millis(5)).unwrap();
            released.store(true, Relaxed);
        });
        spinner.join().and(sleeper.join()).unwrap();
    }
    println!("{} cores ran threads and preempted them", cores());
}

/// Prints the time for ever, as each core in turn reads it.
pub fn report_the_time() {
    let start = Instant::now();
    let mut last = start;
    for core in (0..cores()).cycle() {
        let now = on_core(core, Instant::now).join().unwrap();
        assert!(now >= last, "the clock ran backwards on core {core}");
        last = now;
        println!("time {}", (now - start).as_secs_f64());
        thread::sleep(Duration::from_millis(20)).unwrap();
    }
}
