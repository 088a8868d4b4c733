//! What the search for deadlocks finds, and what it must not.

use alloc::string::ToString;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use hata::diag::deadlocks;
use hata::sync::{Arc, Barrier, Mutex, ReentrantLock, RwLock, mpsc};
use hata::thread::{self, ParkReason, Thread, ThreadState};

use crate::support::*;

fn until_parked_for(reason: ParkReason, thread: &Thread) {
    until(|| thread.state() == ThreadState::Parked(reason));
}

/// The lengths of the cycles that `thread` is in. Other tests leave threads behind.
fn cycles_of(thread: &Thread) -> Vec<usize> {
    let found = deadlocks();
    let cycles = found.cycles().map(|cycle| cycle.map(Thread::id).collect::<Vec<_>>());
    cycles.filter(|cycle| cycle.contains(&thread.id())).map(|cycle| cycle.len()).collect()
}

#[hata::test]
fn a_long_ring_of_locks_is_one_cycle_without_the_threads_behind_it() {
    const COUNT: usize = 500;
    let locks = &(0..COUNT).map(|_| Mutex::new(())).collect::<Vec<_>>();
    let all = &Barrier::new(COUNT);
    thread::scope(|scope| {
        let step = |at: usize| drop((locks[at].lock(), all.wait(), locks[(at + 1) % COUNT].lock_interruptibly()));
        let ring: Vec<_> = (0..COUNT).map(|at| scope.spawn(move || step(at))).collect();
        ring.iter().for_each(|thread| until_parked_for(ParkReason::Lock, thread.thread()));
        let behind = parked(scope, || drop(locks[0].lock()));
        assert_eq!(cycles_of(ring[7].thread()), [COUNT]);
        assert!(cycles_of(behind.thread()).is_empty() && deadlocks().to_string().contains("and 484 more threads"));
        ring[0].thread().interrupt();
    });
}

#[hata::test]
fn a_cycle_may_lead_through_a_join_a_scope_and_a_lock_on_a_stack() {
    let (to_test, innermost) = mpsc::channel();
    let outermost = thread::spawn(move || {
        let lock = ReentrantLock::new(());
        let _held = lock.lock();
        thread::scope(|scope| {
            let ask = || (to_test.send(thread::current()), drop(lock.lock_interruptibly()));
            scope.spawn(move || thread::scope(|scope| scope.spawn(ask).join().is_ok()));
        });
    });
    let innermost = innermost.recv().unwrap();
    until(|| cycles_of(&innermost) == [3]);
    let report = deadlocks().to_string();
    assert!(["to join thread", "the end of a scope", "for Lock@"].iter().all(|it| report.contains(it)), "{report}");
    innermost.interrupt();
    outermost.join().unwrap();
}

#[hata::test]
fn two_threads_that_join_each_other_are_a_cycle() {
    let (sender, receiver) = mpsc::channel::<thread::JoinHandle<()>>();
    let first = thread::spawn(move || _ = receiver.recv().unwrap().wait());
    let thread = first.thread().clone();
    sender.send(thread::spawn(|| first.join().unwrap())).unwrap();
    until(|| cycles_of(&thread) == [2]);
    thread.interrupt();
}

#[hata::test]
fn a_second_read_behind_a_waiting_writer_is_a_cycle() {
    let lock = RwLock::new(());
    let _innocent = lock.read();
    thread::scope(|scope| {
        let reader = parked(scope, || drop((lock.read(), thread::park(), lock.read_interruptibly())));
        let writer = parked(scope, || drop(lock.write_interruptibly()));
        assert!(cycles_of(writer.thread()).is_empty());
        reader.thread().unpark();
        until_parked_for(ParkReason::Lock, reader.thread());
        assert_eq!(cycles_of(writer.thread()), [2]);
        writer.thread().interrupt();
    });
}

#[hata::test]
fn a_wait_with_a_time_out_is_no_deadlock() {
    let (a, b, both) = (Mutex::new(()), Mutex::new(()), Barrier::new(2));
    thread::scope(|scope| {
        let patient = scope.spawn(|| drop((a.lock(), both.wait(), b.lock())));
        let timed = scope.spawn(|| drop((b.lock(), both.wait(), a.lock_timeout(HOUR))));
        [&patient, &timed].iter().for_each(|it| until_parked_for(ParkReason::Lock, it.thread()));
        assert!(cycles_of(patient.thread()).is_empty());
        timed.thread().interrupt();
    });
}

#[hata::test]
fn a_lock_whose_holder_has_ended_and_a_park_that_nobody_can_end_are_leaks() {
    let leaked = |name: &str| deadlocks().leaked().find(|thread| thread.name() == Some(name)).cloned();
    let lock = Arc::new(Mutex::new(()));
    elsewhere(|| core::mem::forget(lock.lock()));
    let waiter = named("waiter", move || drop(lock.lock_interruptibly()));
    until_parked(waiter.thread());
    leaked("waiter").unwrap().interrupt();
    waiter.join().unwrap();

    let parker = named("parker", thread::park);
    until_parked(parker.thread());
    assert!(leaked("parker").is_none());
    drop(parker);
    until(|| leaked("parker").map(|parker| parker.unpark()).is_some());
}

#[hata::test(alone)]
fn threads_that_contend_in_changing_orders_are_never_reported_and_lose_no_wake_up() {
    let (locks, shared, done) = ([const { Mutex::new(()) }; 3], RwLock::new(()), AtomicBool::new(false));
    let contend = |number: usize| {
        while !done.load(Relaxed) {
            // Each waits for the others in turn, so edges that are seen at different moments make cycles.
            for lock in locks.iter().cycle().skip(number).take(locks.len()) {
                drop((lock.lock(), thread::yield_now()));
            }
            match number % 2 {
                0 => drop((shared.read(), elsewhere(|| drop(locks[0].lock())))),
                _ => drop((shared.write(), thread::spawn(thread::yield_now).join())),
            }
        }
    };
    thread::scope(|scope| {
        (0..8).for_each(|number| drop(scope.spawn(move || contend(number))));
        let report = (0..guest_tests::scale(600, 20_000))
            .map(|_| (thread::yield_now(), deadlocks()).1)
            .find(|found| !found.is_empty());
        done.store(true, Relaxed);
        assert!(report.is_none(), "{report:?}");
    });
}

#[hata::test]
fn a_destructor_that_waits_for_a_lock_leaves_its_threads_result_whole() {
    static LOCK: Mutex<()> = Mutex::new(());
    struct Locks;
    impl Drop for Locks {
        fn drop(&mut self) {
            drop(LOCK.lock());
        }
    }
    hata::thread_local!(static LOCAL: Locks = Locks);
    let held = LOCK.lock();
    let thread = thread::spawn(|| LOCAL.with(|_| [1_usize, 2, 3]));
    until_parked(thread.thread());
    drop(held);
    assert_eq!(thread.join().unwrap(), [1, 2, 3]);
}
