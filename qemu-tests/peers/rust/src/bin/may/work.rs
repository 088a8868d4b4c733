//! Coroutines that allocate or compute.

use std::time::Instant;

use may::sync::{Semphore, spsc};
use may::{coroutine, go};
use peer::compute::{Hogs, LEAVES, NAP, NAPS, SUM_OF_LEAVES, leaf};
use peer::heap::{self, BATCH, BATCHES, BATCHES_IN_FLIGHT, REPLACEMENTS, TABLES};
use peer::{ms, ns_per, pick, sum_below};

pub fn alloc_remote() -> f64 {
    let ((sender, receiver), room) = (spsc::channel(), &*Box::leak(Box::new(Semphore::new(BATCHES_IN_FLIGHT))));
    let start = Instant::now();
    go!(move || {
        for _ in 0..BATCHES {
            let batch = heap::batch();
            room.wait();
            sender.send(batch).unwrap();
        }
    });
    let sum: usize = receiver.iter().inspect(|_| room.post()).map(heap::sum_and_free).sum();
    assert_eq!(sum, BATCHES * sum_below(BATCH));
    ns_per(start, BATCHES * BATCH)
}

pub fn alloc_mixed() {
    let (mut tables, mut rounds) = (heap::tables(), 1..);
    peer::repeat(|| {
        let start = Instant::now();
        let churn = |(table, round)| go!(move || heap::churn(table, round));
        let threads: Vec<_> = tables.drain(..).zip(&mut rounds).map(churn).collect();
        tables.extend(threads.into_iter().map(|thread| thread.join().unwrap()));
        ns_per(start, TABLES * REPLACEMENTS)
    });
}

pub fn tree() -> f64 {
    let start = Instant::now();
    assert_eq!(subtree(0, LEAVES), SUM_OF_LEAVES);
    ms(start)
}

fn subtree(first: usize, size: usize) -> usize {
    if size == 1 {
        return leaf(first);
    }
    let given = 1 + pick(first + size, size / 4);
    let child = go!(move || subtree(first, given));
    subtree(first + given, size - given) + child.join().unwrap()
}

pub fn lateness() -> f64 {
    let nap = |_| {
        let start = Instant::now();
        coroutine::sleep(NAP);
        start.elapsed()
    };
    Hogs::start().finish((0..NAPS).map(nap).collect())
}
