//! Spawning, joining, parking and ending.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::cell::RefCell;
use core::sync::atomic::{AtomicU8, AtomicUsize, Ordering::*};

use fastrand::Rng;

use crate::api::{self, held, panic, sync, thread, thread_local, time::Instant};
use crate::round::{Token, crew, dawdle, is_starvation, join, moment, must, wait_until_unique};

/// Every result of a tree of spawns reaches the root, in whatever order children are joined.
pub fn tree(rng: &mut Rng) {
    fn count(mut rng: Rng, leaves: u64) -> Token {
        dawdle(&mut rng);
        let (mut children, mut left) = (Vec::new(), leaves - 1);
        while left > 0 {
            let (share, rng) = (rng.u64(1..=left), rng.fork());
            children.push(must(thread::Builder::new().spawn(move || count(rng, share))));
            left -= share;
        }
        rng.shuffle(&mut children);
        Token::new(1 + children.into_iter().map(|child| join(child).value()).sum::<u64>())
    }
    let size = rng.u64(1..200);
    assert_eq!(count(rng.fork(), size).value(), size);
}

/// More threads than a run queue holds each run once, joined or detached.
pub fn swarm(rng: &mut Rng) {
    let runs: Arc<[AtomicU8; 700]> = Arc::new([const { AtomicU8::new(0) }; _]);
    let (count, mut kept) = (rng.usize(1..runs.len()), Vec::new());
    for index in 0..count {
        let (runs, mut own_rng, token) = (runs.clone(), rng.fork(), Token::new(index as u64));
        let builder = thread::Builder::new();
        let builder = if rng.u8(..16) == 0 { builder.stack_size(rng.usize(128 << 10..8 << 20)) } else { builder };
        let handle = must(builder.spawn(move || {
            dawdle(&mut own_rng);
            runs[index].fetch_add(1, Relaxed);
            token
        }));
        kept.extend(rng.bool().then_some((index, handle)));
    }
    kept.into_iter().for_each(|(index, handle)| assert_eq!(join(handle).value(), index as u64));
    wait_until_unique(&runs);
    assert!(runs.iter().enumerate().all(|(index, runs)| runs.load(Relaxed) == u8::from(index < count)));
}

/// A turn goes round a ring by `unpark`, racing with time-outs. One lost wake-up stops the ring.
pub fn baton(rng: &mut Rng) {
    let (size, laps) = (rng.usize(2..12), rng.usize(1..20));
    let (turn, met) = (AtomicUsize::new(0), sync::Barrier::new(size));
    let ring: Vec<_> = (0..size).map(|_| sync::Mutex::new(None)).collect();
    crew(rng, size, |index, rng| {
        *held(ring[index].lock()) = Some(thread::current());
        met.wait();
        let next = held(ring[(index + 1) % size].lock()).take().expect("all have met");
        for lap in 0..laps {
            while turn.load(Acquire) != lap * size + index {
                if rng.bool() { thread::park() } else { thread::park_timeout(moment(rng)) }
            }
            dawdle(rng);
            turn.fetch_add(1, Release);
            next.unpark();
        }
    });
    assert_eq!(turn.into_inner(), size * laps);
}

/// No sleep ends early, and the clock does not go back when a thread changes cores.
pub fn sleepers(rng: &mut Rng) {
    let count = rng.usize(1..60);
    crew(rng, count, |_, rng| {
        for _ in 0..3 {
            let (start, nap) = (Instant::now(), moment(rng) * rng.u32(1..10));
            api::sleep(nap);
            assert!(Instant::now() >= start + nap, "a sleep of {nap:?} ended early");
        }
    });
}

/// A panic drops what its thread holds, frees its lock and reaches its joiner, though it parks on the way.
pub fn unwinding(rng: &mut Rng) {
    struct Slow(Rng);
    impl Drop for Slow {
        fn drop(&mut self) {
            assert!(thread::panicking());
            dawdle(&mut self.0);
        }
    }
    let (lock, count) = (Arc::new(sync::Mutex::new(0)), rng.u64(1..4));
    let throw = |value| {
        let (lock, rng) = (lock.clone(), rng.fork());
        must(thread::Builder::new().spawn(move || {
            let (mut guard, _token, _slow) = (held(lock.lock()), Token::new(value), Slow(rng));
            *guard += 1;
            panic::resume_unwind(Box::new(Token::new(value)))
        }))
    };
    for (value, thrower) in (0..).zip((0..count).map(throw).collect::<Vec<thread::JoinHandle<()>>>()) {
        match api::payload(thrower.join().expect_err("it panics")) {
            payload if is_starvation(&payload) => panic::resume_unwind(payload),
            payload => assert_eq!(payload.downcast_ref().map(Token::value), Some(value)),
        }
    }
    assert!(*held(lock.lock()) == count && !thread::panicking());
}

/// A thread-local follows its thread from core to core, starts fresh, and is dropped.
pub fn locals(rng: &mut Rng) {
    thread_local!(static MINE: RefCell<Option<Token>> = const { RefCell::new(None) });
    let count = rng.usize(1..20);
    crew(rng, count, |_, rng| {
        let mut last = None;
        for _ in 0..10 {
            let value = rng.u64(..);
            assert_eq!(MINE.replace(Some(Token::new(value))).map(|token| token.value()), last.replace(value));
            dawdle(rng);
        }
    });
}
