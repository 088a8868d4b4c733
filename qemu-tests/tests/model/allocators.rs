//! The frame bitmap, against an array of flags; and the size classes.

use crate::memory::bitmap::Bitmap;
use crate::memory::class;

#[test]
fn singles_are_the_lowest_and_runs_the_highest_that_are_free() {
    const FRAMES: usize = 1024;
    for seed in 0..20 {
        let (mut words, mut free, mut random) = ([0; FRAMES / 64], [false; FRAMES], fastrand::Rng::with_seed(seed));
        let (mut bitmap, mut taken) = (Bitmap::new(&mut words), vec![3..500, 530..FRAMES]);
        for _ in 0..1000 {
            if !taken.is_empty() && random.u8(..5) < 2 {
                let frames = taken.swap_remove(random.usize(..taken.len()));
                free[frames.clone()].fill(true);
                bitmap.release(frames);
                continue;
            }
            let (bits, align) = (random.u32(..8), if random.u8(..4) == 0 { 1 << random.u32(..6) } else { 1 });
            let length = random.usize(1..=1 << bits);
            let mut fits =
                (0..FRAMES - length + 1).step_by(align).filter(|&at| !free[at..at + length].contains(&false));
            let (found, expected) = match length * align {
                1 => (bitmap.take_lowest(), fits.next()),
                _ => (bitmap.take_run(length, align), fits.next_back()),
            };
            assert_eq!(found, expected, "seed {seed}: {length} frames aligned to {align}");
            taken.extend(found.map(|start| start..start + length).inspect(|frames| free[frames.clone()].fill(false)));
            assert_eq!(bitmap.free(), free.iter().filter(|&&free| free).count());
        }
    }
}

#[test]
fn a_class_is_big_enough_aligned_and_wastes_under_half() {
    for (size, align) in (1..5000).flat_map(|size| (0..13).map(move |bits| (size, 1 << bits))) {
        match class::of(size, align).map(|class| class::SIZES[class]) {
            Some(chosen) if align <= class::GRAIN => assert!((size..2 * size + class::GRAIN).contains(&chosen)),
            Some(chosen) => assert!(chosen >= size && chosen.is_multiple_of(align), "{size} aligned to {align}"),
            None => assert!(size > class::MAX_SIZE || align > class::GRAIN),
        }
    }
}
