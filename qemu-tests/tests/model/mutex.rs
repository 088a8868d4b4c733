//! The mutex word, on the real monitor. `loom` fails a run in which two threads touch the count at once, or in which
//! one is left parked.

use std::sync::Arc;

use loom::cell::UnsafeCell;

use crate::sched::block::Block;
use crate::sched::state::Signal;
use crate::sched::{self, ParkReason, Wait};
use crate::sync::raw_mutex::RawMutex;
use crate::{beside, check};

struct Counter {
    mutex: RawMutex,
    count: UnsafeCell<usize>,
    threads: [Arc<Block>; 3],
}

// SAFETY: the mutex guards the count, which is what the models check.
unsafe impl Sync for Counter {}

impl Counter {
    /// The caller becomes thread 0, and holds the lock.
    fn locked(fair: bool) -> Arc<Self> {
        let threads = [(); 3].map(|()| Block::new());
        let counter = Arc::new(Self { mutex: RawMutex::new(fair), count: UnsafeCell::new(0), threads });
        counter.threads[0].mount();
        counter.mutex.lock();
        counter
    }

    fn add_and_unlock(&self) -> usize {
        assert!(self.mutex.holder() == Some(sched::current_id()));
        // SAFETY: `loom` checks that the access is exclusive.
        let count = self.count.with_mut(|count| unsafe { count.replace(*count + 1) + 1 });
        self.mutex.unlock();
        count
    }

    fn add_as(&self, thread: usize) -> usize {
        self.threads[thread].mount();
        self.mutex.lock();
        self.add_and_unlock()
    }
}

#[test]
fn three_threads_exclude_each_other_and_all_get_through() {
    for fair in [false, true] {
        check(2, move || {
            let counter = Counter::locked(fair);
            let others = [1, 2].map(|thread| beside(&counter, move |counter| counter.add_as(thread)));
            counter.add_and_unlock();
            assert_eq!(others.map(|other| other.join().unwrap()).iter().sum::<usize>(), 2 + 3);
        });
    }
}

#[test]
fn a_waiter_that_is_interrupted_strands_nobody() {
    for fair in [false, true] {
        check(2, move || {
            let counter = Counter::locked(fair);
            let impatient = beside(&counter, |counter| {
                counter.threads[1].mount();
                counter.mutex.lock_within(Wait::new(ParkReason::Lock)).map(|()| counter.add_and_unlock()).is_ok()
            });
            let patient = beside(&counter, |counter| counter.add_as(2));
            counter.threads[1].signal(Signal::Interrupt);
            counter.add_and_unlock();
            patient.join().unwrap();
            let impatient = usize::from(impatient.join().unwrap());
            assert_eq!(counter.add_as(0), 3 + impatient);
        });
    }
}

#[test]
fn a_waiter_that_keeps_losing_to_a_barger_gets_the_lock_alone() {
    check(3, || {
        let counter = Counter::locked(false);
        let waiter = beside(&counter, |counter| counter.add_as(1));
        counter.add_and_unlock();
        (0..3).for_each(|_| _ = counter.add_as(0));
        waiter.join().unwrap();
        assert_eq!(counter.add_as(0), 6);
    });
}
