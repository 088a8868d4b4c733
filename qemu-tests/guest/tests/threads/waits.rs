//! Condition variables, semaphores, latches, barriers, one-time cells and futures.

use core::future::{pending, poll_fn};
use core::task::{Poll, Waker};

use guest_tests::scale;
use hata::sync::atomic::AtomicUsize;
use hata::sync::atomic::Ordering::Relaxed;
use hata::sync::{self, Arc, Barrier, Condvar, Latch, LazyLock, Mutex, Once, OnceLock, Semaphore, WaitError};
use hata::thread::{self, Interrupted};

use crate::support::*;

#[hata::test]
fn a_condvar_passes_the_turn_round_a_ring() {
    let (turn, changed, laps) = (Mutex::new(0), Condvar::new(), scale(100, 10_000));
    on_threads(4, |index| {
        for _ in 0..laps {
            let mut turn = turn.lock();
            changed.wait_while(&mut turn, |turn| *turn % 4 != index).unwrap();
            *turn += 1;
            changed.notify_all();
        }
    });
    assert_eq!(turn.into_inner(), 4 * laps);
}

#[hata::test]
fn a_condvar_wait_that_ends_early_has_the_mutex_back() {
    let (mutex, condvar) = (Mutex::new(7), Condvar::new());
    let mut guard = mutex.lock();
    assert_eq!(condvar.wait_timeout_while(&mut guard, SHORT, |_| true), Err(WaitError::TimedOut));
    assert!(mutex.try_lock().is_none());
    drop(guard);
    let outcome = interrupting(|| {
        let mut guard = mutex.lock();
        (condvar.wait(&mut guard), *guard, mutex.try_lock().is_none())
    });
    assert_eq!(outcome, (Err(Interrupted), 7, true));
}

#[hata::test]
fn an_interrupted_waiter_does_not_swallow_a_notification() {
    let (mutex, condvar) = (Mutex::new(()), Condvar::new());
    for _ in 0..scale(100, 10_000) {
        thread::scope(|scope| {
            let wait = || condvar.wait(&mut mutex.lock());
            let (first, second) = (parked(scope, wait), parked(scope, wait));
            first.thread().interrupt();
            condvar.notify_one();
            if first.join().unwrap().is_ok() {
                condvar.notify_one();
            }
            assert_eq!(second.join().unwrap(), Ok(()));
        });
    }
}

#[hata::test]
fn a_semaphore_bounds_concurrency_and_loses_no_permit_to_a_time_out() {
    let (semaphore, inside) = (Semaphore::new(3), AtomicUsize::new(0));
    on_threads(16, |index| {
        for round in 0..scale(100, 10_000) {
            let Ok(_permit) = semaphore.acquire_timeout(if index % 2 == 0 { instant(round) } else { HOUR }) else {
                continue;
            };
            assert!(inside.fetch_add(1, Relaxed) < 3);
            thread::yield_now();
            inside.fetch_sub(1, Relaxed);
        }
    });
    assert_eq!(semaphore.available_permits(), 3);
}

#[hata::test]
fn permits_can_be_moved_forgotten_and_added() {
    let semaphore = Arc::new(Semaphore::new(2));
    let owned = semaphore.acquire_owned().unwrap();
    semaphore.try_acquire().unwrap().forget();
    assert!(semaphore.try_acquire().is_none());
    assert_eq!(interrupting(|| semaphore.acquire().err()), Some(Interrupted));
    thread::spawn(move || drop(owned)).join().unwrap();
    semaphore.add_permits(4);
    assert_eq!(semaphore.available_permits(), 5);
}

#[hata::test]
fn a_pending_interrupt_fails_the_next_wait_even_if_it_could_go_ahead() {
    let (semaphore, latch) = (Semaphore::new(1), Latch::new(0));
    thread::current().interrupt();
    assert_eq!(semaphore.acquire().err(), Some(Interrupted));
    assert!(semaphore.acquire().is_ok(), "the failure cleared the flag");
    thread::current().interrupt();
    assert_eq!(latch.wait(), Err(Interrupted));
}

#[hata::test]
fn a_latch_opens_for_everyone_at_zero() {
    let latch = Latch::new(2);
    thread::scope(|scope| {
        (0..10).for_each(|_| drop(parked(scope, || latch.wait().unwrap())));
        latch.count_down();
        assert_eq!(latch.wait_timeout(SHORT), Err(WaitError::TimedOut));
        assert_eq!(interrupting(|| latch.wait()), Err(Interrupted));
        latch.count_down();
    });
    latch.count_down();
    assert_eq!((latch.count(), latch.wait()), (0, Ok(())));
}

#[hata::test]
fn a_barrier_keeps_rounds_apart_with_one_leader_each() {
    let (barrier, arrivals, leaders, rounds) = (Barrier::new(5), AtomicUsize::new(0), AtomicUsize::new(0), 50);
    assert_eq!(barrier.wait_timeout(SHORT).err(), Some(WaitError::TimedOut));
    assert_eq!(interrupting(|| barrier.wait_interruptibly().err()), Some(Interrupted));
    on_threads(5, |_| {
        for round in 1..=rounds {
            arrivals.fetch_add(1, Relaxed);
            leaders.fetch_add(barrier.wait().is_leader().into(), Relaxed);
            assert!((5 * round..5 * (round + 1)).contains(&arrivals.load(Relaxed)));
        }
    });
    assert_eq!(leaders.into_inner(), rounds);
}

#[hata::test]
fn an_initialiser_that_parks_runs_once() {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    fn slow() -> usize {
        thread::sleep(SHORT).unwrap();
        CALLS.fetch_add(1, Relaxed)
    }
    static LAZY: LazyLock<usize> = LazyLock::new(slow);
    let (cell, once) = (OnceLock::new(), Once::new());
    on_threads(10, |_| {
        assert_eq!((*LAZY, *cell.get_or_init(slow)), (0, 1));
        once.call_once(|| assert_eq!(slow(), 2));
        assert!(once.is_completed());
    });
    assert_eq!(CALLS.load(Relaxed), 3);
}

#[hata::test]
fn a_once_lock_outlives_a_panicking_initialiser_and_can_be_awaited() {
    let mut cell = OnceLock::new();
    thread::scope(|scope| {
        let waiter = parked(scope, || *cell.wait());
        panic_of(|| *cell.get_or_init(|| panic!("on purpose")));
        assert!(panic_of(|| *cell.get_or_init(|| *cell.get_or_init(|| 0))).contains("deadlock"));
        assert_eq!(cell.wait_timeout(SHORT), Err(WaitError::TimedOut));
        assert_eq!((cell.set(1), cell.set(2)), (Ok(()), Err(2)));
        assert_eq!(waiter.join().unwrap(), 1);
    });
    assert_eq!((cell.take(), cell.get()), (Some(1), None));
}

#[hata::test]
fn block_on_parks_until_the_waker_is_used() {
    let (waker, polls) = (Mutex::new(None::<Waker>), AtomicUsize::new(0));
    let second_poll = poll_fn(|context| {
        *waker.lock() = Some(context.waker().clone());
        if polls.fetch_add(1, Relaxed) == 0 { Poll::Pending } else { Poll::Ready(41) }
    });
    thread::scope(|scope| {
        let blocked = parked(scope, || sync::block_on(async { second_poll.await + 1 }));
        let waker = waker.lock().take().unwrap();
        waker.wake();
        assert_eq!(blocked.join().unwrap(), 42);
    });
    assert_eq!(polls.into_inner(), 2);
}

#[hata::test]
fn block_on_can_be_timed_and_interrupted() {
    let restless = poll_fn(|context| {
        context.waker().wake_by_ref();
        Poll::<()>::Pending
    });
    assert_eq!(sync::block_on_timeout(restless, SHORT), Err(WaitError::TimedOut));
    assert_eq!(interrupting(|| sync::block_on_interruptibly(pending::<()>())), Err(Interrupted));
}
