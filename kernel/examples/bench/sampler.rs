//! How many samples a workload gets, and which of them count. The peers follow the same rules.

use alloc::vec::Vec;

use hata::println;
use hata::time::{Duration, Instant};

const MIN_SAMPLES: usize = 4;
const MAX_SAMPLES: usize = 400;
/// A workload whose samples take this long makes do with fewer than [`MIN_SAMPLES`].
const TOO_SLOW: Duration = Duration::from_secs(6);

pub struct Sampler {
    name: &'static str,
    budget: Duration,
    verbose: bool,
    samples: Vec<f64>,
}

impl Sampler {
    pub fn new(name: &'static str, budget: Duration, verbose: bool) -> Self {
        Self { name, budget, verbose, samples: Vec::new() }
    }

    pub fn record(&mut self, value: f64) {
        if self.verbose {
            println!("sample {} {value:.2}", self.name);
        }
        self.samples.push(value);
    }

    /// Takes samples until the time is up.
    pub fn repeat(&mut self, mut sample: impl FnMut() -> f64) {
        let start = Instant::now();
        while match self.count() {
            0 => true,
            count @ 1..MIN_SAMPLES => start.elapsed() < TOO_SLOW * count as u32,
            MIN_SAMPLES..MAX_SAMPLES => start.elapsed() < self.budget,
            _ => false,
        } {
            self.record(sample());
        }
    }

    pub fn count(&self) -> usize {
        self.samples.len()
    }

    /// The first half of the samples is warm-up, unless that would leave fewer than three; the very first always is.
    pub fn settled_median(mut self) -> f64 {
        let count = self.count();
        let warm_up = (count / 2).min(count.saturating_sub(3)).max(1).min(count - 1);
        let settled = &mut self.samples[warm_up..];
        settled.sort_by(f64::total_cmp);
        settled[(settled.len() - 1) / 2].midpoint(settled[settled.len() / 2])
    }
}
