//! Parks a million `std` threads at once, or as many as its argument says, and then wakes and joins them all.
//!
//! `cargo hata run --release --std --example million`

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};
use std::{env, io, thread};

static STARTED: AtomicUsize = AtomicUsize::new(0);
static RELEASED: AtomicBool = AtomicBool::new(false);

fn main() -> io::Result<()> {
    let count = env::args().nth(1).map_or(Ok(1_000_000), |count| count.parse()).map_err(io::Error::other)?;
    let start = Instant::now();
    let wait = |number: usize| {
        STARTED.fetch_add(1, SeqCst);
        while !RELEASED.load(SeqCst) {
            thread::park();
        }
        number
    };
    let threads = (0..count).map(|number| thread::Builder::new().spawn(move || wait(number)));
    let threads = threads.collect::<io::Result<Vec<_>>>()?;
    while STARTED.load(SeqCst) < count {
        thread::sleep(Duration::from_millis(10));
    }
    println!("{count} threads are parked");
    eprintln!("after {:.1?}", start.elapsed());

    RELEASED.store(true, SeqCst);
    threads.iter().for_each(|handle| handle.thread().unpark());
    let sum: usize = threads.into_iter().map(|handle| handle.join().expect("it does not panic")).sum();
    println!("their numbers add up to {sum}");
    eprintln!("after {:.1?}", start.elapsed());
    Ok(())
}
