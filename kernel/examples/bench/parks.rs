//! Crowds of parked threads: what one costs to keep, and to wake.
//!
//! In `park_DEPTH_THREADS`, each thread parks under that many bytes of live frames, and a token hops between them in
//! random order. In `timers_THREADS` each also has a time-out pending, which every hop cancels and sets anew.

use alloc::vec::Vec;
use core::hint::black_box;
use core::iter;

use hata::sync::atomic::AtomicUsize;
use hata::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use hata::sync::{Arc, Latch, OnceLock};
use hata::thread::Thread;
use hata::time::{Duration, Instant};
use hata::{diag, thread};

use crate::{Sampler, Workload, ns_per, pick};

pub const WORKLOADS: &[Workload] = &[
    Workload::staged("park_1k_10", "ns/hop", |sampler| relay(sampler, 1, 10, thread::park)),
    Workload::staged("park_1k_1k", "ns/hop", |sampler| relay(sampler, 1, 1000, thread::park)),
    Workload::staged("park_1k_100k", "ns/hop", |sampler| relay(sampler, 1, 100_000, thread::park)),
    Workload::staged("park_1k_1m", "ns/hop", |sampler| relay(sampler, 1, 1_000_000, thread::park)),
    Workload::staged("park_8k_10", "ns/hop", |sampler| relay(sampler, 8, 10, thread::park)),
    Workload::staged("park_8k_1k", "ns/hop", |sampler| relay(sampler, 8, 1000, thread::park)),
    Workload::staged("park_8k_100k", "ns/hop", |sampler| relay(sampler, 8, 100_000, thread::park)),
    Workload::staged("park_64k_10", "ns/hop", |sampler| relay(sampler, 64, 10, thread::park)),
    Workload::staged("park_64k_1k", "ns/hop", |sampler| relay(sampler, 64, 1000, thread::park)),
    Workload::staged("park_64k_10k", "ns/hop", |sampler| relay(sampler, 64, 10_000, thread::park)),
    Workload::staged("timers_100k", "ns/hop", |sampler| relay(sampler, 1, 100_000, || thread::park_timeout(LONG))),
    Workload::staged("timers_1m", "ns/hop", |sampler| relay(sampler, 1, 1_000_000, || thread::park_timeout(LONG))),
    Workload::once("parked_bytes", "bytes/thread", || parked_bytes(100_000)),
    Workload::once("parked_10m", "bytes/thread", || parked_bytes(10_000_000)),
];

/// The hops of one sample.
const HOPS: usize = 20_000;
const LONG: Duration = Duration::from_secs(600);
/// With its return address and saved registers, a frame of [`descend`] takes about 256 bytes.
const FRAME_WORDS: usize = 28;
const FRAMES_PER_KIB: usize = 4;
/// The holder of the token when it is time for all to leave.
const EVERYONE: usize = usize::MAX;

struct Relay {
    /// The members, and last the thread that takes the samples.
    threads: OnceLock<Vec<Thread>>,
    arrived: Latch,
    holder: AtomicUsize,
    /// Only the holder touches it.
    hops: AtomicUsize,
}

impl Relay {
    #[inline(always)]
    fn pass(&self, to: usize) {
        self.holder.store(to, Release);
        self.threads.get().unwrap()[to].unpark();
    }

    /// Returns how often the token came by.
    fn take_part(&self, me: usize, n: usize, park: impl Fn()) -> usize {
        self.arrived.count_down();
        let mut visits = 0;
        loop {
            park();
            match self.holder.load(Acquire) {
                EVERYONE => return visits,
                holder if holder == me => visits += 1,
                _ => continue,
            }
            let hops = self.hops.load(Relaxed) + 1;
            self.hops.store(hops, Relaxed);
            let other = pick(hops, n - 1);
            self.pass(if hops.is_multiple_of(HOPS) { n } else { other + usize::from(other >= me) });
        }
    }
}

/// Calls `bottom` under so many frames, and checks them on the way back.
#[inline(never)]
fn descend(frames: usize, bottom: &dyn Fn() -> usize) -> usize {
    let mut frame = [frames; FRAME_WORDS];
    black_box(&mut frame);
    let result = if frames == 1 { bottom() } else { descend(frames - 1, bottom) };
    assert!(frame[0] == frames && frame[FRAME_WORDS - 1] == frames);
    result
}

fn relay(sampler: &mut Sampler, kib: usize, n: usize, park: impl Fn() + Copy + Send + 'static) {
    let (holder, hops) = (AtomicUsize::new(n), AtomicUsize::new(0));
    let relay = Arc::new(Relay { threads: OnceLock::new(), arrived: Latch::new(n), holder, hops });
    let start_member = |(me, relay): (usize, Arc<Relay>)| {
        thread::spawn(move || descend(kib * FRAMES_PER_KIB, &|| relay.take_part(me, n, park)))
    };
    let members: Vec<_> = iter::repeat_n(relay.clone(), n).enumerate().map(start_member).collect();
    let threads = members.iter().map(|member| member.thread().clone()).chain([thread::current()]);
    relay.threads.get_or_init(|| threads.collect());
    relay.arrived.wait().unwrap();
    sampler.repeat(|| {
        let start = Instant::now();
        relay.pass(0);
        while relay.holder.load(Acquire) != n {
            thread::park();
        }
        ns_per(start, HOPS)
    });
    relay.holder.store(EVERYONE, Release);
    members.iter().for_each(|member| member.thread().unpark());
    let visits: usize = members.into_iter().map(|member| member.join().unwrap()).sum();
    assert_eq!(visits, sampler.count() * HOPS);
}

/// The fall in free frames, so that page tables, resident stacks and the handles all count.
fn parked_bytes(n: usize) -> f64 {
    let shared = Arc::new((AtomicUsize::new(0), Latch::new(1)));
    let before = diag::memory().free_bytes;
    let arrive_and_wait = |shared: Arc<(AtomicUsize, Latch)>| {
        thread::spawn(move || {
            shared.0.fetch_add(1, Relaxed);
            shared.1.wait().unwrap();
        })
    };
    let threads: Vec<_> = iter::repeat_n(shared.clone(), n).map(arrive_and_wait).collect();
    let mut settled = false;
    while !settled {
        settled = shared.0.load(Relaxed) == n;
        thread::sleep(Duration::from_millis(100)).unwrap();
    }
    let after = diag::memory().free_bytes;
    shared.1.count_down();
    threads.into_iter().for_each(|thread| thread.join().unwrap());
    (before as f64 - after as f64) / n as f64
}
