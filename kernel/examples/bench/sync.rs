//! Channels and locks.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::hint::black_box;
use core::mem;

use hata::sync::atomic::AtomicUsize;
use hata::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use hata::sync::mpsc::{self, RecvTimeoutError};
use hata::sync::{Mutex, RwLock, Semaphore};
use hata::thread;
use hata::time::{Duration, Instant};

use crate::{Workload, fork_join, ns_per, sum_below};

const QUEUE_CAPACITY: usize = 128;
const OPS_PER_WRITE: usize = 100;
const PERMITS: usize = 10;
const PATIENCE: Duration = Duration::from_millis(100);

pub const WORKLOADS: &[Workload] = &[
    Workload::timed("pingpong", "ns/round trip", || 2.0 * ring(2, 20_000)),
    Workload::timed("ring", "ns/hop", || ring(10_000, 20)),
    Workload::timed("mutex", "ns/op", || mutex(1000, 1000)),
    Workload::timed("mutex_floor", "ns/op", || atomic_pair(1_000_000)),
    Workload::timed("mpmc", "ns/message", || mpmc(100, 2000)),
    Workload::timed("rwlock", "ns/op", || rwlock(1000, 500)),
    Workload::timed("semaphore", "ns/op", || semaphore(10_000, 5)),
    Workload::timed("timeouts", "ns/round trip", || timeouts(1000, 50)),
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
    let count: &Mutex<usize> = leak_apart(Mutex::new(0));
    let start = Instant::now();
    fork_join(threads, move |_| {
        (0..each).for_each(|_| *count.lock() += 1);
        0
    });
    assert_eq!(*count.lock(), threads * each);
    ns_per(start, threads * each)
}

/// What any lock of two atomic operations must cost, with no threads and no contention.
fn atomic_pair(n: usize) -> f64 {
    let (word, start) = (AtomicUsize::new(0), Instant::now());
    let word = black_box(&word);
    for _ in 0..n {
        word.compare_exchange(0, 1, Acquire, Relaxed).unwrap();
        assert_eq!(word.swap(0, Release), 1);
    }
    ns_per(start, n)
}

/// As many producers as consumers share one bounded channel.
fn mpmc(pairs: usize, each: usize) -> f64 {
    let (sender, receiver) = leak_apart(mpsc::sync_channel(QUEUE_CAPACITY));
    let start = Instant::now();
    let sum = fork_join(2 * pairs, move |i| match i % 2 {
        0 => {
            (0..each).for_each(|n| sender.send(n).unwrap());
            0
        }
        _ => (0..each).map(|_| receiver.recv().unwrap()).sum(),
    });
    assert_eq!(sum, pairs * sum_below(each));
    ns_per(start, pairs * each)
}

/// Writers raise two counts, and readers check that they agree.
fn rwlock(threads: usize, each: usize) -> f64 {
    let counts: &RwLock<[usize; 2]> = leak_apart(RwLock::new([0; 2]));
    let start = Instant::now();
    fork_join(threads, move |_| {
        for _ in 0..each / OPS_PER_WRITE {
            counts.write().iter_mut().for_each(|count| *count += 1);
            for _ in 1..OPS_PER_WRITE {
                let counts = counts.read();
                assert!(counts[0] == counts[1]);
            }
        }
        0
    });
    assert_eq!(counts.read()[0], threads * each / OPS_PER_WRITE);
    ns_per(start, threads * each)
}

/// Each holder yields, so that nearly every thread has to queue.
fn semaphore(threads: usize, each: usize) -> f64 {
    let (permits, inside) = leak_apart((Semaphore::new(PERMITS), AtomicUsize::new(0)));
    let start = Instant::now();
    fork_join(threads, move |_| {
        for _ in 0..each {
            let _permit = permits.acquire().unwrap();
            assert!(inside.fetch_add(1, Relaxed) < PERMITS);
            thread::yield_now();
            inside.fetch_sub(1, Relaxed);
        }
        0
    });
    ns_per(start, threads * each)
}

/// Each client has a server of its own, and awaits each reply with a time-out, again if that fires.
fn timeouts(clients: usize, each: usize) -> f64 {
    let start = Instant::now();
    let sum = fork_join(clients, move |_| {
        let ((ask, requests), (answer, replies)) = (mpsc::sync_channel(1), mpsc::sync_channel(1));
        let server = thread::spawn(move || (0..each).for_each(|_| answer.send(requests.recv().unwrap()).unwrap()));
        let mut sum = 0;
        for n in 0..each {
            ask.send(n).unwrap();
            sum += loop {
                match replies.recv_timeout(PATIENCE) {
                    Err(RecvTimeoutError::Timeout) => {}
                    reply => break reply.unwrap(),
                }
            };
        }
        server.join().unwrap();
        sum
    });
    assert_eq!(sum, clients * sum_below(each));
    ns_per(start, clients * each)
}

/// Keeps `value` for good, on a new page. The emulator's TLB is direct-mapped, so one unlucky page would otherwise slow
/// every sample.
fn leak_apart<T>(value: T) -> &'static T {
    #[repr(align(4096))]
    struct Page<T>(T);
    &Box::leak(Box::new(Page(value))).0
}
