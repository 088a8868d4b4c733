//! Stacks that are borrowed from while they freeze, and overflows inside scopes and locks.

use alloc::string::ToString;
use core::panic::AssertUnwindSafe;

use hata::panic::catch_unwind;
use hata::scope::{Executor, TaskError, TaskScope};
use hata::sync::atomic::Ordering::Relaxed;
use hata::sync::atomic::{AtomicBool, AtomicUsize};
use hata::sync::{Condvar, Latch, Mutex, OnceLock, RwLock, SpinLock};
use hata::thread::{self, Interrupted, JoinError, StopCause};

use crate::support::*;

#[hata::test]
fn writes_to_a_frozen_stack_are_seen_by_its_owner() {
    const CHILDREN: usize = 4;
    const PART: usize = 1500;
    let (mut array, finished, changed) = ([0u8; CHILDREN * PART], Mutex::new(0), Condvar::new());
    let owner = thread::current();
    thread::scope(|scope| {
        for (index, part) in array.chunks_mut(PART).enumerate() {
            let (owner, finished, changed) = (owner.clone(), &finished, &changed);
            scope.spawn(move || {
                while !owner.stack_use().is_some_and(|stack| stack.is_frozen) {
                    thread::sleep(SHORT).unwrap();
                }
                part.fill(index as u8 + 1);
                *finished.lock() += 1;
                changed.notify_one();
            });
        }
        changed.wait_while(&mut finished.lock(), |finished| *finished < CHILDREN).unwrap();
    });
    assert!(array.iter().enumerate().all(|(at, &byte)| usize::from(byte) == at / PART + 1));
}

#[hata::test]
fn an_overflow_stops_every_enclosing_owner_after_cancelling_the_others() {
    static CANCELLED: AtomicUsize = AtomicUsize::new(0);
    static WENT_ON: AtomicBool = AtomicBool::new(false);
    fn count_cancellation() {
        assert_eq!(thread::sleep(HOUR), Err(Interrupted));
        thread::yield_now();
        CANCELLED.fetch_add(1, Relaxed);
    }
    let outer = named("outer", || {
        thread::scope(|scope| {
            parked(scope, count_cancellation);
            scope.spawn(|| {
                thread::scope(|scope| {
                    parked(scope, count_cancellation);
                    scope.spawn(overflow);
                    count_cancellation();
                });
                WENT_ON.store(true, Relaxed);
            });
        });
        WENT_ON.store(true, Relaxed);
    });
    assert_eq!(stop_cause(outer), Some(StopCause::Scope));
    assert_eq!((CANCELLED.load(Relaxed), WENT_ON.load(Relaxed)), (3, false));
}

#[hata::test]
fn a_task_scope_does_not_return_after_an_overflow() {
    let owner = thread::spawn(|| TaskScope::each().run(|scope| Ok(scope.fork(|| Ok::<_, ()>(overflow())).join())));
    assert_eq!(stop_cause(owner), Some(StopCause::Scope));
}

#[hata::test]
fn the_children_of_a_stopped_owner_are_cancelled_and_keep_what_they_borrowed() {
    static SEEN: OnceLock<u32> = OnceLock::new();
    let owner = thread::spawn(|| {
        let lent = core::hint::black_box([7; 100]);
        thread::scope(|scope| {
            parked(scope, || {
                thread::sleep(HOUR).unwrap_err();
                on_threads(20, |_| _ = core::hint::black_box([0u8; 2000]));
                SEEN.set(lent.iter().sum()).unwrap();
            });
            overflow()
        })
    });
    assert_eq!(stop_cause(owner), Some(StopCause::Overflow));
    assert_eq!(*SEEN.wait(), 700);
}

#[hata::test]
fn an_overflow_in_an_executor_fails_only_that_task() {
    let executor = Executor::new();
    assert!(matches!(executor.submit(overflow).join(), Err(TaskError::Failed(JoinError::Stopped(_)))));
    assert_eq!(executor.submit(|| thread::sleep(SHORT)).join().unwrap(), Ok(()));
}

#[hata::test]
fn waiting_for_a_lock_that_a_stopped_thread_holds_panics_and_names_it() {
    static MUTEX: Mutex<()> = Mutex::new(());
    static READ: RwLock<()> = RwLock::new(());
    static MUCH_READ: RwLock<()> = RwLock::new(());
    static WRITTEN: RwLock<()> = RwLock::new(());
    static SPIN: SpinLock<()> = SpinLock::new(());
    static GO: Latch = Latch::new(1);
    let waits: [fn(); 6] = [
        || drop(MUTEX.lock()),
        || drop(MUTEX.lock()),
        || drop(READ.write()),
        || drop(MUCH_READ.write()),
        || drop(WRITTEN.read()),
        || drop(WRITTEN.write()),
    ];
    let holder = named("careless", || {
        (0..1000).for_each(|_| drop(MUCH_READ.read()));
        let _held = (MUTEX.lock(), READ.read(), MUCH_READ.read(), WRITTEN.write());
        GO.wait().unwrap();
        let _spin = SPIN.lock();
        overflow()
    });
    until_parked(holder.thread());
    let early = waits.map(thread::spawn);
    early.iter().for_each(|waiter| until_parked(waiter.thread()));
    GO.count_down();
    assert_eq!(stop_cause(holder), Some(StopCause::Overflow));
    let early = early.map(|waiter| waiter.join().unwrap_err().to_string());
    for message in early.into_iter().chain(waits.map(panic_of)).chain([panic_of(|| drop(SPIN.lock()))]) {
        assert!(message.contains("careless"), "{message}");
    }
    assert!(READ.try_read().is_some(), "readers do not wait for a reader");
}

#[hata::test]
fn a_guard_that_cannot_get_its_mutex_back_gives_no_access() {
    static MUTEX: Mutex<u32> = Mutex::new(0);
    static CHANGED: Condvar = Condvar::new();
    let waiter = thread::spawn(|| {
        let mut guard = MUTEX.lock();
        assert!(catch_unwind(AssertUnwindSafe(|| CHANGED.wait(&mut guard))).is_err());
        *guard
    });
    until_parked(waiter.thread());
    assert!(thread::spawn(|| drop((MUTEX.lock(), overflow()))).join().is_err());
    CHANGED.notify_one();
    assert!(waiter.join().unwrap_err().to_string().contains("lost its lock"));
    assert!(MUTEX.try_lock().is_none());
}

#[hata::test]
fn a_scope_that_cannot_wait_stops_its_owner_rather_than_unwind() {
    static SEEN: OnceLock<u32> = OnceLock::new();
    assert!(panic_of(|| (thread::pin(), thread::scope(|_| ())).1).contains("pinned"));
    let owner = thread::spawn(|| {
        let lent = alloc::boxed::Box::new(7);
        thread::scope(|scope| {
            parked(scope, || thread::sleep(HOUR).map_err(|_| SEEN.set(*lent)));
            core::mem::forget(thread::pin());
        });
    });
    assert_eq!((stop_cause(owner), *SEEN.wait()), (Some(StopCause::Abort), 7));
}
