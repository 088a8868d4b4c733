//! What every shape is made of.
//!
//! A *shape* is a small concurrent program that checks its own result, and a *round* is one run of one. While
//! allocations fail, a round may *starve*: it unwinds with that as its cause, and must leave nothing behind. So threads
//! that wait for each other without a way to hang up allocate nothing.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::any::Any;
use core::hint::black_box;
use core::sync::atomic::{AtomicBool, AtomicIsize, Ordering::Relaxed};
use core::time::Duration;

use fastrand::Rng;

use crate::api::{self, held, io, panic, sync, thread};

pub type Shape = (&'static str, fn(&mut Rng));
pub type Payload = Box<dyn Any + Send>;

/// The payload of a round that was refused memory or a thread.
struct Starved;

pub fn starve() -> ! {
    panic::resume_unwind(Box::new(Starved))
}

pub fn is_starvation(payload: &Payload) -> bool {
    let causes = ["out of memory", "cannot spawn a thread"];
    payload.is::<Starved>() || causes.iter().any(|cause| message(payload).starts_with(cause))
}

pub fn message(payload: &Payload) -> &str {
    match payload.downcast_ref::<String>() {
        Some(text) => text,
        None if payload.is::<Starved>() => "refused memory",
        None => payload.downcast_ref::<&str>().copied().unwrap_or_default(),
    }
}

pub fn catch<R>(work: impl FnOnce() -> R) -> Result<R, Payload> {
    panic::catch_unwind(panic::AssertUnwindSafe(work))
}

/// Unwraps the result of a call whose only excuse is a lack of memory.
#[track_caller]
pub fn must<T>(result: Result<T, impl Into<io::Error>>) -> T {
    match result.map_err(Into::into) {
        Ok(value) => value,
        Err(error) if error.kind() == io::ErrorKind::OutOfMemory => starve(),
        Err(error) => panic!("{error:?}"),
    }
}

/// Joins a thread, and passes its panic on.
pub fn join<T>(handle: thread::JoinHandle<T>) -> T {
    handle.join().unwrap_or_else(|error| panic::resume_unwind(api::payload(error)))
}

/// Runs `body(index, rng)` on `count` threads at once, or on none if one of them cannot be spawned.
pub fn crew(rng: &mut Rng, count: usize, body: impl Fn(usize, &mut Rng) + Sync) {
    crew_with(rng, (0..count).collect(), body);
}

/// As [`crew`], with a thread for each of `parts`.
pub fn crew_with<T: Send>(rng: &mut Rng, parts: Vec<T>, body: impl Fn(T, &mut Rng) + Sync) {
    let (gate, is_complete, failure) = (sync::RwLock::new(()), AtomicBool::new(false), sync::Mutex::new(None));
    thread::scope(|scope| {
        let _shut = held(gate.write());
        for part in parts {
            let (mut rng, gate, is_complete, failure, body) = (rng.fork(), &gate, &is_complete, &failure, &body);
            must(thread::Builder::new().spawn_scoped(scope, move || {
                drop(held(gate.read()));
                if is_complete.load(Relaxed)
                    && let Err(payload) = catch(|| body(part, &mut rng))
                {
                    // One thread's starvation explains the complaints of the others.
                    let mut failure = held(failure.lock());
                    if !failure.as_ref().is_some_and(is_starvation) {
                        *failure = Some(payload);
                    }
                }
            }));
        }
        is_complete.store(true, Relaxed);
    });
    if let Some(payload) = held(failure.into_inner()) {
        panic::resume_unwind(payload);
    }
}

/// A time that lands on every side of a race.
pub fn moment(rng: &mut Rng) -> Duration {
    let bits = rng.u32(8..20);
    Duration::from_nanos(rng.u64(..1 << bits))
}

/// Lets time pass in one of the ways that a thread can, usually none.
pub fn dawdle(rng: &mut Rng) {
    match rng.u8(..16) {
        0 | 1 => thread::yield_now(),
        2 => api::sleep(moment(rng)),
        3 | 4 => spin(rng),
        _ => {}
    }
}

pub fn spin(rng: &mut Rng) {
    (0..rng.u32(..2000)).for_each(|step| _ = black_box(step));
}

/// Fills `bytes` in a way that [`assert_pattern`] knows.
pub fn fill_pattern(bytes: &mut [u8], seed: u64) {
    Rng::with_seed(seed).fill(bytes);
}

#[track_caller]
pub fn assert_pattern(bytes: &[u8], seed: u64) {
    let mut rng = Rng::with_seed(seed);
    for (index, chunk) in bytes.chunks(256).enumerate() {
        let expected = &mut [0; 256][..chunk.len()];
        rng.fill(expected);
        assert!(chunk == expected, "{} bytes at {:p} differ after byte {}", bytes.len(), bytes, index * 256);
    }
}

pub fn pattern(len: usize, seed: u64) -> Vec<u8> {
    let mut bytes = alloc::vec![0; len];
    fill_pattern(&mut bytes, seed);
    bytes
}

/// The tokens that exist.
static TOKENS: AtomicIsize = AtomicIsize::new(0);

/// A value that must be dropped exactly once, and arrive intact.
pub struct Token {
    value: u64,
    check: u64,
}

impl Token {
    pub fn new(value: u64) -> Self {
        TOKENS.fetch_add(1, Relaxed);
        Self { value, check: !value }
    }

    #[track_caller]
    pub fn value(&self) -> u64 {
        assert_eq!(self.value, !self.check, "a token is damaged, or was dropped before");
        self.value
    }

    pub fn count() -> isize {
        TOKENS.load(Relaxed)
    }
}

impl Drop for Token {
    fn drop(&mut self) {
        self.check = black_box(self.value());
        TOKENS.fetch_sub(1, Relaxed);
    }
}

/// Shared by the threads of a round that are not scoped. Waiting for it waits for all of them to let go.
pub fn wait_until_unique<T>(shared: &Arc<T>) {
    while Arc::strong_count(shared) > 1 {
        api::sleep(Duration::from_micros(100));
    }
}
