//! The idle protocol: no thread stays queued while every other carrier is halted for good.

use std::sync::Arc;

use crate::atomic::{AtomicBool, AtomicUsize, Ordering::*, fence};
use crate::sched::Doorbell;
use crate::sched::idle::{Backlog, Idle};
use crate::{beside, check};

struct Machine {
    idle: Idle,
    /// The queue of a carrier that is busy for ever.
    queued: AtomicUsize,
    interrupts: [Doorbell; 2],
    /// Each carrier naps at most once, which keeps the model finite.
    has_napped: [AtomicBool; 2],
}

impl Machine {
    fn backlog(&self) -> Backlog {
        Backlog::of(self.queued.load(Relaxed))
    }

    fn announce(&self) {
        if self.idle.wants_waking(|| self.backlog())
            && let Some(core) = self.idle.claim_sleeper()
        {
            self.interrupts[core].ring();
        }
    }

    /// Does what an idle carrier does until it has a thread, which then keeps it for ever.
    fn find_work(&self, core: usize, saw_hand_offs: bool) {
        self.idle.start_search();
        while self.queued.fetch_update(Relaxed, Relaxed, |queued| queued.checked_sub(1)).is_err() {
            let saw_hand_offs = saw_hand_offs && !self.has_napped[core].swap(true, Relaxed);
            let halt = |watching: bool| {
                if !watching {
                    self.interrupts[core].wait();
                }
            };
            self.idle.sleep(core, saw_hand_offs, || self.backlog(), halt);
        }
        self.idle.end_search();
        self.announce();
    }
}

fn every_carrier_gets_a_thread(carriers: usize, saw_hand_offs: bool, preemptions: usize) {
    check(preemptions, move || {
        let (interrupts, has_napped) = Default::default();
        let machine = Arc::new(Machine { idle: Idle::new(), queued: AtomicUsize::new(0), interrupts, has_napped });
        let start = |core| beside(&machine, move |machine| machine.find_work(core, saw_hand_offs && core == 0));
        let idlers: Vec<_> = (0..carriers).map(start).collect();
        for _ in 0..carriers {
            machine.queued.fetch_add(1, Relaxed);
            fence(SeqCst);
            machine.announce();
        }
        idlers.into_iter().for_each(|idler| idler.join().unwrap());
        assert_eq!(machine.backlog(), Backlog::Empty);
    });
}

#[test]
fn a_carrier_that_is_going_to_sleep_finds_a_new_thread() {
    every_carrier_gets_a_thread(1, false, 5);
}

#[test]
fn a_watcher_finds_the_lone_thread_that_woke_nobody() {
    every_carrier_gets_a_thread(1, true, 4);
}

#[test]
fn the_last_searcher_wakes_another_for_what_is_left() {
    every_carrier_gets_a_thread(2, false, 2);
    every_carrier_gets_a_thread(2, true, 1);
}
