//! The allocator.

use alloc::alloc::{Layout, alloc, dealloc};
use alloc::vec::Vec;
use core::hint::black_box;

use fastrand::Rng;
use guest_tests::{scale, wait_until};
use hata::{diag, settings, thread};

struct Filled {
    bytes: &'static mut [u8],
    layout: Layout,
}

impl Filled {
    fn new(random: &mut Rng) -> Self {
        let (size_bits, align_bits) = (4 + random.usize(..13), random.usize(..14).saturating_sub(random.usize(..14)));
        let layout = Layout::from_size_align(1 + random.usize(..1 << size_bits), 1 << align_bits).unwrap();
        // SAFETY: the size is not zero, and the block is filled before it is read.
        let bytes = unsafe {
            let block = alloc(layout);
            assert!(!block.is_null() && block.addr().is_multiple_of(layout.align()), "{layout:?} is at {block:?}");
            block.write_bytes(layout.size() as u8, layout.size());
            core::slice::from_raw_parts_mut(block, layout.size())
        };
        Self { bytes, layout }
    }
}

impl Drop for Filled {
    fn drop(&mut self) {
        assert!(self.bytes.iter().all(|&byte| byte == self.layout.size() as u8), "{:?} was overwritten", self.layout);
        // SAFETY: it came from `alloc` with this layout.
        unsafe { dealloc(self.bytes.as_mut_ptr(), self.layout) }
    }
}

#[hata::test(alone)]
fn blocks_of_every_shape_stay_apart_and_their_memory_comes_back() {
    let before = diag::memory().free_bytes;
    let churn = |seed| {
        let mut random = Rng::with_seed(seed);
        let mut blocks: Vec<_> = (0..300).map(|_| Filled::new(&mut random)).collect();
        for _ in 0..scale(1000, 100_000) {
            let index = random.usize(..blocks.len());
            blocks[index] = Filled::new(&mut random);
        }
        blocks
    };
    let threads: Vec<_> = (0..4).map(|seed| thread::spawn(move || churn(seed))).collect();
    threads.into_iter().for_each(|thread| drop(thread.join().unwrap()));
    wait_until(|| diag::memory().free_bytes + settings::cores() * (768 << 10) > before);
}

#[hata::test]
fn copies_and_fills_are_right_at_every_length_and_overlap() {
    let original: [u8; 300] = core::array::from_fn(|index| index as u8 ^ 0x5a);
    for (length, from, to) in (0..140).flat_map(|n| [(n, 40, 0), (n, 40, 39), (n, 40, 41), (n, 3, 70), (n, 0, 150)]) {
        let (mut copied, mut filled) = (original, original);
        copied.copy_within(from..from + black_box(length), to);
        filled[to..to + black_box(length)].fill(0xff);
        for index in 0..original.len() {
            let inside = (to..to + length).contains(&index);
            assert_eq!(copied[index], original[if inside { index - to + from } else { index }]);
            assert_eq!(filled[index], if inside { 0xff } else { original[index] });
        }
    }
}

#[hata::test(alone)]
fn one_block_can_take_most_of_ram() {
    let mut block = Vec::<u8>::new();
    assert!(block.try_reserve_exact(diag::memory().total_bytes).is_err());
    assert!(block.try_reserve_exact(diag::memory().free_bytes / 10 * 8).is_ok());
}
