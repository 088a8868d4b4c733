//! Channels and locks.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use peer::{OPS_PER_WRITE, PATIENCE, PERMITS, QUEUE_CAPACITY, leak_apart, ns_per, sum_below};
use tokio::sync::{Semaphore, mpsc};

use crate::fork_join;

macro_rules! channels {
    ($module:ident, $channel:path) => {
        pub mod $module {
            use super::*;

            /// Returns ns per hop. The caller is one of the `n` members; lap 0 is untimed.
            #[allow(unused_mut, reason = "only some receivers need it")]
            pub async fn ring(n: usize, laps: usize) -> f64 {
                let (first, mut last) = $channel(1);
                let mut members = Vec::new();
                for _ in 1..n {
                    let (output, next) = $channel(1);
                    let mut input = std::mem::replace(&mut last, next);
                    members.push(tokio::spawn(async move {
                        for _ in 0..=laps {
                            output.send(input.recv().await.unwrap() + 1).await.unwrap();
                        }
                    }));
                }
                first.send(0).await.unwrap();
                last.recv().await.unwrap();
                let (mut token, start) = (0, Instant::now());
                for _ in 0..laps {
                    first.send(token + 1).await.unwrap();
                    token = last.recv().await.unwrap();
                }
                let result = ns_per(start, n * laps);
                for member in members {
                    member.await.unwrap();
                }
                assert_eq!(token, n * laps);
                result
            }
        }
    };
}

channels!(with_tokio, mpsc::channel);
channels!(with_kanal, kanal::bounded_async);

/// Locks that block the worker, which tokio recommends over its own when they are never held across an await.
macro_rules! locks {
    ($module:ident, $mutex:ty, $rwlock:ty, $guard:expr) => {
        pub mod $module {
            use super::*;

            pub async fn mutex(tasks: usize, each: usize) -> f64 {
                let count: &$mutex = leak_apart(Default::default());
                let start = Instant::now();
                let body = |_| async move {
                    (0..each).for_each(|_| *$guard(count.lock()) += 1);
                    0
                };
                fork_join(tasks, body).await;
                assert_eq!(*$guard(count.lock()), tasks * each);
                ns_per(start, tasks * each)
            }

            pub async fn rwlock(tasks: usize, each: usize) -> f64 {
                let counts: &$rwlock = leak_apart(Default::default());
                let start = Instant::now();
                let body = |_| async move {
                    for _ in 0..each / OPS_PER_WRITE {
                        $guard(counts.write()).iter_mut().for_each(|count| *count += 1);
                        for _ in 1..OPS_PER_WRITE {
                            let counts = $guard(counts.read());
                            assert!(counts[0] == counts[1]);
                        }
                    }
                    0
                };
                fork_join(tasks, body).await;
                assert_eq!($guard(counts.read())[0], tasks * each / OPS_PER_WRITE);
                ns_per(start, tasks * each)
            }
        }
    };
}

locks!(with_std, std::sync::Mutex<usize>, std::sync::RwLock<[usize; 2]>, Result::unwrap);
locks!(with_parking_lot, parking_lot::Mutex<usize>, parking_lot::RwLock<[usize; 2]>, std::convert::identity);

/// tokio has no channel with many consumers.
pub async fn mpmc(pairs: usize, each: usize) -> f64 {
    let (sender, receiver) = leak_apart(kanal::bounded_async(QUEUE_CAPACITY));
    let start = Instant::now();
    let body = |i| async move {
        let mut sum = 0;
        for n in 0..each {
            match i % 2 {
                0 => sender.send(n).await.unwrap(),
                _ => sum += receiver.recv().await.unwrap(),
            }
        }
        sum
    };
    assert_eq!(fork_join(2 * pairs, body).await, pairs * sum_below(each));
    ns_per(start, pairs * each)
}

pub async fn semaphore(tasks: usize, each: usize) -> f64 {
    static FREE: Semaphore = Semaphore::const_new(PERMITS);
    static INSIDE: AtomicUsize = AtomicUsize::new(0);
    let start = Instant::now();
    let body = |_| async move {
        for _ in 0..each {
            let _permit = FREE.acquire().await.unwrap();
            assert!(INSIDE.fetch_add(1, Relaxed) < PERMITS);
            tokio::task::yield_now().await;
            INSIDE.fetch_sub(1, Relaxed);
        }
        0
    };
    fork_join(tasks, body).await;
    ns_per(start, tasks * each)
}

pub async fn timeouts(clients: usize, each: usize) -> f64 {
    let start = Instant::now();
    let client = |_| async move {
        let ((ask, mut requests), (answer, mut replies)) = (mpsc::channel(1), mpsc::channel(1));
        let server = tokio::spawn(async move {
            for _ in 0..each {
                answer.send(requests.recv().await.unwrap()).await.unwrap();
            }
        });
        let mut sum = 0;
        for n in 0..each {
            ask.send(n).await.unwrap();
            sum += loop {
                if let Ok(reply) = tokio::time::timeout(PATIENCE, replies.recv()).await {
                    break reply.unwrap();
                }
            };
        }
        server.await.unwrap();
        sum
    };
    assert_eq!(fork_join(clients, client).await, clients * sum_below(each));
    ns_per(start, clients * each)
}
