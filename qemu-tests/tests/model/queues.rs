//! A carrier's run queue.

use std::collections::VecDeque;
use std::num::NonZero;
use std::ptr::NonNull;
use std::sync::Arc;

use crate::sched::run_queue::RunQueue;
use crate::{beside, check};

fn thread(number: usize) -> NonNull<u8> {
    NonNull::without_provenance(NonZero::new(number).unwrap())
}

fn number(thread: NonNull<u8>) -> usize {
    thread.addr().get()
}

#[test]
fn every_thread_is_taken_once_by_the_owner_or_a_thief() {
    check(2, || {
        let queue = Arc::new(RunQueue::<u8, 2>::new());
        // SAFETY: only this thread is the owner.
        let (owner, mut taken) = (unsafe { queue.owner() }, Vec::new());
        assert!(owner.push(thread(1)));
        let thief = beside(&queue, |queue| Vec::from_iter(queue.steal().map(number)));
        let position = owner.next_position();
        assert!(owner.push(thread(2)));
        taken.extend(owner.claim(position, thread(2)));
        taken.extend((!owner.push(thread(3))).then_some(thread(3)));
        taken.extend(owner.replace_next(thread(4)));
        taken.extend(std::iter::from_fn(|| owner.take_next().or_else(|| owner.pop())));
        let mut taken: Vec<_> = taken.into_iter().map(number).collect();
        taken.extend(thief.join().unwrap());
        taken.sort_unstable();
        assert_eq!(taken, [1, 2, 3, 4]);
    });
}

#[test]
fn threads_come_out_in_order_whatever_holes_are_made() {
    check(0, || {
        let (queue, mut expected, mut random) =
            (RunQueue::<u8, 8>::new(), VecDeque::new(), fastrand::Rng::with_seed(1));
        // SAFETY: only this thread is the owner.
        let owner = unsafe { queue.owner() };
        for next in 1..60 {
            let position = owner.next_position();
            match random.u8(..6) {
                0 => assert_eq!(owner.pop().map(number), expected.pop_front().map(|(number, _)| number)),
                1 => assert_eq!(queue.steal().next().map(number), expected.pop_front().map(|(number, _)| number)),
                2 if !expected.is_empty() => {
                    let (wanted, position) = expected.remove(random.usize(..expected.len())).unwrap();
                    assert_eq!(owner.claim(position, thread(wanted)), Some(thread(wanted)));
                }
                _ => expected.extend(owner.push(thread(next)).then_some((next, position))),
            }
        }
        assert_eq!(queue.count(usize::MAX), expected.len());
    });
}
