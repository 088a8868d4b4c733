//! The monitor: a waiter that leaves early takes nobody's wake-up with it.

use std::sync::Arc;

use crate::arch::{Instant, clock};
use crate::atomic::Ordering;
use crate::sched::block::Block;
use crate::sched::monitor::Monitor;
use crate::sched::state::Signal;
use crate::sched::wait::{ParkReason, Wait, WaitError};
use crate::{beside, check};

const WAIT: Wait = Wait::new(ParkReason::Lock);

struct Semaphore {
    permits: Monitor<u32>,
    patient: Arc<Block>,
    impatient: Arc<Block>,
}

impl Semaphore {
    fn new() -> Arc<Self> {
        Arc::new(Self { permits: Monitor::new(0), patient: Block::new(), impatient: Block::new() })
    }

    fn acquire(&self, wait: Wait) -> Result<(), WaitError> {
        self.permits.lock().wait_for(0, wait, |permits| permits.checked_sub(1).map(|left| **permits = left))
    }

    fn release(&self) {
        let mut permits = self.permits.lock();
        *permits += 1;
        permits.wake_one(0);
    }
}

/// Two threads want one permit. One of them `competes` for it, and `disturb` then races with the release.
fn the_patient_waiter_gets_the_permit(compete: fn(&Semaphore), disturb: fn(&Block)) {
    check(2, move || {
        clock::now();
        let shared = Semaphore::new();
        let impatient = beside(&shared, move |shared| {
            shared.impatient.mount();
            compete(shared);
        });
        let patient = beside(&shared, |shared| {
            shared.patient.mount();
            shared.acquire(WAIT).unwrap();
        });
        disturb(&shared.impatient);
        shared.release();
        [impatient, patient].into_iter().for_each(|thread| thread.join().unwrap());
        let permits = shared.permits.lock();
        assert!(*permits == 0 && !permits.has_waiters(0));
    });
}

#[test]
fn an_interrupted_waiter_loses_no_wake_up() {
    let compete = |shared: &Semaphore| match shared.acquire(WAIT) {
        Ok(()) => shared.release(),
        Err(error) => assert!(error == WaitError::Interrupted && !shared.impatient.state.get().is_interrupted()),
    };
    the_patient_waiter_gets_the_permit(compete, |thread| thread.signal(Signal::Interrupt));
}

#[test]
fn a_waiter_that_times_out_loses_no_wake_up() {
    let compete = |shared: &Semaphore| match shared.acquire(WAIT.until(Some(Instant::from_nanos(1)))) {
        Ok(()) => shared.release(),
        Err(error) => assert_eq!(error, WaitError::TimedOut),
    };
    the_patient_waiter_gets_the_permit(compete, |thread| {
        clock::NOW.store(1, Ordering::Relaxed);
        thread.signal(Signal::Plain);
    });
}

#[test]
fn a_watch_knows_when_it_must_pass_a_wake_up_on() {
    let compete = |shared: &Semaphore| {
        let watch = shared.permits.lock().watch(0);
        if watch.cancel() {
            shared.permits.lock().wake_one(0);
        }
    };
    the_patient_waiter_gets_the_permit(compete, |_| {});
}

#[test]
fn the_watch_of_a_stopped_thread_is_passed_over() {
    check(2, || {
        let shared = Semaphore::new();
        shared.impatient.mount();
        std::mem::forget(shared.permits.lock().watch(0));
        shared.impatient.state.finish(None);
        let patient = beside(&shared, |shared| {
            shared.patient.mount();
            shared.acquire(WAIT)
        });
        shared.release();
        assert_eq!(patient.join().unwrap(), Ok(()));
    });
}
