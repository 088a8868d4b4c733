//! Follows one thread through its life: mounted, parked, frozen into a heap chunk, thawed, and finished.

#![no_std]
#![no_main]

use core::hint::black_box;

use hata::println;
use hata::thread::{self, StackUse, Thread};
use hata::time::Duration;

/// Parks with `BYTES` more on the stack.
#[inline(never)]
fn park_with<const BYTES: usize>() {
    let ballast = [BYTES as u8; BYTES];
    black_box(&ballast);
    thread::park();
    assert!(black_box(&ballast).iter().all(|&byte| byte == BYTES as u8));
    println!("thawed at the same address, and mounted on core {}", thread::pin().core());
}

fn watch(thread: &Thread, until: impl Fn(&StackUse) -> bool) -> StackUse {
    loop {
        match thread.stack_use().filter(&until) {
            Some(stack) => return stack,
            None => thread::sleep(Duration::from_millis(1)).unwrap(),
        }
    }
}

#[hata::main]
fn main() {
    let worker = thread::spawn(|| {
        println!("mounted on core {}", thread::pin().core());
        park_with::<100>();
        park_with::<1500>();
    });
    for _ in 0..2 {
        let stack = watch(worker.thread(), |_| true);
        println!("parked with {} live bytes, in {} bytes of pages", stack.live_bytes, stack.page_bytes);
        let stack = watch(worker.thread(), |stack| stack.is_frozen);
        println!("frozen into a chunk of {} bytes, with {} bytes of pages", stack.live_bytes, stack.page_bytes);
        worker.thread().unpark();
    }
    worker.join().unwrap();
    println!("finished");
}
