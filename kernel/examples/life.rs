//! Follows one thread through its life, by its events: mounted, parked, frozen into a heap chunk, thawed, and finished.

#![no_std]
#![no_main]

use core::hint::black_box;

use hata::diag::events::{self, Kind, What};
use hata::time::{Duration, Instant};
use hata::{io, print, println, settings, thread};

const FREEZE_DELAY: Duration = Duration::from_millis(5);
/// Long enough to be frozen, also for a stack that waits longer because it was thawed before.
const NAP: Duration = Duration::from_millis(400);

/// Sleeps with `BYTES` more on the stack, and finds them at the same address afterwards.
#[inline(never)]
fn sleep_with<const BYTES: usize>() {
    let ballast = [BYTES as u8; BYTES];
    let address = black_box(&ballast);
    thread::sleep(NAP).unwrap();
    assert!(address.iter().all(|&byte| byte == BYTES as u8));
}

#[hata::main]
fn main() -> io::Result<()> {
    settings::set_freeze_delay(FREEZE_DELAY);
    let (mut subscription, start) = (events::subscribe(Kind::ALL)?, Instant::now());
    let worker = thread::spawn(|| {
        sleep_with::<100>();
        sleep_with::<1500>();
    });
    let id = worker.thread().id();
    worker.join().unwrap();

    for event in subscription.read().iter().filter(|event| event.thread == Some(id)) {
        print!("{:7.3} ms, core {}: ", (event.time - start).as_secs_f64() * 1e3, event.core);
        match event.what {
            What::Start { site } => println!("started, from {site}"),
            What::Mount => println!("mounted"),
            What::Park(reason) => println!("parked to {reason}"),
            What::Freeze { live_bytes } => println!("frozen into a chunk of {live_bytes} bytes"),
            What::Thaw { .. } => println!("thawed at the same address"),
            What::End => println!("finished"),
            other => println!("{other:?}"),
        }
    }
    Ok(())
}
