//! Page protection, the console, settings, and a million threads.

use alloc::vec::Vec;
use core::hint::black_box;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use hata::sync::Latch;
use hata::time::Duration;
use hata::{diag, println, settings, thread};

/// `ret`.
const RETURN: u8 = 0xc3;

pub fn trespass(how: &str) {
    static mut DATA: u8 = RETURN;
    static CONSTANT: u8 = RETURN;
    // SAFETY: none of these is allowed, and the machine stops at each.
    unsafe {
        let run = |code: *const u8| core::mem::transmute::<*const u8, extern "C" fn()>(black_box(code))();
        match how {
            "null" => _ = black_box(core::ptr::without_provenance::<u8>(8)).read_volatile(),
            "write-code" => black_box(trespass as *mut u8).write_volatile(0),
            "write-constant" => black_box((&raw const CONSTANT).cast_mut()).write_volatile(0),
            "run-data" => run(&raw const DATA),
            "run-constant" => run(&raw const CONSTANT),
            "run-heap" => run(alloc::vec![RETURN].as_ptr()),
            _ => run(black_box([RETURN]).as_ptr()),
        }
    }
}

pub fn chatter() {
    let line =
        |letter: char, length| (0..40).for_each(|_| println!("{letter}{}", alloc::format!("{letter}").repeat(length)));
    thread::scope(|scope| ('a'..='h').zip((10..).step_by(90)).for_each(|(a, b)| drop(scope.spawn(move || line(a, b)))));
}

pub fn show_settings() {
    let (carriers, slice, limit) = (settings::carriers(), settings::time_slice(), settings::stack_limit());
    let (budget, delay) = (settings::resident_budget(), settings::freeze_delay());
    println!("{carriers} {slice:?} {limit} {budget:?} {delay:?} {}", hata::env::args().len());
}

#[inline(never)]
fn bottomless(depth: usize) -> usize {
    if black_box(true) { black_box(bottomless(depth + 1)) + 1 } else { depth }
}

pub fn overflow() {
    let result = thread::Builder::new().name("diver".into()).spawn(|| bottomless(0)).unwrap().join();
    println!("the joiner was told: {}", result.unwrap_err());
}

pub fn park_a_million() {
    const COUNT: usize = 1_000_000;
    static ARRIVED: AtomicUsize = AtomicUsize::new(0);
    static RELEASE: Latch = Latch::new(1);
    let before = diag::memory().free_bytes;
    let wait = || (ARRIVED.fetch_add(1, Relaxed), RELEASE.wait()).1.is_ok();
    let threads: Vec<_> = (0..COUNT).map(|_| thread::spawn(wait)).collect();
    while ARRIVED.load(Relaxed) < COUNT {
        thread::sleep(Duration::from_millis(10)).unwrap();
    }
    let each = (before - diag::memory().free_bytes) / COUNT;
    RELEASE.count_down();
    println!("{} {each}", threads.into_iter().map(|thread| usize::from(thread.join().unwrap())).sum::<usize>());
}
