//! Channels, locks, and the memory of a parked thread.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::{iter, mem};

use hata::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use hata::sync::{Arc, Latch, Mutex, mpsc};
use hata::time::{Duration, Instant};
use hata::{diag, thread};

use crate::{Method, Workload, fork_join, ns_per};

pub const WORKLOADS: &[Workload] = &[
    Workload::timed("pingpong", "ns/round trip", || 2.0 * ring(2, 20_000)),
    Workload::timed("ring", "ns/hop", || ring(10_000, 20)),
    Workload::timed("mutex", "ns/op", || mutex(1000, 1000)),
    Workload { name: "parked_bytes", method: Method::Once { unit: "bytes/thread", sample: || parked_bytes(100_000) } },
];

/// Returns ns per hop. The caller is one of the `n` members; lap 0 is untimed.
fn ring(n: usize, laps: usize) -> f64 {
    let (first, mut last) = mpsc::sync_channel(1);
    let mut members = Vec::new();
    for _ in 1..n {
        let (output, next) = mpsc::sync_channel(1);
        let input = mem::replace(&mut last, next);
        members.push(thread::spawn(move || {
            for _ in 0..=laps {
                output.send(input.recv().unwrap() + 1).unwrap();
            }
        }));
    }
    first.send(0).unwrap();
    last.recv().unwrap();
    let (mut token, start) = (0, Instant::now());
    for _ in 0..laps {
        first.send(token + 1).unwrap();
        token = last.recv().unwrap();
    }
    let result = ns_per(start, n * laps);
    members.into_iter().for_each(|member| member.join().unwrap());
    assert_eq!(token, n * laps);
    result
}

fn mutex(threads: usize, each: usize) -> f64 {
    let count: &Mutex<usize> = Box::leak(Box::new(Mutex::new(0)));
    let start = Instant::now();
    fork_join(threads, move |_| {
        (0..each).for_each(|_| *count.lock() += 1);
        0
    });
    assert_eq!(*count.lock(), threads * each);
    ns_per(start, threads * each)
}

/// The fall in free frames, so that page tables, resident stacks and the handles all count.
fn parked_bytes(n: usize) -> f64 {
    let shared = Arc::new((AtomicUsize::new(0), Latch::new(1)));
    let before = diag::memory().free_bytes;
    let arrive_and_wait = |shared: Arc<(AtomicUsize, Latch)>| {
        thread::spawn(move || {
            shared.0.fetch_add(1, Relaxed);
            shared.1.wait().unwrap();
        })
    };
    let threads: Vec<_> = iter::repeat_n(shared.clone(), n).map(arrive_and_wait).collect();
    let mut settled = false;
    while !settled {
        settled = shared.0.load(Relaxed) == n;
        thread::sleep(Duration::from_millis(100)).unwrap();
    }
    let after = diag::memory().free_bytes;
    shared.1.count_down();
    threads.into_iter().for_each(|thread| thread.join().unwrap());
    (before as f64 - after as f64) / n as f64
}
