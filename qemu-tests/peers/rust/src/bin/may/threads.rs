//! Spawning, joining, yielding, sleeping and cancelling.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use may::sync::SyncFlag;
use may::{coroutine, go};
use peer::{ms, ns_per, sum_below};

use crate::fork_join;

pub fn spawn_join(n: usize) -> f64 {
    let start = Instant::now();
    let sum: usize = (0..n).map(|i| go!(move || i).join().unwrap()).sum();
    assert_eq!(sum, sum_below(n));
    ns_per(start, n)
}

pub fn spawn_many(n: usize) -> f64 {
    let start = Instant::now();
    assert_eq!(fork_join(n, |i| i), sum_below(n));
    ns_per(start, n)
}

pub fn yields(threads: usize, each: usize) -> f64 {
    let start = Instant::now();
    let body = move |_| {
        (0..each).for_each(|_| coroutine::yield_now());
        each
    };
    assert_eq!(fork_join(threads, body), threads * each);
    ns_per(start, threads * each)
}

pub fn skynet(leaves: usize) -> f64 {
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

pub fn sleep(n: usize) -> f64 {
    let start = Instant::now();
    let body = |_| {
        coroutine::sleep(Duration::from_secs(1));
        1
    };
    assert_eq!(fork_join(n, body), n);
    ms(start)
}

pub fn fan_out(scopes: usize, children: usize) -> f64 {
    let start = Instant::now();
    (0..scopes).for_each(|_| assert_eq!(fork_join(children, |i| i), sum_below(children)));
    ns_per(start, scopes * children)
}

/// A flag, since may's own cancellation unwinds, which is far slower.
pub fn cancel(scopes: usize, children: usize) -> f64 {
    let start = Instant::now();
    let child = |scope: Arc<(AtomicUsize, SyncFlag)>| {
        go!(move || {
            let fails = scope.0.fetch_add(1, Relaxed) == children - 1;
            if fails {
                scope.1.fire()
            } else {
                scope.1.wait()
            }
            usize::from(!fails)
        })
    };
    for _ in 0..scopes {
        let scope = Arc::new((AtomicUsize::new(0), SyncFlag::new()));
        let threads: Vec<_> = std::iter::repeat_n(scope, children).map(child).collect();
        assert_eq!(threads.into_iter().map(|thread| thread.join().unwrap()).sum::<usize>(), children - 1);
    }
    ns_per(start, scopes * children)
}
