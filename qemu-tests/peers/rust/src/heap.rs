//! The allocations of `alloc_remote` and `alloc_mixed`.

use crate::{pick, scramble};

pub const BATCHES: usize = 200;
pub const BATCH: usize = 1000;
pub const BATCHES_IN_FLIGHT: usize = 16;
pub const TABLES: usize = 4;
pub const REPLACEMENTS: usize = 50_000;
const LIVE_BLOCKS: usize = 10_000;
const SMALLEST: usize = 16;
const DOUBLINGS: usize = 11;

pub type Batch = Vec<Box<[usize; 8]>>;
pub type Table = Vec<Vec<u8>>;

pub fn batch() -> Batch {
    (0..BATCH).map(|n| Box::new([n; 8])).collect()
}

pub fn sum_and_free(batch: Batch) -> usize {
    batch.into_iter().map(|block| block[7]).sum()
}

pub fn tables() -> Vec<Table> {
    (0..TABLES).map(|_| (0..LIVE_BLOCKS).map(|slot| block(slot, slot)).collect()).collect()
}

/// Does the `round`th share of the replacements.
pub fn churn(mut table: Table, round: usize) -> Table {
    for seed in round * REPLACEMENTS..(round + 1) * REPLACEMENTS {
        let slot = pick(!seed, LIVE_BLOCKS);
        assert!(table[slot][0] == slot as u8);
        table[slot] = block(slot, seed);
    }
    table
}

#[inline(always)]
fn block(slot: usize, seed: usize) -> Vec<u8> {
    let random = scramble(seed);
    let least = SMALLEST << (random | 1 << DOUBLINGS).trailing_zeros();
    let mut block = Vec::with_capacity(least + (random >> (DOUBLINGS + 1) & (least - 1)));
    block.push(slot as u8);
    block
}
