//! The heap, stacks and registers keep what they are given.

use alloc::vec::Vec;
use core::hint::black_box;

use fastrand::Rng;
use guest_tests::at_depth;

use crate::api::{held, sync::Mutex};
use crate::round::{assert_pattern, crew, crew_with, dawdle, fill_pattern, pattern};

/// Blocks of every size are made on one thread and freed on another.
pub fn heap(rng: &mut Rng) {
    let (shelf, count) = ([const { Mutex::new((Vec::new(), 0)) }; 16], rng.usize(1..6));
    crew(rng, count, |_, rng| {
        for _ in 0..20 {
            let (bits, seed) = (rng.u32(3..12) + rng.u32(..7), rng.u64(..));
            let block = pattern(rng.usize(..1 << bits), seed);
            let (old, seed) = core::mem::replace(&mut *held(shelf[rng.usize(..shelf.len())].lock()), (block, seed));
            dawdle(rng);
            assert_pattern(&old, seed);
        }
    });
}

/// Threads write to their ancestors' stacks, at every depth and across page edges, while those are frozen.
pub fn borrows(rng: &mut Rng) {
    fn lend(rng: &mut Rng, generations: u32, lent: &mut [u8], seed: u64) {
        let (mut own, own_seed) = ([0; 6000], rng.u64(..));
        let (own, pieces) = (&mut own[..rng.usize(8..6000)], rng.usize(1..4));
        let piece = own.len().div_ceil(pieces);
        dawdle(rng);
        if generations > 0 {
            crew_with(rng, own.chunks_mut(piece).collect(), |part, rng| {
                let bits = rng.u32(4..17);
                at_depth(rng.usize(..1 << bits), &mut || lend(rng, generations - 1, part, own_seed));
            });
            own.chunks(piece).for_each(|part| assert_pattern(part, own_seed));
        }
        fill_pattern(lent, seed);
        dawdle(rng);
        assert_pattern(black_box(lent), seed);
    }
    let generations = rng.u32(1..4);
    lend(rng, generations, &mut [], 0);
}

/// A sum that lives in registers comes out the same however often it is preempted.
pub fn floats(rng: &mut Rng) {
    let sum = |start: f64| (0..3000).fold([start; 4], |sums, step| sums.map(|sum| sum * 0.999 + f64::from(step)));
    let count = rng.usize(2..5);
    crew(rng, count, |_, rng| {
        let start = rng.f64();
        assert_eq!(sum(black_box(start)), sum(black_box(start)));
    });
}
