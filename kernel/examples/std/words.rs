//! Counts the words of its input, with `crossbeam-channel`, `parking_lot` and `rayon`.
//!
//! `cargo hata run --example words --std < README.md`

use std::collections::HashMap;
use std::io::{self, BufRead};
use std::thread;

use parking_lot::Mutex;
use rayon::prelude::*;

const COUNTERS: usize = 100;
const SHOWN: usize = 10;

fn main() -> io::Result<()> {
    let counts = Mutex::new(HashMap::<String, u32>::new());
    let (sender, lines) = crossbeam_channel::bounded::<String>(0);
    thread::scope(|scope| {
        for _ in 0..COUNTERS {
            scope.spawn(|| {
                for line in &lines {
                    for word in line.split(|letter: char| !letter.is_alphabetic()).filter(|word| !word.is_empty()) {
                        *counts.lock().entry(word.to_lowercase()).or_default() += 1;
                    }
                }
            });
        }
        io::stdin().lock().lines().try_for_each(move |line| sender.send(line?).map_err(io::Error::other))
    })?;

    let mut counts: Vec<_> = counts.into_inner().into_iter().collect();
    counts.par_sort_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
    let total: u32 = counts.par_iter().map(|(_, count)| count).sum();
    let shares = counts.par_iter().map(|&(_, count)| f64::from(count) / f64::from(total));
    let entropy: f64 = shares.map(|share| -share * share.log2()).sum();
    println!("{total} words, {} different, {entropy:.3} bits each", counts.len());
    counts.iter().take(SHOWN).for_each(|(word, count)| println!("{count:6} {word}"));
    Ok(())
}
