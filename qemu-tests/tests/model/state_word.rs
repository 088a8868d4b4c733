//! A thread's state word: park, unpark, time-out, interrupt, join and detach.

use std::sync::Arc;

use loom::cell::UnsafeCell;

use crate::sched::block::Block;
use crate::sched::state::{Signal, State};
use crate::{beside, check};

#[test]
fn racing_wakers_lose_no_signal_and_queue_the_thread_once() {
    check(1, || {
        let thread = Block::new();
        let wakers =
            [Signal::Plain, Signal::Permit, Signal::Interrupt].map(|it| beside(&thread, move |to| to.signal(it)));
        while !thread.state.take_permit() {
            thread.park();
        }
        while !thread.state.take_interrupt() {
            thread.park();
        }
        wakers.into_iter().for_each(|waker| waker.join().unwrap());
        assert!(!thread.state.take_permit() && !thread.state.take_interrupt() && !thread.state.get().is_parked());
    });
}

#[test]
fn a_cancellation_outlasts_the_clearing_of_an_interrupt() {
    check(3, || {
        let thread = Block::new();
        thread.signal(Signal::Interrupt);
        let scope = beside(&thread, |thread| thread.signal(Signal::Cancel));
        assert!(thread.state.take_interrupt());
        scope.join().unwrap();
        assert!(thread.state.take_interrupt() && thread.state.take_interrupt());
    });
}

#[test]
fn a_joiner_is_signalled_just_if_it_stays_for_the_signal() {
    for times_out in [false, true] {
        check(4, move || {
            let threads = Arc::new((Block::new(), State::new()));
            let (joiner, child) = &*threads;
            let finisher = beside(&threads, |(joiner, child)| {
                if child.finish(None).has_joiner() {
                    joiner.signal(Signal::Joined);
                }
            });
            let stays = child.add_joiner() && !(times_out && child.remove_joiner());
            while stays && !joiner.state.get().join_parity() {
                joiner.park();
            }
            assert!(times_out || child.get().is_done());
            finisher.join().unwrap();
            assert_eq!(joiner.state.get().join_parity(), stays);
        });
    }
}

#[test]
fn a_detached_result_is_dropped_once_and_the_block_freed_once() {
    struct Shared(State, UnsafeCell<Option<u8>>);
    // SAFETY: the state word is meant to guard the cell, and `loom` fails the test if it does not.
    unsafe impl Sync for Shared {}

    impl Shared {
        fn replace(&self, value: Option<u8>) -> bool {
            // SAFETY: as above.
            self.1.with_mut(|cell| unsafe { cell.replace(value) }).is_some()
        }
    }

    check(4, || {
        let shared = Arc::new(Shared(State::new(), UnsafeCell::new(None)));
        let thread = beside(&shared, |shared| {
            shared.replace(Some(1));
            let dropped = shared.0.publish(false).is_detached() && shared.replace(None);
            (dropped, shared.0.finish(None).references() == 1)
        });
        let (dropped, freed) = (shared.0.detach().has_result() && shared.replace(None), shared.0.drop_reference());
        assert_eq!(thread.join().unwrap(), (!dropped, !freed));
    });
}
