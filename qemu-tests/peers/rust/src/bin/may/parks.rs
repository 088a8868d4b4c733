//! Crowds of parked coroutines.

use std::hint::black_box;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use may::coroutine::{self, Coroutine};
use may::go;
use may::sync::SyncFlag;
use peer::{HOPS, mem_free, next_holder, ns_per};

const FRAME_WORDS: usize = 28;
const FRAMES_PER_KIB: usize = 4;
const EVERYONE: usize = usize::MAX;

static THREADS: OnceLock<Vec<Coroutine>> = OnceLock::new();
static ARRIVED: AtomicUsize = AtomicUsize::new(0);
static HOLDER: AtomicUsize = AtomicUsize::new(EVERYONE - 1);
static HOPS_MADE: AtomicUsize = AtomicUsize::new(0);

fn pass(to: usize) {
    HOLDER.store(to, Release);
    THREADS.get().unwrap()[to].unpark();
}

fn take_part(me: usize, n: usize) -> usize {
    ARRIVED.fetch_add(1, Relaxed);
    let mut visits = 0;
    loop {
        coroutine::park();
        match HOLDER.load(Acquire) {
            EVERYONE => return visits,
            holder if holder == me => visits += 1,
            _ => continue,
        }
        let hops = HOPS_MADE.load(Relaxed) + 1;
        HOPS_MADE.store(hops, Relaxed);
        pass(next_holder(hops, me, n));
    }
}

#[inline(never)]
fn descend(frames: usize, bottom: &dyn Fn() -> usize) -> usize {
    let mut frame = [frames; FRAME_WORDS];
    black_box(&mut frame);
    let result = if frames == 1 { bottom() } else { descend(frames - 1, bottom) };
    assert!(frame[0] == frames && frame[FRAME_WORDS - 1] == frames);
    result
}

pub fn relay(kib: usize, n: usize) {
    let members: Vec<_> = (0..n).map(|me| go!(move || descend(kib * FRAMES_PER_KIB, &|| take_part(me, n)))).collect();
    let threads = members.iter().map(|member| member.coroutine().clone()).chain([coroutine::current()]);
    THREADS.get_or_init(|| threads.collect());
    while ARRIVED.load(Relaxed) < n {
        coroutine::sleep(Duration::from_millis(10));
    }
    let samples = peer::repeat(|| {
        let start = Instant::now();
        pass(0);
        while HOLDER.load(Acquire) != n {
            coroutine::park();
        }
        ns_per(start, HOPS)
    });
    HOLDER.store(EVERYONE, Release);
    members.iter().for_each(|member| member.coroutine().unpark());
    assert_eq!(members.into_iter().map(|member| member.join().unwrap()).sum::<usize>(), samples * HOPS);
}

pub fn parked_bytes(n: usize) -> f64 {
    let shared = Arc::new((AtomicUsize::new(0), SyncFlag::new()));
    let before = mem_free();
    let threads: Vec<_> = std::iter::repeat_n(shared.clone(), n)
        .map(|shared| {
            go!(move || {
                shared.0.fetch_add(1, Relaxed);
                shared.1.wait();
            })
        })
        .collect();
    while shared.0.load(Relaxed) < n {
        coroutine::sleep(Duration::from_millis(100));
    }
    let grown = before - mem_free();
    shared.1.fire();
    threads.into_iter().for_each(|t| t.join().unwrap());
    grown / n as f64
}
