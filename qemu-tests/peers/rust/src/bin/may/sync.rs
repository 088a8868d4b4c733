//! Channels and locks.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::RecvTimeoutError;
use std::time::Instant;

use may::sync::{Mutex, RwLock, Semphore, mpmc, mpsc, spsc};
use may::{coroutine, go};
use peer::{OPS_PER_WRITE, PATIENCE, PERMITS, QUEUE_CAPACITY, leak_apart, ns_per, sum_below};

use crate::fork_join;

/// Returns ns per hop. The caller is one of the `n` members; lap 0 is untimed.
/// may has no bounded channel, but these never hold more than the one token.
pub fn ring(n: usize, laps: usize) -> f64 {
    let (first, mut last) = spsc::channel();
    let mut members = Vec::new();
    for _ in 1..n {
        let (output, next) = spsc::channel();
        let input = std::mem::replace(&mut last, next);
        members.push(go!(move || {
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
    members.into_iter().for_each(|m| m.join().unwrap());
    assert_eq!(token, n * laps);
    result
}

pub fn mutex(threads: usize, each: usize) -> f64 {
    let count: &Mutex<usize> = leak_apart(Mutex::new(0));
    let start = Instant::now();
    fork_join(threads, move |_| {
        (0..each).for_each(|_| *count.lock().unwrap() += 1);
        0
    });
    assert_eq!(*count.lock().unwrap(), threads * each);
    ns_per(start, threads * each)
}

pub fn rwlock(threads: usize, each: usize) -> f64 {
    let counts: &RwLock<[usize; 2]> = leak_apart(RwLock::new([0; 2]));
    let start = Instant::now();
    fork_join(threads, move |_| {
        for _ in 0..each / OPS_PER_WRITE {
            counts.write().unwrap().iter_mut().for_each(|count| *count += 1);
            for _ in 1..OPS_PER_WRITE {
                let counts = counts.read().unwrap();
                assert!(counts[0] == counts[1]);
            }
        }
        0
    });
    assert_eq!(counts.read().unwrap()[0], threads * each / OPS_PER_WRITE);
    ns_per(start, threads * each)
}

pub fn timeouts(clients: usize, each: usize) -> f64 {
    let start = Instant::now();
    let sum = fork_join(clients, move |_| {
        let ((ask, requests), (answer, replies)) = (spsc::channel(), mpsc::channel());
        let server = go!(move || (0..each).for_each(|_| answer.send(requests.recv().unwrap()).unwrap()));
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

/// may's channels have no bound, so a semaphore counts the room.
pub fn mpmc(pairs: usize, each: usize) -> f64 {
    let ((sender, receiver), room) = leak_apart((mpmc::channel(), Semphore::new(QUEUE_CAPACITY)));
    let start = Instant::now();
    let end = |i, sender: mpmc::Sender<usize>, receiver: mpmc::Receiver<usize>| {
        go!(move || {
            let mut sum = 0;
            for n in 0..each {
                if i % 2 == 0 {
                    room.wait();
                    sender.send(n).unwrap();
                } else {
                    sum += receiver.recv().unwrap();
                    room.post();
                }
            }
            sum
        })
    };
    let ends: Vec<_> = (0..2 * pairs).map(|i| end(i, sender.clone(), receiver.clone())).collect();
    assert_eq!(ends.into_iter().map(|end| end.join().unwrap()).sum::<usize>(), pairs * sum_below(each));
    ns_per(start, pairs * each)
}

pub fn semaphore(threads: usize, each: usize) -> f64 {
    let (permits, inside) = leak_apart((Semphore::new(PERMITS), AtomicUsize::new(0)));
    let start = Instant::now();
    fork_join(threads, move |_| {
        for _ in 0..each {
            permits.wait();
            assert!(inside.fetch_add(1, Relaxed) < PERMITS);
            coroutine::yield_now();
            inside.fetch_sub(1, Relaxed);
            permits.post();
        }
        0
    });
    ns_per(start, threads * each)
}
