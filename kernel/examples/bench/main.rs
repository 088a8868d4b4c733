//! The workloads of `qemu-tests/peers` on Hata, in the same shapes and sampled in the same way.
//!
//! `cargo hata run --release --example bench -- [--verbose] [NAME...] [SECONDS]` prints a line of JSON for each
//! workload. `--verbose` adds every sample.

#![no_std]
#![no_main]

extern crate alloc;

mod compute;
mod disk;
mod heap;
mod http;
mod parks;
mod primitives;
mod sampler;
mod scopes;
mod sync;
mod threads;

use alloc::vec::Vec;

use hata::process::ExitCode;
use hata::time::{Duration, Instant};
use hata::{env, eprintln, println, thread};
use sampler::Sampler;

const GROUPS: &[&[Workload]] = &[
    threads::WORKLOADS,
    sync::WORKLOADS,
    parks::WORKLOADS,
    scopes::WORKLOADS,
    heap::WORKLOADS,
    compute::WORKLOADS,
    disk::WORKLOADS,
    http::WORKLOADS,
    primitives::WORKLOADS,
    &[BOOT],
];

/// The host times this line from the start of QEMU.
const BOOT: Workload = Workload { name: "boot", method: Method::Hosted(|| println!("start")) };

const DEFAULT_BUDGET: Duration = Duration::from_secs(2);

struct Workload {
    name: &'static str,
    method: Method,
}

enum Method {
    /// Sampled until the time is up, each time on a new thread.
    Repeated { unit: &'static str, sample: fn() -> f64 },
    /// Sets up what its samples share, and takes them itself.
    Staged { unit: &'static str, run: fn(&mut Sampler) },
    /// Sampled once, since a second sample would reuse the first one's memory. So it runs only when it is named.
    Once { unit: &'static str, sample: fn() -> f64 },
    /// Measured by the host, so it runs only when it is named.
    Hosted(fn()),
}

impl Workload {
    const fn timed(name: &'static str, unit: &'static str, sample: fn() -> f64) -> Self {
        Self { name, method: Method::Repeated { unit, sample } }
    }

    const fn staged(name: &'static str, unit: &'static str, run: fn(&mut Sampler)) -> Self {
        Self { name, method: Method::Staged { unit, run } }
    }

    const fn once(name: &'static str, unit: &'static str, sample: fn() -> f64) -> Self {
        Self { name, method: Method::Once { unit, sample } }
    }

    fn run(&self, budget: Duration, verbose: bool) {
        let name = self.name;
        let mut sampler = Sampler::new(name, budget, verbose);
        let unit = match self.method {
            Method::Repeated { unit, sample } => {
                sampler.repeat(|| thread::spawn(sample).join().expect("the workload failed"));
                unit
            }
            Method::Staged { unit, run } => {
                run(&mut sampler);
                unit
            }
            Method::Once { unit, sample } => {
                sampler.record(sample());
                unit
            }
            Method::Hosted(serve) => return serve(),
        };
        let (smp, value) = (cores(), sampler.settled_median());
        println!(r#"{{"system": "hata", "workload": "{name}", "smp": {smp}, "value": {value:.2}, "unit": "{unit}"}}"#);
    }
}

#[hata::main]
fn main() -> ExitCode {
    let all = || GROUPS.iter().copied().flatten();
    let (mut chosen, mut budget, mut verbose) = (Vec::new(), DEFAULT_BUDGET, false);
    for arg in env::args().skip(1) {
        if arg == "--verbose" {
            verbose = true;
        } else if let Some(seconds) = arg.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()) {
            budget = seconds;
        } else if let Some(workload) = all().find(|workload| workload.name == arg) {
            chosen.push(workload);
        } else {
            let names: Vec<_> = all().map(|workload| workload.name).collect();
            eprintln!("no workload is called {arg}; choose from {}", names.join(", "));
            return ExitCode::FAILURE;
        }
    }
    if chosen.is_empty() {
        chosen.extend(all().filter(|workload| !matches!(workload.method, Method::Once { .. } | Method::Hosted(_))));
        chosen.retain(|workload| !workload.name.starts_with("disk_") || hata::block::count() != 0);
    }
    chosen.into_iter().for_each(|workload| workload.run(budget, verbose));
    ExitCode::SUCCESS
}

/// Runs `body(0..n)` on `n` threads and sums the results.
fn fork_join(n: usize, body: impl Fn(usize) -> usize + Copy + Send + 'static) -> usize {
    let threads: Vec<_> = (0..n).map(|i| thread::spawn(move || body(i))).collect();
    threads.into_iter().map(|thread| thread.join().unwrap()).sum()
}

fn cores() -> usize {
    thread::available_parallelism().unwrap().get()
}

fn ns_per(start: Instant, ops: usize) -> f64 {
    start.elapsed().as_nanos() as f64 / ops as f64
}

fn ms(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1000.0
}

fn sum_below(n: usize) -> usize {
    n * (n - 1) / 2
}

/// Thirty-two bits that look random. Every peer has the same function, so that all make the same choices.
#[inline(always)]
fn scramble(n: usize) -> usize {
    const GOLDEN_RATIO: usize = 0x9e37_79b9_7f4a_7c15;
    let once = n.wrapping_mul(GOLDEN_RATIO);
    (once ^ once >> 32).wrapping_mul(GOLDEN_RATIO) >> 32
}

/// A choice from `0..bound` that looks random.
#[inline(always)]
fn pick(seed: usize, bound: usize) -> usize {
    (scramble(seed) * bound) >> 32
}
