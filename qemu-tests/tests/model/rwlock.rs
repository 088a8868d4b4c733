//! The reader-writer lock and its lanes, on the real monitor and mutex word. `loom` fails a run in which a write meets
//! another access, or in which a thread is left parked.

use std::sync::Arc;

use loom::cell::UnsafeCell;

use crate::sched::block::Block;
use crate::sched::state::Signal;
use crate::sched::{ParkReason, Wait, WaitError};
use crate::sync::raw_rwlock::RawRwLock;
use crate::{arch, beside, check};

const WAIT: Wait = Wait::new(ParkReason::Lock);

struct Counter {
    lock: RawRwLock,
    count: UnsafeCell<usize>,
    threads: [Arc<Block>; 3],
}

// SAFETY: the lock guards the count, which is what the models check.
unsafe impl Sync for Counter {}

impl Counter {
    /// The caller becomes thread 0, on core 0, whose lane is open. That of core 1 is closed.
    fn with_lanes() -> Arc<Self> {
        let threads = [(); 3].map(|()| Block::new());
        let counter = Arc::new(Self { lock: RawRwLock::new(1), count: UnsafeCell::new(0), threads });
        counter.mount(0, 0);
        assert_eq!(counter.read(), counter.read());
        counter
    }

    fn mount(&self, thread: usize, core: usize) -> &Self {
        self.threads[thread].mount();
        arch::CORE.with(|current| current.set(core));
        self
    }

    fn read(&self) -> usize {
        let _turn = self.lock.read(WAIT).unwrap();
        // SAFETY: `loom` checks that nobody writes.
        self.count.with(|count| unsafe { *count })
    }

    fn add(&self) -> Result<(), WaitError> {
        let _turn = self.lock.write(WAIT)?;
        // SAFETY: `loom` checks that the access is exclusive.
        self.count.with_mut(|count| unsafe { *count += 1 });
        Ok(())
    }
}

#[test]
fn a_writer_excludes_readers_in_lanes_and_on_the_list() {
    for core in [0, 1] {
        check(2, move || {
            let counter = Counter::with_lanes();
            let writer = beside(&counter, |counter| counter.mount(1, 1).add().unwrap());
            let reader = beside(&counter, move |counter| counter.mount(2, core).read());
            assert!(counter.read() <= counter.read());
            writer.join().unwrap();
            reader.join().unwrap();
            assert_eq!(counter.read(), 1);
        });
    }
}

#[test]
fn a_reader_between_two_writers_meets_neither() {
    check(2, || {
        let counter = Counter::with_lanes();
        let writers = [1, 2].map(|thread| beside(&counter, move |counter| counter.mount(thread, 1).add().unwrap()));
        assert!(counter.read() <= counter.read());
        writers.into_iter().for_each(|writer| writer.join().unwrap());
        assert_eq!(counter.read(), 2);
    });
}

#[test]
fn a_writer_that_gives_up_strands_nobody() {
    check(2, || {
        let counter = Counter::with_lanes();
        let turn = counter.lock.read(WAIT).unwrap();
        let impatient = beside(&counter, |counter| counter.mount(1, 1).add().is_ok());
        let reader = beside(&counter, |counter| counter.mount(2, 0).read());
        counter.threads[1].signal(Signal::Interrupt);
        drop(turn);
        reader.join().unwrap();
        let added = usize::from(impatient.join().unwrap());
        counter.add().unwrap();
        assert_eq!(counter.read(), added + 1);
    });
}
