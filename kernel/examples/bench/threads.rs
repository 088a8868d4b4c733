//! Spawning, joining, yielding and sleeping.

use hata::thread;
use hata::time::{Duration, Instant};

use crate::{Workload, cores, fork_join, ms, ns_per, sum_below};

pub const WORKLOADS: &[Workload] = &[
    Workload::timed("spawn_join", "ns/op", || spawn_join(20_000)),
    Workload::timed("spawn_many", "ns/thread", || spawn_many(100_000)),
    Workload::timed("yield", "ns/yield", || yields(2 * cores(), 50_000)),
    Workload::timed("yield_many", "ns/yield", || yields(10_000, 20)),
    Workload::timed("skynet", "ms", || skynet(1_000_000)),
    Workload::timed("sleep_many", "ms", || sleep(1_000_000)),
    Workload::timed("sleep_100k", "ms", || sleep(100_000)),
];

fn spawn_join(n: usize) -> f64 {
    let start = Instant::now();
    let sum: usize = (0..n).map(|i| thread::spawn(move || i).join().unwrap()).sum();
    assert_eq!(sum, sum_below(n));
    ns_per(start, n)
}

fn spawn_many(n: usize) -> f64 {
    let start = Instant::now();
    assert_eq!(fork_join(n, |i| i), sum_below(n));
    ns_per(start, n)
}

fn yields(threads: usize, each: usize) -> f64 {
    let start = Instant::now();
    let body = move |_| {
        (0..each).for_each(|_| thread::yield_now());
        each
    };
    assert_eq!(fork_join(threads, body), threads * each);
    ns_per(start, threads * each)
}

fn skynet(leaves: usize) -> f64 {
    let start = Instant::now();
    assert_eq!(subtree(0, leaves), sum_below(leaves));
    ms(start)
}

fn subtree(first: usize, size: usize) -> usize {
    match size {
        1 => first,
        _ => fork_join(10, move |i| subtree(first + i * (size / 10), size / 10)),
    }
}

fn sleep(n: usize) -> f64 {
    let start = Instant::now();
    let body = |_| {
        thread::sleep(Duration::from_secs(1)).unwrap();
        1
    };
    assert_eq!(fork_join(n, body), n);
    ms(start)
}
