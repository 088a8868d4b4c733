//! The shapes for what `std` lacks: interruption, semaphores, selects, task scopes, pins and overflow.

use alloc::vec::Vec;
use core::cell::Cell;
use core::hint::black_box;
use core::sync::atomic::{AtomicU64, AtomicUsize, Ordering::*};
use core::time::Duration;

use fastrand::Rng;
use hata::scope::{Executor, ScopeError, ScopedValue, TaskError, TaskScope};
use hata::sync::mpsc::{self, Select, SendTimeoutError};
use hata::sync::{Arc, Barrier, Latch, Mutex, RwLock, Semaphore, SpinLock};
use hata::thread::{self, Builder, JoinError, PerCore, StopCause};
use hata::{panic, settings};

use crate::api::payload;
use crate::round::{Shape, Token, crew, crew_with, dawdle, join, moment, must, spin, starve};

pub const SHAPES: &[Shape] = &[
    ("interrupts", interrupts),
    ("select", select),
    ("cancellation", cancellation),
    ("executor", executor),
    ("pins", pins),
    ("overflow", overflow),
];

const HOUR: Duration = Duration::from_secs(3600);
const TURNS: usize = 30;

/// Waiters that are interrupted or time out take no lock, permit or wake-up with them.
fn interrupts(rng: &mut Rng) {
    let (count, permits) = (rng.usize(2..10), rng.usize(1..4));
    let (semaphore, inside) = (Semaphore::new(permits), AtomicUsize::new(0));
    let (lock, rwlock) = (if rng.bool() { Mutex::fair(0) } else { Mutex::new(0) }, RwLock::new(0));
    let (entries, met, finished) = (AtomicUsize::new(0), Barrier::new(count), Latch::new(count));
    let threads: Vec<_> = (0..count).map(|_| Mutex::new(None)).collect();
    crew(rng, count, |index, rng| {
        *threads[index].lock() = Some(thread::current());
        met.wait();
        for _ in 0..TURNS {
            let timeout = if rng.bool() { HOUR } else { moment(rng) };
            let linger = |rng: &mut Rng| if rng.bool() { thread::yield_now() } else { spin(rng) };
            let enter = |value: &mut usize, rng: &mut Rng| {
                let before = *value;
                linger(rng);
                *value = before + 1;
                entries.fetch_add(1, Relaxed);
            };
            match rng.u8(..6) {
                0 => threads[rng.usize(..count)].lock().iter().for_each(thread::Thread::interrupt),
                1 => _ = lock.lock_timeout(timeout).map(|mut value| enter(&mut value, rng)),
                2 => _ = rwlock.write_timeout(timeout).map(|mut value| enter(&mut value, rng)),
                3 => {
                    _ = rwlock
                        .read_timeout(timeout)
                        .map(|value| assert_eq!(*value, (linger(rng), *black_box(&*value)).1))
                }
                4 => enter(&mut lock.lock(), rng),
                _ => {
                    let Ok(_permit) = semaphore.acquire_timeout(timeout) else { continue };
                    assert!(inside.fetch_add(1, SeqCst) < permits);
                    linger(rng);
                    inside.fetch_sub(1, SeqCst);
                }
            }
        }
        finished.count_down();
        while finished.wait().is_err() {}
    });
    assert_eq!(semaphore.available_permits(), permits);
    assert_eq!(lock.into_inner() + rwlock.into_inner(), entries.into_inner());
}

/// Messages reach one of several receivers, each once, through selects and time-outs on both sides.
fn select(rng: &mut Rng) {
    let (sent, received) = (AtomicU64::new(0), AtomicU64::new(0));
    let [(left, from_left), (right, from_right)] = [0, 1].map(|least| mpsc::sync_channel(rng.usize(least..3)));
    let senders = (0..rng.usize(1..4)).map(|_| Ok([left.clone(), right.clone()]));
    let ends = senders.chain((0..rng.usize(1..4)).map(|_| Err([from_left.clone(), from_right.clone()]))).collect();
    drop((left, right, from_left, from_right));
    crew_with(rng, ends, |end, rng| match end {
        Ok(senders) => {
            for _ in 0..TURNS {
                let value = rng.u64(..1 << 32);
                let arrived = match rng.usize(..3) {
                    2 => Select::new().send(&senders[1], Token::new(value), |sent| sent.is_ok()).wait() == Ok(true),
                    side => match senders[side].send_timeout(Token::new(value), moment(rng)) {
                        Err(SendTimeoutError::Timeout(token)) => senders[side].send(token).is_ok(),
                        sent => sent.is_ok(),
                    },
                };
                assert!(arrived);
                sent.fetch_add(value, Relaxed);
                dawdle(rng);
            }
        }
        Err(receivers) => loop {
            let first = rng.usize(..2);
            let [first, second] = [&receivers[first], &receivers[1 - first]];
            let select = Select::new().recv(first, Result::ok).recv(second, Result::ok);
            let Ok(token) = select.wait_timeout(if rng.bool() { HOUR } else { moment(rng) }) else { continue };
            // Every sender drops both of its ends, so the other channel hangs up soon.
            let Some(token) = token.or_else(|| first.recv().or_else(|_| second.recv()).ok()) else { break };
            received.fetch_add(token.value(), Relaxed);
        },
    });
    assert_eq!(sent.into_inner(), received.into_inner());
}

/// A failure or a deadline ends nested scopes whose threads would sleep for an hour, and they all see one binding.
fn cancellation(rng: &mut Rng) {
    static BOUND: ScopedValue<u64> = ScopedValue::new();
    fn branch(mut rng: Rng, depth: u32, bound: u64, alive: &Arc<()>) -> Result<(), ()> {
        let _alive = alive.clone();
        assert_eq!(BOUND.get(), bound);
        let nested = TaskScope::all().run(|scope| {
            for _ in 0..rng.u32(..=depth) {
                let rng = rng.fork();
                scope.fork(move || branch(rng, depth - 1, bound, alive));
            }
            Ok(thread::sleep(HOUR).map_err(drop)?)
        });
        pass_on(nested).map_err(drop)
    }
    let (bound, alive, by_deadline) = (rng.u64(..), Arc::new(()), rng.bool());
    let outcome = BOUND.bind(bound, || {
        TaskScope::all().timeout(if by_deadline { moment(rng) } else { HOUR }).run(|scope| {
            let delay = moment(rng);
            (!by_deadline).then(|| scope.fork(move || thread::sleep(delay).map_err(drop).and(Err::<(), ()>(()))));
            for _ in 0..rng.u32(1..5) {
                let (rng, alive) = (rng.fork(), &alive);
                scope.fork(move || branch(rng, 3, bound, alive));
            }
            Ok(())
        })
    });
    assert_eq!(Arc::strong_count(&alive), 1, "a thread outlived its scope");
    // A branch that is refused memory fails in the ordinary way.
    assert!(matches!(
        (by_deadline, pass_on(outcome)),
        (true, Err(ScopeError::TimedOut)) | (_, Err(ScopeError::Failed(())))
    ));
}

/// Lets a subtask's panic or refusal go on in this thread.
fn pass_on<T, E>(outcome: Result<T, ScopeError<E>>) -> Result<T, ScopeError<E>> {
    match outcome {
        Err(ScopeError::Panicked(error)) => panic::resume_unwind(payload(error)),
        Err(ScopeError::Refused(_)) => starve(),
        outcome => outcome,
    }
}

/// A task either gives its result or was cancelled, and an executor outlives its tasks.
fn executor(rng: &mut Rng) {
    let (executor, alive) = (Executor::new(), Arc::new(()));
    let submit = |value| {
        let (alive, nap) = (alive.clone(), moment(rng));
        must(executor.try_submit(move || (thread::sleep(nap), Token::new(value), drop(alive)).1))
    };
    for (value, task) in (0..).zip((0..30).map(submit).collect::<Vec<_>>()) {
        let was_cancelled = rng.u8(..3) == 0 && task.cancel();
        match rng.bool().then(|| task.join()) {
            Some(Ok(token)) => assert!(token.value() == value && !was_cancelled),
            Some(Err(TaskError::Failed(error))) => panic::resume_unwind(payload(error)),
            Some(Err(_)) => assert!(was_cancelled),
            None => {}
        }
    }
    drop(executor);
    assert_eq!(Arc::strong_count(&alive), 1);
}

/// A pinned thread has its core's data to itself, and a bound thread stays on its core.
fn pins(rng: &mut Rng) {
    let shared = Arc::new((PerCore::new(|_| Cell::new(0)), SpinLock::new(0)));
    let start = |mut rng: Rng| {
        let (shared, home) = (shared.clone(), rng.bool().then(|| rng.usize(..settings::cores())));
        must(home.into_iter().fold(Builder::new(), Builder::core).spawn(move || {
            for _ in 0..TURNS {
                let pin = thread::pin();
                let (core, before) = (pin.core(), shared.0.get(&pin).get());
                spin(&mut rng);
                shared.0.get(&pin).set(before + 1);
                assert!(pin.core() == core && home.is_none_or(|home| home == core));
                drop(pin);
                *shared.1.lock() += 1;
                dawdle(&mut rng);
            }
        }))
    };
    let threads: Vec<_> = (0..rng.usize(1..6)).map(|_| rng.fork()).map(start).collect();
    let expected = threads.len() * TURNS;
    threads.into_iter().for_each(join);
    let (mut counts, total) = Arc::into_inner(shared).expect("the threads have ended");
    assert_eq!((counts.iter_mut().map(|count| count.get()).sum(), total.into_inner()), (expected, expected));
}

/// A thread that overflows, perhaps inside the kernel, stops alone. Its stack is kept for good, so few do.
fn overflow(rng: &mut Rng) {
    static LEFT: AtomicUsize = AtomicUsize::new(10);
    fn dive(rng: &mut Rng) -> usize {
        let frame = black_box([0u8; 200]);
        if rng.u8(..8) == 0 {
            _ = thread::sleep(Duration::from_nanos(1));
        }
        if black_box(true) { dive(rng) + black_box(&frame).len() } else { 0 }
    }
    if rng.u8(..20) == 0 && LEFT.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok() {
        let mut rng = rng.fork();
        let diver = must(Builder::new().stack_size(64 << 10).spawn(move || dive(&mut rng)));
        assert!(matches!(diver.join(), Err(JoinError::Stopped(StopCause::Overflow))));
    }
}
