//! The workloads of `qemu-tests/peers` on Hata, in the same shapes and sampled in the same way.
//!
//! `cargo hata run --release --example bench -- [--verbose] [NAME...] [SECONDS]` prints a line of JSON for each
//! workload. `--verbose` adds every sample.

#![no_std]
#![no_main]

extern crate alloc;

mod disk;
mod http;
mod primitives;
mod sync;
mod threads;

use alloc::vec::Vec;

use hata::process::ExitCode;
use hata::time::{Duration, Instant};
use hata::{env, eprintln, println, thread};

const GROUPS: &[&[Workload]] =
    &[threads::WORKLOADS, sync::WORKLOADS, disk::WORKLOADS, http::WORKLOADS, primitives::WORKLOADS, &[BOOT]];

/// The host times this line from the start of QEMU.
const BOOT: Workload = Workload { name: "boot", method: Method::Hosted(|| println!("start")) };

const DEFAULT_BUDGET: Duration = Duration::from_secs(2);
const MIN_SAMPLES: usize = 4;
const MAX_SAMPLES: usize = 400;

struct Workload {
    name: &'static str,
    method: Method,
}

enum Method {
    /// Sampled until the time is up.
    Repeated { unit: &'static str, sample: fn() -> f64 },
    /// Sampled once, since a second sample would reuse the first one's memory.
    Once { unit: &'static str, sample: fn() -> f64 },
    /// Measured by the host, so it runs only when it is named.
    Hosted(fn()),
}

impl Workload {
    const fn timed(name: &'static str, unit: &'static str, sample: fn() -> f64) -> Self {
        Self { name, method: Method::Repeated { unit, sample } }
    }

    fn run(&self, budget: Duration, verbose: bool) {
        let name = self.name;
        let (unit, sample, most) = match self.method {
            Method::Repeated { unit, sample } => (unit, sample, MAX_SAMPLES),
            Method::Once { unit, sample } => (unit, sample, 1),
            Method::Hosted(serve) => return serve(),
        };
        let (start, mut samples) = (Instant::now(), Vec::new());
        while samples.len() < most && (samples.len() < MIN_SAMPLES || start.elapsed() < budget) {
            let value = thread::spawn(sample).join().expect("the workload failed");
            if verbose {
                println!("sample {name} {value}");
            }
            samples.push(value);
        }
        let (smp, value) = (cores(), settled_median(&mut samples));
        println!(r#"{{"system": "hata", "workload": "{name}", "smp": {smp}, "value": {value:.2}, "unit": "{unit}"}}"#);
    }
}

/// All but the last third, or the last three, are warm-up.
fn settled_median(samples: &mut [f64]) -> f64 {
    let warm_up = samples.len().saturating_sub((samples.len() / 3).max(3));
    let settled = &mut samples[warm_up..];
    settled.sort_by(f64::total_cmp);
    settled[(settled.len() - 1) / 2].midpoint(settled[settled.len() / 2])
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
        chosen.extend(all().filter(|workload| !matches!(workload.method, Method::Hosted(_))));
        chosen.retain(|workload| !workload.name.starts_with("disk_") || hata::block::count() != 0);
        chosen.sort_by_key(|workload| !matches!(workload.method, Method::Once { .. }));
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
