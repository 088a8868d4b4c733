//! Running out of each thing that threads need. Whoever asked is told or ends, the others go on, and it all comes back.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::hint::black_box;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::*};

use guest_tests::{at_depth, hoard, wait_until};
use hata::sync::{Arc, Latch, mpsc};
use hata::thread::{self, Builder, JoinError, SpawnError, StopCause};
use hata::time::Duration;
use hata::{diag, settings};

use crate::support::stop_cause;

const MIB: usize = 1 << 20;

/// Waits until all but `kept` bytes, and what the cores' caches hold, are free again.
fn memory_returns_to(before: usize, kept: usize) {
    wait_until(|| diag::memory().free_bytes + kept + settings::cores() * MIB > before);
}

#[hata::test(alone)]
fn a_failed_allocation_ends_only_the_thread_that_asked() {
    let before = diag::memory().free_bytes;
    let greedy = thread::spawn(|| {
        let (_hoard, mut more) = (hoard(0), Vec::with_capacity(0));
        loop {
            more.push(black_box(Box::new([0u8; 200])));
        }
    });
    assert!(greedy.join().unwrap_err().panic_message().unwrap().starts_with("out of memory"));
    assert_eq!(thread::spawn(|| alloc::vec![1u8; MIB].len()).join().unwrap(), MIB);
    memory_returns_to(before, 0);
}

#[hata::test(alone)]
fn a_destructor_may_allocate_while_a_failed_allocation_unwinds() {
    static SAID: AtomicUsize = AtomicUsize::new(0);
    struct Farewell;
    impl Drop for Farewell {
        fn drop(&mut self) {
            SAID.store(black_box(alloc::vec![1u8; 20_000]).len(), Release);
        }
    }
    let greedy = thread::spawn(|| {
        let (_hoard, _farewell) = (hoard(0), Farewell);
        drop(black_box(alloc::vec![1u8; MIB]));
    });
    assert!(matches!(greedy.join(), Err(JoinError::Panicked(_))) && SAID.load(Acquire) == 20_000);
}

#[hata::test(alone)]
fn a_channel_that_cannot_grow_drops_the_message_outside_its_lock() {
    struct Message(#[expect(dead_code, reason = "dropping it locks the channel")] mpsc::Sender<Message>);
    let (sender, receiver) = mpsc::channel();
    let flood = thread::spawn(move || {
        let _hoard = hoard(MIB);
        while sender.send(Message(sender.clone())).is_ok() {}
    });
    assert!(flood.join().unwrap_err().panic_message().unwrap().starts_with("out of memory"));
    assert!(receiver.iter().count() > 1000);
}

#[hata::test(alone)]
fn spawning_is_refused_in_time_for_the_other_threads_to_carry_on() {
    static PARKS: AtomicUsize = AtomicUsize::new(0);
    let park_twice = || (0..2).for_each(|_| (PARKS.fetch_add(1, Relaxed), thread::park()).1);
    let mut threads = Vec::with_capacity(100_000);
    let ballast = hoard(diag::memory().total_bytes / 32 + 6 * MIB);
    let refusal = loop {
        match Builder::new().spawn(park_twice) {
            Ok(handle) => threads.push(handle),
            Err(error) => break error,
        }
    };
    assert!(refusal == SpawnError::OutOfMemory && threads.len() > 1000, "{refusal} after {}", threads.len());
    wait_until(|| PARKS.load(Relaxed) == threads.len());

    let the_rest = hoard(0);
    threads.iter().for_each(|handle| handle.thread().unpark());
    wait_until(|| PARKS.load(Relaxed) == 2 * threads.len());
    threads.iter().for_each(|handle| handle.thread().unpark());
    threads.into_iter().for_each(|handle| handle.join().unwrap());
    drop(the_rest);
    assert!(thread::spawn(|| true).join().unwrap());
    drop(ballast);
}

#[hata::test(alone)]
fn a_stack_that_finds_no_page_stops_its_thread_and_the_others_go_on() {
    static TICKS: AtomicUsize = AtomicUsize::new(0);
    static DONE: AtomicBool = AtomicBool::new(false);
    let (before, go) = (diag::memory().free_bytes, Arc::new(Latch::new(1)));
    let bystander = thread::spawn(|| wait_until(|| (TICKS.fetch_add(1, Relaxed), DONE.load(Relaxed)).1));
    let started = go.clone();
    let diver = Builder::new().stack_size(256 * MIB).spawn(move || (started.wait(), at_depth(200 * MIB, &mut || ())));
    let ballast = hoard(0);
    go.count_down();
    assert_eq!(stop_cause(diver.unwrap()), Some(StopCause::OutOfMemory));

    let seen = TICKS.load(Relaxed);
    wait_until(|| TICKS.load(Relaxed) > seen + 10);
    drop(ballast);
    DONE.store(true, Relaxed);
    bystander.join().unwrap();
    assert!(thread::spawn(|| at_depth(MIB / 2, &mut || true)).join().unwrap());
    // The stopped thread's frames are kept, and it could take only the stacks' reserve.
    memory_returns_to(before, diag::memory().total_bytes / 64);
}

#[hata::test(alone)]
fn past_the_last_slot_of_address_space_a_thread_is_stopped_and_slots_are_used_again() {
    const SLOTS: usize = 65_000;
    static STARTED: AtomicUsize = AtomicUsize::new(0);
    // With a flush for each thread this would take minutes.
    settings::set_freeze_delay(Duration::from_millis(100));
    let release = Arc::new(Latch::new(1));
    let spawn = || {
        let release = release.clone();
        Builder::new().stack_size(256 * MIB).spawn(move || (STARTED.fetch_add(1, Relaxed), release.wait())).unwrap()
    };
    let mut threads: Vec<_> = (0..SLOTS).map(|_| spawn()).collect();
    wait_until(|| STARTED.load(Relaxed) == SLOTS);
    let one_too_many = loop {
        let next = spawn();
        wait_until(|| next.is_finished() || STARTED.load(Relaxed) > threads.len());
        if next.is_finished() {
            break next;
        }
        threads.push(next);
    };
    assert_eq!(stop_cause(one_too_many), Some(StopCause::OutOfMemory));
    assert!(thread::spawn(|| true).join().unwrap(), "other limits have address space of their own");
    release.count_down();
    threads.into_iter().for_each(|thread| assert!(thread.join().is_ok()));
    assert!(spawn().join().is_ok());
}

#[hata::test(alone)]
fn a_large_block_needs_no_run_of_free_frames() {
    const PIECE: usize = 64 << 10;
    let (before, ballast) = (diag::memory().free_bytes, hoard(diag::memory().total_bytes / 12));
    let mut pieces = Vec::with_capacity(10_000);
    pieces.extend(core::iter::from_fn(|| {
        let mut piece = Vec::<u8>::new();
        piece.try_reserve_exact(PIECE).ok().map(|()| piece)
    }));
    pieces.sort_unstable_by_key(|piece| piece.as_ptr());
    let mut keep = false;
    pieces.retain(|_| (keep = !keep, keep).1);

    // Each block is filled on one core and read on another, which may have seen an earlier block at its addresses.
    for round in 0..8 {
        let on = |step: usize| Builder::new().core((round + step) % settings::cores());
        let fill = move || (0..2 * MIB / size_of::<usize>()).map(|word| word ^ round).collect::<Vec<_>>();
        let block = on(0).spawn(fill).unwrap().join().unwrap();
        let check = move || block.iter().enumerate().all(|(word, &value)| value == word ^ round);
        assert!(on(1).spawn(check).unwrap().join().unwrap());
    }
    drop((pieces, ballast));
    memory_returns_to(before, 0);
}
