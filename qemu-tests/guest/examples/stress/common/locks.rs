//! Locks and meeting points, all of which live on the stack of a thread that is parked.

use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fastrand::Rng;

use crate::api::sync::{Barrier, Condvar, Mutex, OnceLock, RwLock};
use crate::api::{self, held};
use crate::round::{Token, crew, dawdle, moment};

const TURNS: usize = 30;

pub fn mutex(rng: &mut Rng) {
    let (lock, count) = (Mutex::new(0), rng.usize(2..16));
    crew(rng, count, |_, rng| {
        for _ in 0..TURNS {
            let tried = rng.bool().then(|| lock.try_lock().into_iter().next()).flatten();
            let mut guard = tried.unwrap_or_else(|| held(lock.lock()));
            let before = *guard;
            dawdle(rng);
            *guard = before + 1;
        }
    });
    assert_eq!(held(lock.into_inner()), count * TURNS);
}

pub fn rwlock(rng: &mut Rng) {
    let (lock, writes, count) = (RwLock::new([0; 2]), AtomicUsize::new(0), rng.usize(2..12));
    crew(rng, count, |_, rng| {
        for _ in 0..TURNS {
            if rng.u8(..4) == 0 {
                let mut pair = held(lock.write());
                pair[0] += 1;
                dawdle(rng);
                pair[1] = writes.fetch_add(1, Relaxed) + 1;
            } else {
                let pair = held(lock.read());
                let first = pair[0];
                dawdle(rng);
                assert_eq!([first; 2], [pair[1], writes.load(Relaxed)]);
            }
        }
    });
    assert_eq!(held(lock.into_inner()), [writes.into_inner(); 2]);
}

/// A bounded buffer with `notify_one`, so that one lost notification strands a waiter.
pub fn condvar(rng: &mut Rng) {
    let (pairs, capacity) = (rng.usize(1..6), rng.usize(1..4));
    let (level, changed) = (Mutex::new(0), [Condvar::new(), Condvar::new()]);
    crew(rng, 2 * pairs, |index, rng| {
        let (side, blocked_at, step) = if index < pairs { (0, capacity, 1) } else { (1, 0, -1) };
        for _ in 0..TURNS {
            let mut guard = held(level.lock());
            while *guard == blocked_at {
                guard = match rng.u8(..4) {
                    0 => api::wait_timeout(&changed[side], guard, moment(rng)),
                    _ => api::wait(&changed[side], guard),
                };
            }
            *guard = guard.strict_add_signed(step);
            assert!(*guard <= capacity);
            let still_held = rng.bool().then_some(guard);
            changed[1 - side].notify_one();
            drop(still_held);
            dawdle(rng);
        }
    });
    assert_eq!(held(level.into_inner()), 0);
}

pub fn barrier(rng: &mut Rng) {
    let (count, laps) = (rng.usize(1..40), rng.usize(1..8));
    let (barrier, arrivals, leaders) = (Barrier::new(count), AtomicUsize::new(0), AtomicUsize::new(0));
    crew(rng, count, |_, rng| {
        for lap in 1..=laps {
            dawdle(rng);
            arrivals.fetch_add(1, Relaxed);
            leaders.fetch_add(barrier.wait().is_leader().into(), Relaxed);
            assert!((lap * count..(lap + 1) * count).contains(&arrivals.load(Relaxed)));
        }
    });
    assert_eq!(leaders.into_inner(), laps);
}

pub fn once(rng: &mut Rng) {
    let (cell, runs, count) = (OnceLock::new(), AtomicUsize::new(0), rng.usize(2..16));
    crew(rng, count, |index, rng| {
        dawdle(rng);
        let token = match index % 3 {
            2 => cell.wait(),
            _ => cell.get_or_init(|| (dawdle(rng), Token::new(runs.fetch_add(1, Relaxed) as u64)).1),
        };
        assert_eq!(token.value(), 0);
    });
    assert_eq!(runs.into_inner(), 1);
}
