//! Programs to be traced, profiled and watched.

use alloc::string::String;
use core::hint::black_box;

use hata::net::TcpListener;
use hata::time::{Duration, Instant};
use hata::{diag, println, settings, thread};

fn named(name: &str) -> thread::Builder {
    thread::Builder::new().name(String::from(name))
}

/// Computes until this core has been at it for `millis`, not counting any long time for which the host stopped it.
#[inline(always)]
fn compute(millis: u64) {
    let (mut left, mut last) = (Duration::from_millis(millis), Instant::now());
    while !left.is_zero() {
        (0..1000).for_each(|step| _ = black_box(step));
        let step = core::mem::replace(&mut last, Instant::now()).elapsed();
        left = left.saturating_sub(step.min(Duration::from_micros(500)));
    }
}

#[inline(never)]
fn long_job() {
    compute(300);
}

#[inline(never)]
fn short_job() {
    compute(100);
}

/// Has a thread called `name` compute, and meanwhile causes every other kind of event.
pub fn work(name: &str) {
    settings::set_freeze_delay(Duration::from_millis(1));
    let worker = named(name).spawn(|| (long_job(), short_job())).unwrap();
    let sleeper = thread::spawn(thread::park);
    while !sleeper.thread().stack_use().is_some_and(|stack| stack.is_frozen) {
        thread::sleep(Duration::from_millis(1)).unwrap();
    }
    sleeper.thread().unpark();
    worker.join().unwrap();
    while diag::carriers().iter().all(|carrier| carrier.steals == 0) {
        thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(|| compute(1)))));
    }
    thread::Builder::new().core(usize::MAX).spawn(|| ()).unwrap_err();
    hold_a_pin();
    // The card interrupts when its address arrives.
    hata::net::config().unwrap();
}

/// Stays pinned until that has been counted.
#[inline(never)]
fn hold_a_pin() {
    let pins = || diag::carriers().iter().map(|carrier| carrier.long_pins).sum::<usize>();
    let (before, _pinned) = (pins(), thread::pin());
    while pins() == before {
        compute(1);
    }
}

/// Three long pins, from two sites.
#[inline(never)]
pub fn pin_too_long() {
    (0..2).for_each(|_| hold_a_pin());
    let _outer = thread::pin();
    hold_a_pin();
    println!("{} long pins", diag::carriers().iter().map(|carrier| carrier.long_pins).sum::<usize>());
}

/// Switches many times on one core, and crashes.
pub fn switch_and_crash() {
    settings::set_carriers(1).unwrap();
    let yielder = || (0..5000).for_each(|_| thread::yield_now());
    thread::scope(|scope| (0..2).for_each(|_| drop(scope.spawn(yielder))));
    named("last words").spawn(|| crate::triple_fault()).unwrap().join().unwrap()
}

/// Serves the diagnostics on port 80, beside a parked thread called `name`.
pub fn serve(name: &str) {
    let _parked = named(name).spawn(thread::park).unwrap();
    let listener = TcpListener::bind("0.0.0.0:80").unwrap();
    println!("listening");
    diag::serve(&listener).unwrap();
}
