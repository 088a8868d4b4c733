//! Tasks that allocate or compute.

use std::time::Instant;

use peer::compute::{Hogs, LEAVES, NAP, NAPS, SUM_OF_LEAVES, leaf};
use peer::heap::{self, BATCH, BATCHES, BATCHES_IN_FLIGHT, REPLACEMENTS, TABLES};
use peer::{Sampler, ms, ns_per, pick, sum_below};

pub async fn alloc_remote() -> f64 {
    let (sender, mut receiver) = tokio::sync::mpsc::channel(BATCHES_IN_FLIGHT);
    let (mut sum, start) = (0, Instant::now());
    tokio::spawn(async move {
        for _ in 0..BATCHES {
            sender.send(heap::batch()).await.unwrap();
        }
    });
    while let Some(batch) = receiver.recv().await {
        sum += heap::sum_and_free(batch);
    }
    assert_eq!(sum, BATCHES * sum_below(BATCH));
    ns_per(start, BATCHES * BATCH)
}

pub async fn alloc_mixed() {
    let (mut tables, mut round, mut sampler) = (heap::tables(), 0, Sampler::start());
    while sampler.wants_more() {
        let (mut tasks, start) = (Vec::new(), Instant::now());
        for table in tables.drain(..) {
            round += 1;
            tasks.push(tokio::spawn(async move { heap::churn(table, round) }));
        }
        for task in tasks {
            tables.push(task.await.unwrap());
        }
        sampler.record(ns_per(start, TABLES * REPLACEMENTS));
    }
}

pub async fn tree() -> f64 {
    let start = Instant::now();
    assert_eq!(subtree(0, LEAVES).await, SUM_OF_LEAVES);
    ms(start)
}

/// A loop, where the others recurse on the part that they keep: that would box a future at each level.
#[expect(clippy::manual_async_fn, reason = "recursion needs the explicit Send bound")]
fn subtree(mut first: usize, mut size: usize) -> impl Future<Output = usize> + Send {
    async move {
        let mut children = Vec::new();
        while size > 1 {
            let given = 1 + pick(first + size, size / 4);
            children.push(tokio::spawn(subtree(first, given)));
            (first, size) = (first + given, size - given);
        }
        let mut sum = leaf(first);
        for child in children {
            sum += child.await.unwrap();
        }
        sum
    }
}

pub async fn lateness() -> f64 {
    let (hogs, mut naps) = (Hogs::start(), Vec::new());
    for _ in 0..NAPS {
        let start = Instant::now();
        tokio::time::sleep(NAP).await;
        naps.push(start.elapsed());
    }
    hogs.finish(naps)
}
