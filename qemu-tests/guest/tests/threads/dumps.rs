//! What a dump sees of threads in each state.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::hint::black_box;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use hata::diag::{self, Format, dump};
use hata::sync::Latch;
use hata::thread::{self, Thread};
use hata::time::{Duration, Instant};

use crate::support::*;

/// What `dump` says of `thread`, which it must list once.
fn entry<'a>(dump: &'a str, thread: &Thread) -> &'a str {
    let heading = format!("thread {thread} ");
    let entries: Vec<_> = dump.split("\n\n").filter(|entry| entry.starts_with(&heading)).collect();
    assert_eq!(entries.len(), 1, "{thread} in\n{dump}");
    entries[0]
}

fn entry_of(thread: &Thread) -> String {
    entry(&dump(Format::Text).to_string(), thread).into()
}

fn is_frozen(thread: &Thread) -> bool {
    thread.stack_use().is_some_and(|stack| stack.is_frozen)
}

/// Calls `then` under `depth` frames of some hundred bytes.
#[inline(never)]
fn descend(depth: usize, then: &dyn Fn()) {
    let ballast = black_box([0_u8; 400]);
    if depth == 1 {
        then()
    } else {
        descend(depth - 1, then)
    }
    black_box(&ballast);
}

#[hata::test]
fn a_frozen_stack_of_any_size_is_read_whole_and_stays_frozen() {
    let gate = &Latch::new(1);
    thread::scope(|scope| {
        let divers: Vec<_> =
            (1..24).map(|depth| parked(scope, move || descend(depth, &|| gate.wait().unwrap()))).collect();
        until(|| divers.iter().all(|diver| is_frozen(diver.thread())));
        let dump = dump(Format::Text).to_string();
        for (diver, depth) in divers.iter().zip(1..) {
            let entry = entry(&dump, diver.thread());
            assert!(entry.contains("parked (Latch)") && entry.contains("frozen") && entry.contains("enter_thread"));
            assert_eq!(entry.matches("dumps::descend\n").count(), depth, "{entry}");
            assert!(is_frozen(diver.thread()));
        }
        gate.count_down();
    });
}

#[hata::test]
fn a_thread_that_computes_is_seen_where_it_is_whether_mounted_or_preempted() {
    #[inline(never)]
    fn compute(started: &AtomicBool, done: &AtomicBool) {
        started.store(true, Relaxed);
        while !done.load(Relaxed) {}
    }
    let (started, done) = (&[const { AtomicBool::new(false) }; 8], &AtomicBool::new(false));
    thread::scope(|scope| {
        let threads = started.each_ref().map(|started| scope.spawn(move || compute(started, done)));
        until(|| started.iter().all(|started| started.load(Relaxed)));
        let dump = dump(Format::Text).to_string();
        done.store(true, Relaxed);
        for entry in threads.iter().map(|thread| entry(&dump, thread.thread())) {
            assert!(entry.contains("::compute\n") && !entry.contains("checkpoint"), "{entry}");
        }
    });
}

#[hata::test]
fn the_time_parked_is_never_too_short_and_starts_anew_at_each_park() {
    const GRAIN_MILLIS: u128 = 18;
    let tenths = |thread: &Thread| -> u128 {
        let entry = entry_of(thread);
        entry.split(" for ").nth(1).and_then(|rest| rest.split(' ').next()).unwrap().replace('.', "").parse().unwrap()
    };
    thread::scope(|scope| {
        let waiter = parked(scope, || (thread::park(), thread::park()));
        thread::sleep(Duration::from_millis(500)).unwrap();
        assert!(tenths(waiter.thread()) >= 5);
        let before = Instant::now();
        thread::sleep(Duration::from_millis(5)).unwrap();
        waiter.thread().unpark();
        until_parked(waiter.thread());
        assert!(tenths(waiter.thread()) <= (before.elapsed().as_millis() + GRAIN_MILLIS) / 100);
        waiter.thread().unpark();
    });
}

#[hata::test]
fn equal_stacks_share_an_entry_and_cost_the_dump_no_memory() {
    /// Notes the least free memory at any write.
    struct Gauge(String, usize);
    impl core::fmt::Write for Gauge {
        fn write_str(&mut self, text: &str) -> core::fmt::Result {
            self.1 = self.1.min(diag::memory().free_bytes);
            self.0.write_str(text)
        }
    }
    let (gate, count) = (Latch::new(1), guest_tests::scale(10_000, 200_000));
    thread::scope(|scope| {
        let crowd: Vec<_> = (0..count).map(|_| scope.spawn(|| gate.wait())).collect();
        crowd.iter().for_each(|thread| until(|| is_frozen(thread.thread())));
        let before = diag::memory().free_bytes;
        let mut gauge = Gauge(String::new(), before);
        core::fmt::write(&mut gauge, format_args!("{}", dump(Format::Grouped))).unwrap();
        gate.count_down();
        assert!(gauge.0.contains(&format!("\n{count} threads parked (Latch)")), "{}", gauge.0);
        assert!(gauge.0.contains(&format!(", {count} frozen")) && before - gauge.1 < 1 << 20);
    });
}

#[hata::test]
fn each_lasting_thread_is_listed_once_while_others_start_end_freeze_and_thaw() {
    let (delay, done) = (hata::settings::freeze_delay(), &AtomicBool::new(false));
    hata::settings::set_freeze_delay(Duration::ZERO);
    thread::scope(|scope| {
        let churn = |depth| {
            while !done.load(Relaxed) {
                let nap = move || descend(depth, &|| thread::sleep(instant(depth)).unwrap());
                let children: Vec<_> = (0..40).map(|_| named("short-lived", nap)).collect();
                descend(depth, &thread::yield_now);
                children.into_iter().for_each(|child| child.join().unwrap());
            }
        };
        let lasting: Vec<_> = [1, 6, 12].map(|depth| scope.spawn(move || churn(depth))).into();
        for _ in 0..guest_tests::scale(12, 100) {
            let dump = dump(Format::Text).to_string();
            lasting.iter().for_each(|thread| _ = entry(&dump, thread.thread()));
            thread::yield_now();
        }
        done.store(true, Relaxed);
    });
    hata::settings::set_freeze_delay(delay);
}
