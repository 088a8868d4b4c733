//! Each primitive on one thread, and then, as `NAME_contended`, on many at once.
//!
//! These have no peers. Times are wall time for each operation, and include spawning and joining the threads.

use alloc::vec::Vec;
use core::cell::Cell;
use core::future::poll_fn;
use core::hint::black_box;
use core::task::Poll;

use hata::scope::{Executor, ScopedValue, TaskScope};
use hata::sync::mpsc::{self, Select};
use hata::sync::{self, Barrier, Condvar, Latch, Mutex, OnceLock, ReentrantLock, RwLock, Semaphore, SpinLock};
use hata::time::Instant;
use hata::{thread, thread_local};

use crate::{Workload, ns_per};

const OPS: usize = 100_000;
const CROWD: usize = 100;

macro_rules! alone_and_contended {
    ($($name:literal: $run:expr,)*) => {
        &[$(
            Workload::timed(concat!($name, "_alone"), "ns/op", || $run(1)),
            Workload::timed(concat!($name, "_contended"), "ns/op", || $run(CROWD)),
        )*]
    };
}

pub const WORKLOADS: &[Workload] = alone_and_contended! {
    "mutex": |threads| mutex(Mutex::new(0), threads),
    "fair_mutex": |threads| mutex(Mutex::fair(0), threads),
    "reentrant_lock": reentrant_lock,
    "spin_lock": spin_lock,
    "rwlock": rwlock,
    "condvar": condvar,
    "semaphore": semaphore,
    "barrier": barrier,
    "latch": latch,
    "once_lock": once_lock,
    "unbounded_channel": |threads| channel(usize::MAX, threads),
    "bounded_channel": |threads| channel(16, threads),
    "rendezvous": rendezvous,
    "select": select,
    "block_on": block_on,
    "thread_local": thread_local,
    "scoped_value": scoped_value,
    "scope": scope,
    "task_scope": task_scope,
    "executor": executor,
};

/// Shares [`OPS`] calls of `op(thread, round)` between `threads` threads.
fn share(threads: usize, op: impl Fn(usize, usize) + Sync) -> f64 {
    let (start, op) = (Instant::now(), &op);
    thread::scope(|scope| {
        for index in 0..threads {
            scope.spawn(move || (0..OPS / threads).for_each(|round| op(index, round)));
        }
    });
    ns_per(start, OPS)
}

/// Now and then gives the core away with `guard` held, so that there is contention even on one core.
#[inline]
fn hold<G>(guard: G, round: usize) -> G {
    if round.is_multiple_of(64) {
        thread::yield_now();
    }
    guard
}

fn mutex(count: Mutex<usize>, threads: usize) -> f64 {
    let time = share(threads, |_, round| *hold(count.lock(), round) += 1);
    assert_eq!(count.into_inner(), OPS);
    time
}

fn reentrant_lock(threads: usize) -> f64 {
    let count = ReentrantLock::new(Cell::new(0));
    let time = share(threads, |_, round| hold(count.lock(), round).update(|_| count.lock().get() + 1));
    assert_eq!(count.into_inner().get(), OPS);
    time
}

fn spin_lock(threads: usize) -> f64 {
    let count = SpinLock::new(0);
    let time = share(threads, |_, _| *count.lock() += 1);
    assert_eq!(count.into_inner(), OPS);
    time
}

/// One operation in a hundred writes.
fn rwlock(threads: usize) -> f64 {
    let writes = RwLock::new(0);
    let time = share(threads, |_, round| match round % 100 {
        0 => *writes.write() += 1,
        _ => assert!(*hold(writes.read(), round) > 0),
    });
    assert_eq!(writes.into_inner(), OPS / 100);
    time
}

/// Takes and gives back the one item of a pool.
fn condvar(threads: usize) -> f64 {
    let (taken, returned) = (Mutex::new(false), Condvar::new());
    share(threads, |_, round| {
        let mut guard = taken.lock();
        returned.wait_while(&mut guard, |taken| *taken).unwrap();
        *guard = true;
        drop(guard);
        hold((), round);
        *taken.lock() = false;
        returned.notify_one();
    })
}

fn semaphore(threads: usize) -> f64 {
    let permits = Semaphore::new(10);
    share(threads, |_, round| drop(hold(permits.acquire().unwrap(), round)))
}

fn barrier(threads: usize) -> f64 {
    let barrier = Barrier::new(threads);
    share(threads, |_, _| _ = barrier.wait())
}

fn latch(threads: usize) -> f64 {
    let latches: Vec<_> = (0..OPS / threads).map(|_| Latch::new(threads)).collect();
    share(threads, |_, round| {
        latches[round].count_down();
        latches[round].wait().unwrap();
    })
}

fn once_lock(threads: usize) -> f64 {
    let cells: Vec<_> = (0..OPS / threads).map(|_| OnceLock::new()).collect();
    share(threads, |_, round| assert_eq!(*cells[round].get_or_init(|| hold(round, round)), round))
}

/// Sends a message and receives one.
fn channel(capacity: usize, threads: usize) -> f64 {
    let (sender, receiver) = mpsc::sync_channel(capacity);
    share(threads, |_, round| {
        hold(sender.send(round), round).unwrap();
        receiver.recv().unwrap();
    })
}

/// A rendezvous takes two, so alone means one pair. Half of the operations send, and half receive.
fn rendezvous(threads: usize) -> f64 {
    let (sender, receiver) = mpsc::sync_channel(0);
    share(threads.max(2), |index, round| match index % 2 {
        0 => sender.send(round).unwrap(),
        _ => _ = receiver.recv().unwrap(),
    })
}

/// Sends on one of two channels and receives from either.
fn select(threads: usize) -> f64 {
    let [(even, evens), (odd, odds)] = [(); 2].map(|()| mpsc::sync_channel(16));
    share(threads, |_, round| {
        hold([&even, &odd][round % 2].send(round), round).unwrap();
        Select::new().recv(&evens, Result::unwrap).recv(&odds, Result::unwrap).wait().unwrap();
    })
}

/// The future is pending once.
fn block_on(threads: usize) -> f64 {
    share(threads, |_, _| {
        let mut polled = false;
        sync::block_on(poll_fn(|context| {
            context.waker().wake_by_ref();
            if core::mem::replace(&mut polled, true) { Poll::Ready(()) } else { Poll::Pending }
        }));
    })
}

fn thread_local(threads: usize) -> f64 {
    thread_local!(static ROUNDS: Cell<usize> = Cell::new(0));
    share(threads, |_, round| assert_eq!(ROUNDS.replace(round + 1), round))
}

fn scoped_value(threads: usize) -> f64 {
    static ROUND: ScopedValue<usize> = ScopedValue::new();
    share(threads, |_, round| ROUND.bind(round, || assert_eq!(black_box(&ROUND).get(), round)))
}

/// Opens a scope and joins one child.
fn scope(threads: usize) -> f64 {
    share(threads, |_, round| assert_eq!(thread::scope(|scope| scope.spawn(|| round).join().unwrap()), round))
}

fn task_scope(threads: usize) -> f64 {
    share(threads, |_, round| {
        assert_eq!(TaskScope::all().run(|scope| scope.fork(|| Ok::<_, ()>(round)).join()).unwrap(), round);
    })
}

fn executor(threads: usize) -> f64 {
    let executor = Executor::new();
    share(threads, |_, round| assert_eq!(executor.submit(move || round).join().unwrap(), round))
}
