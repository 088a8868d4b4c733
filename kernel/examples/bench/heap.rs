//! Allocating and freeing.

use alloc::boxed::Box;
use alloc::vec::Vec;

use hata::sync::mpsc;
use hata::thread;
use hata::time::Instant;

use crate::{Sampler, Workload, ns_per, pick, scramble, sum_below};

pub const WORKLOADS: &[Workload] = &[
    Workload::timed("alloc_remote", "ns/block", || remote(200, 1000)),
    Workload::staged("alloc_mixed", "ns/block", |sampler| mixed(sampler, 4, 50_000)),
];

const BATCHES_IN_FLIGHT: usize = 16;
const LIVE_BLOCKS: usize = 10_000;
const SMALLEST: usize = 16;
const DOUBLINGS: usize = 11;

/// One thread allocates blocks of 64 bytes, and another frees them. A batch is long enough to keep two cores busy.
fn remote(batches: usize, each: usize) -> f64 {
    let (sender, receiver) = mpsc::sync_channel::<Vec<_>>(BATCHES_IN_FLIGHT);
    let start = Instant::now();
    let producer = thread::spawn(move || {
        (0..batches).for_each(|_| sender.send((0..each).map(|n| Box::new([n; 8])).collect()).unwrap());
    });
    let sum: usize = receiver.iter().flatten().map(|block| block[7]).sum();
    producer.join().unwrap();
    assert_eq!(sum, batches * sum_below(each));
    ns_per(start, batches * each)
}

/// Each thread replaces blocks at random in a table that lasts for the whole run.
fn mixed(sampler: &mut Sampler, threads: usize, each: usize) {
    let table = || (0..LIVE_BLOCKS).map(|slot| block(slot, slot)).collect::<Vec<_>>();
    let (mut tables, mut seed): (Vec<_>, _) = ((0..threads).map(|_| table()).collect(), 0);
    sampler.repeat(|| {
        let start = Instant::now();
        thread::scope(|scope| {
            for table in &mut tables {
                seed += each;
                scope.spawn(move || (seed..seed + each).for_each(|seed| replace(table, seed)));
            }
        });
        ns_per(start, threads * each)
    });
}

#[inline(always)]
fn replace(table: &mut [Vec<u8>], seed: usize) {
    let slot = pick(!seed, LIVE_BLOCKS);
    assert!(table[slot][0] == slot as u8);
    table[slot] = block(slot, seed);
}

/// From 16 bytes to 64 KiB, each doubling half as likely as the last. Only its first byte is written.
#[inline(always)]
fn block(slot: usize, seed: usize) -> Vec<u8> {
    let random = scramble(seed);
    let least = SMALLEST << (random | 1 << DOUBLINGS).trailing_zeros();
    let mut block = Vec::with_capacity(least + (random >> (DOUBLINGS + 1) & (least - 1)));
    block.push(slot as u8);
    block
}
