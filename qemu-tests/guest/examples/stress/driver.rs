//! Runs rounds side by side, changes the weather, and watches for a round that stands still.

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt::Arguments;
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use core::time::Duration;

use fastrand::Rng;
use hata::{diag, settings};

use crate::api::{self, env, println, thread, time::Instant};
use crate::common::io::{Echo, fill_file_cache, remove_files};
use crate::round::{self, Shape, Token};
use crate::weather::{self, Forecast, Weather};

const WORKERS: usize = 6;
const DRAINING: Duration = Duration::from_millis(1500);
const NAP: Duration = Duration::from_millis(50);
const NAPS_PER_WEATHER: usize = 5;
/// Patience is counted in naps of this guest, so a host that does not run it uses up none.
const PATIENCE_NAPS: usize = 1200;
/// What caches, slot records and stopped threads may keep, besides so much for each core.
const KEPT_BYTES: usize = 3 << 20;
const KEPT_BYTES_PER_CORE: usize = 1 << 20;

static SEED: AtomicU64 = AtomicU64::new(0);

fn fail(what: Arguments) -> ! {
    settings::set_fail_allocations(None);
    settings::set_preempt_always(false);
    println!("stress: FAILED with seed {}: {what}", SEED.load(Relaxed));
    println!("{}{}\n{:?}", diag::dump(diag::Format::Grouped), diag::metrics(), hata::net::stats());
    hata::process::exit(1)
}

/// What the watcher sees of a worker.
#[derive(Default)]
struct Worker {
    rounds: AtomicUsize,
    starved: AtomicUsize,
    shape: AtomicUsize,
    is_done: AtomicBool,
}

impl Worker {
    fn work(&self, shapes: &[Shape], mut rng: Rng, stop: &AtomicBool) {
        while !stop.load(Relaxed) {
            let (index, forecast) = (rng.usize(..shapes.len()), Forecast::now());
            let (name, shape) = shapes[index];
            self.shape.store(index, Relaxed);
            match round::catch(|| shape(&mut rng.fork())) {
                Ok(()) => {}
                Err(cause) if round::is_starvation(&cause) && forecast.excuses_starvation() => {
                    self.starved.fetch_add(1, Relaxed);
                }
                Err(cause) => fail(format_args!("{name}: {}", round::message(&cause))),
            }
            self.rounds.fetch_add(1, Relaxed);
        }
        self.is_done.store(true, Relaxed);
    }
}

pub fn run(shapes: &[Shape]) {
    let args: Vec<String> = env::args().skip(1).collect();
    let number = |index: usize| args.get(index).map(|text| text.parse().expect("usage: SEED SECONDS NAME..."));
    let (seed, seconds, names) = (number(0).unwrap_or(1), number(1).unwrap_or(5), args.get(2..).unwrap_or_default());
    SEED.store(seed, Relaxed);

    let is_named = |name: &str| names.iter().any(|given| given == name);
    let known = || shapes.iter().map(|&(name, _)| name).chain(weather::names());
    if let Some(unknown) = names.iter().find(|&given| known().all(|name| name != given)) {
        fail(format_args!("{unknown} is none of {:?}", known().collect::<Vec<_>>()));
    }
    let (any_shape, any_weather) = (!shapes.iter().any(|shape| is_named(shape.0)), !weather::names().any(is_named));
    let shapes: Vec<_> = shapes.iter().copied().filter(|&(name, _)| any_shape || is_named(name)).collect();

    let (mut rng, echo) = (Rng::with_seed(seed), Echo::start());
    // The first use of a device starts threads and takes memory for good.
    shapes.iter().for_each(|(_, shape)| shape(&mut rng.fork()));
    fill_file_cache();
    let free_before = diag::memory().free_bytes;
    println!("stress: listening, with seed {seed}");

    let (rounds, starved) = storm(&shapes, &mut rng, seconds, |name| any_weather || is_named(name));
    println!("stress: draining");
    echo.finish();
    remove_files();
    settle(|| Token::count() == 0, || fail(format_args!("{} tokens were never dropped", Token::count())));
    let kept = || free_before.saturating_sub(diag::memory().free_bytes);
    let allowance = KEPT_BYTES + settings::cores() * KEPT_BYTES_PER_CORE;
    settle(|| kept() < allowance, || fail(format_args!("{} KiB did not come back", kept() >> 10)));
    // Favoured stacks and the heap's caches are still draining, and would pass for a leak in the figure.
    api::sleep(DRAINING);
    println!("stress: passed {rounds} rounds, of which {starved} starved; {} KiB kept", kept() >> 10);
}

fn settle(is_settled: impl Fn() -> bool, complain: impl FnOnce()) {
    if !(0..PATIENCE_NAPS).any(|_| is_settled() || (api::sleep(NAP), false).1) {
        complain();
    }
}

/// Returns how many rounds ran, and how many of them starved.
fn storm(shapes: &[Shape], rng: &mut Rng, seconds: u64, allowed: impl Fn(&str) -> bool) -> (usize, usize) {
    let (workers, stop) = (<[Worker; WORKERS]>::default(), AtomicBool::new(false));
    let sum = |count: fn(&Worker) -> &AtomicUsize| workers.iter().map(|worker| count(worker).load(Relaxed)).sum();
    thread::scope(|scope| {
        for worker in &workers {
            let (rng, stop) = (rng.fork(), &stop);
            scope.spawn(move || worker.work(shapes, rng, stop));
        }
        let (start, mut last_seen) = (Instant::now(), [(0, 0); WORKERS]);
        for naps in (0..).step_by(NAPS_PER_WEATHER) {
            let weather = Weather::roll(rng, &allowed);
            (0..NAPS_PER_WEATHER).for_each(|_| api::sleep(NAP));
            let rounds: usize = sum(|worker| &worker.rounds);
            println!("stress: {:.1} s, {rounds} rounds, {weather}", start.elapsed().as_secs_f32());
            for (worker, (rounds, since)) in workers.iter().zip(&mut last_seen) {
                if core::mem::replace(rounds, worker.rounds.load(Relaxed)) != *rounds {
                    *since = naps;
                } else if naps - *since > PATIENCE_NAPS && !worker.is_done.load(Relaxed) {
                    fail(format_args!("{} stands still", shapes[worker.shape.load(Relaxed)].0));
                }
            }
            stop.store(start.elapsed().as_secs() >= seconds, Relaxed);
            if workers.iter().all(|worker| worker.is_done.load(Relaxed)) {
                break;
            }
        }
    });
    (sum(|worker| &worker.rounds), sum(|worker| &worker.starved))
}
