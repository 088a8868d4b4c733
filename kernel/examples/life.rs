//! Follows one thread through its life, by its events: mounted, parked, frozen into a heap chunk, thawed, and finished.

#![no_std]
#![no_main]

use core::hint::black_box;

use hata::diag::events::{self, Kind, What};
use hata::time::{Duration, Instant};
use hata::{io, print, println, thread};

/// Events wait in their rings and bear their own times, so reading them seldom loses nothing.
const READING_PERIOD: Duration = Duration::from_millis(50);

/// Parks with `BYTES` more on the stack, and finds them at the same address afterwards.
#[inline(never)]
fn park_with<const BYTES: usize>() {
    let ballast = [BYTES as u8; BYTES];
    let address = black_box(&ballast);
    thread::park();
    assert!(address.iter().all(|&byte| byte == BYTES as u8));
}

#[hata::main]
fn main() -> io::Result<()> {
    let (mut subscription, start) = (events::subscribe(Kind::ALL)?, Instant::now());
    let worker = thread::spawn(|| {
        park_with::<100>();
        park_with::<1500>();
    });
    loop {
        thread::sleep(READING_PERIOD)?;
        for event in subscription.read().iter().filter(|event| event.thread == Some(worker.thread().id())) {
            print!("{:8.3} ms, core {}: ", (event.time - start).as_secs_f64() * 1e3, event.core);
            match event.what {
                What::Start { site } => println!("started, from {site}"),
                What::Mount => println!("mounted"),
                What::Park(_) => println!("parked"),
                What::Freeze { live_bytes } => {
                    println!("frozen into a chunk of {live_bytes} bytes");
                    worker.thread().unpark();
                }
                What::Thaw { .. } => println!("thawed at the same address"),
                What::End => {
                    println!("finished");
                    worker.join().unwrap();
                    return Ok(());
                }
                other => println!("{other:?}"),
            }
        }
    }
}
