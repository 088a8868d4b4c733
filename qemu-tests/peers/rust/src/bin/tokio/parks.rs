//! Crowds of waiting tasks.

use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use peer::{HOPS, Sampler, mem_free, next_holder, ns_per};
use tokio::sync::{Notify, Semaphore};

/// A task has no frames. It keeps `BYTES` of state across its wait, in one flat future, which is the quickest to poll.
pub async fn relay<const BYTES: usize>(n: usize) {
    static ARRIVED: AtomicUsize = AtomicUsize::new(0);
    static HOPS_MADE: AtomicUsize = AtomicUsize::new(0);
    static VISITS: AtomicUsize = AtomicUsize::new(0);
    const OVER: usize = usize::MAX;
    let bells: &[Notify] = (0..=n).map(|_| Notify::new()).collect::<Vec<_>>().leak();
    let member = |me: usize| async move {
        let (mut state, mut visits) = ([1_u8; BYTES], 0);
        black_box(&mut state);
        if ARRIVED.fetch_add(1, Relaxed) == n - 1 {
            bells[n].notify_one();
        }
        loop {
            bells[me].notified().await;
            let hops = match HOPS_MADE.load(Relaxed) {
                OVER => break,
                hops => hops + 1,
            };
            visits += 1;
            HOPS_MADE.store(hops, Relaxed);
            bells[next_holder(hops, me, n)].notify_one();
        }
        assert!(state[0] == 1 && state[BYTES - 1] == 1);
        VISITS.fetch_add(visits, Relaxed);
    };
    let members: Vec<_> = (0..n).map(|me| tokio::spawn(member(me))).collect();
    bells[n].notified().await;
    let mut sampler = Sampler::start();
    while sampler.wants_more() {
        let start = Instant::now();
        bells[0].notify_one();
        bells[n].notified().await;
        sampler.record(ns_per(start, HOPS));
    }
    HOPS_MADE.store(OVER, Relaxed);
    bells.iter().for_each(Notify::notify_one);
    for member in members {
        member.await.unwrap();
    }
    assert_eq!(VISITS.load(Relaxed), sampler.count * HOPS);
}

pub async fn parked_bytes(n: usize) -> f64 {
    let shared = Arc::new((AtomicUsize::new(0), Semaphore::new(0)));
    let before = mem_free();
    let tasks: Vec<_> = std::iter::repeat_n(shared.clone(), n)
        .map(|shared| {
            tokio::spawn(async move {
                shared.0.fetch_add(1, Relaxed);
                shared.1.acquire().await.unwrap().forget();
            })
        })
        .collect();
    while shared.0.load(Relaxed) < n {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    let grown = before - mem_free();
    shared.1.add_permits(n);
    for task in tasks {
        task.await.unwrap();
    }
    grown / n as f64
}
