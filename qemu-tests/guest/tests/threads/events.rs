//! Events and metrics.

use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use hata::diag::events::{self, Event, Kind, Subscription, What};
use hata::sync::{Latch, SpinLock};
use hata::thread::{self, Builder, ParkReason, SpawnError, ThreadId};
use hata::time::{Duration, Instant};
use hata::{diag, settings};

use crate::support::{SHORT, on_threads, parked, until};

/// More switches than any core's ring holds, however they are shared out.
const FLOOD: usize = 1 << 17;

fn of(subscription: &mut Subscription, thread: ThreadId) -> Vec<What> {
    subscription.read().iter().filter(|event| event.thread == Some(thread)).map(|event| event.what).collect()
}

/// Waits without switching much, so that no ring goes round.
fn patiently(mut condition: impl FnMut() -> bool) {
    while !condition() {
        thread::sleep(SHORT).unwrap();
    }
}

#[hata::test]
fn a_threads_events_tell_its_life_in_order() {
    let (mut subscription, start) = (events::subscribe(Kind::ALL).unwrap(), Instant::now());
    let (worker, line) = (thread::spawn(thread::park), line!());
    let id = worker.thread().id();
    patiently(|| worker.thread().stack_use().is_some_and(|stack| stack.is_frozen));
    let live_bytes = worker.thread().stack_use().unwrap().live_bytes;
    worker.thread().unpark();
    worker.join().unwrap();

    // The joiner is woken just before the end is recorded.
    let mut seen: Vec<Event> = Vec::new();
    patiently(|| {
        seen.extend(subscription.read().iter().filter(|event| event.thread == Some(id)));
        seen.last().is_some_and(|event| event.what == What::End)
    });
    assert!(seen.is_sorted_by_key(|event| event.time) && seen[0].time >= start && seen[0].core < settings::cores());
    assert!(matches!(seen[0].what, What::Start { site } if site.line() == line && site.file() == file!()));
    // Preemptions may come anywhere else.
    let life: Vec<_> = seen.iter().map(|event| event.what).collect();
    let nap = [What::Park(ParkReason::Park), What::Freeze { live_bytes }, What::Mount, What::Thaw { live_bytes }];
    assert!(life[1] == What::Mount && life.windows(nap.len()).any(|part| part == nap), "{life:?}");
    assert_eq!(subscription.lost(), 0);
}

#[hata::test]
fn each_subscription_gets_its_own_kinds_from_when_it_began() {
    let me = thread::current().id();
    let mut parks = events::subscribe(&[Kind::Park]).unwrap();
    let nap = || thread::sleep(Duration::from_millis(20)).unwrap();
    let mut early = Vec::new();
    while early.is_empty() {
        nap();
        early = of(&mut parks, me);
    }
    assert!(early.iter().all(|&what| what == What::Park(ParkReason::Sleep)), "{early:?}");
    let (mut later, mut mounts) =
        (events::subscribe(&[Kind::Park]).unwrap(), events::subscribe(&[Kind::Mount]).unwrap());
    drop(parks);
    assert_eq!(of(&mut later, me), []);
    until(|| (nap(), of(&mut mounts, me).contains(&What::Mount)).1);
}

#[hata::test]
fn a_reader_that_falls_behind_is_told_how_much_it_lost() {
    let mut subscription = events::subscribe(&[Kind::Yield]).unwrap();
    let mounts = || diag::carriers().iter().map(|carrier| carrier.mounts).sum::<usize>();
    let (before, flood) = (mounts(), if settings::freeze_delay().is_zero() { FLOOD / 8 } else { FLOOD });
    while mounts() - before < flood {
        on_threads(4 * settings::carriers(), |_| (0..100).for_each(|_| thread::yield_now()));
    }
    let (switches, seen) = (mounts() - before, subscription.read().len());
    let lost = subscription.lost() as usize;
    assert!(seen > 0 && lost > 0 && seen + lost >= switches * 9 / 10, "{switches} switches, {seen} seen, {lost} lost");
}

#[hata::test]
fn a_reader_beside_a_flood_sees_only_whole_records() {
    let (mut subscription, is_over) = (events::subscribe(&[Kind::Mount]).unwrap(), AtomicBool::new(false));
    thread::scope(|scope| {
        let yielder = || until(|| is_over.load(Relaxed));
        let ids: Vec<_> = (0..4 * settings::carriers()).map(|_| scope.spawn(yielder).thread().id()).collect();
        let (mut count, mut latest) = (0, alloc::vec![None; settings::cores()]);
        let mut is_in_order = true;
        while count < FLOOD / 32 {
            for event in subscription.read().iter().filter(|event| ids.contains(&event.thread.unwrap())) {
                // A slot that was being overwritten would be a lap ahead of those that follow it.
                is_in_order &= latest[event.core].replace(event.time) <= Some(event.time);
                count += 1;
            }
        }
        is_over.store(true, Relaxed);
        assert!(is_in_order);
    });
}

#[hata::test]
fn a_steal_names_the_other_carrier() {
    let mut subscription = events::subscribe(&[Kind::Steal]).unwrap();
    let mut steals = Vec::new();
    while steals.is_empty() && settings::carriers() > 1 {
        on_threads(8, |_| _ = thread::sleep(SHORT));
        steals = subscription.read();
    }
    let is_sound = |event: &Event| matches!(event.what, What::Steal { from, threads: 1.. } if from != event.core);
    assert!(steals.iter().all(is_sound), "{steals:?}");
}

#[hata::test]
fn a_long_pin_is_an_event_while_it_lasts_and_many_short_ones_are_not() {
    let (mut subscription, me) = (events::subscribe(&[Kind::Pinned]).unwrap(), thread::current().id());
    let (lock, start) = (SpinLock::new(0), Instant::now());
    while start.elapsed() < Duration::from_millis(50) {
        *lock.lock() += 1;
    }
    assert_eq!(of(&mut subscription, me), []);

    let (start, _guard, line) = (Instant::now(), lock.lock(), line!());
    let _nested = thread::pin();
    let mut seen = Vec::new();
    while seen.is_empty() {
        seen = of(&mut subscription, me);
    }
    assert!(start.elapsed() > Duration::from_millis(20));
    assert!(matches!(seen[..], [What::Pinned { site }] if site.line() == line), "{seen:?}");
}

#[hata::test]
fn a_refusal_is_counted_and_kept_for_a_later_subscriber() {
    let refusals = || diag::carriers().iter().map(|carrier| carrier.refused_spawns).sum::<usize>();
    let before = refusals();
    let (spawned, line) = (Builder::new().core(settings::cores()).spawn(|| ()), line!());
    assert!(spawned.is_err() && refusals() == before + 1);
    let seen = of(&mut events::subscribe(&[Kind::SpawnRefused]).unwrap(), thread::current().id());
    assert!(matches!(seen[..], [What::SpawnRefused { site, error: SpawnError::NoSuchCore }] if site.line() == line));
}

#[hata::test(alone)]
fn metrics_count_the_threads_by_state() {
    const WAITERS: usize = 1500;
    let (gate, before) = (Latch::new(1), diag::metrics());
    let _unstarted = Builder::new().unstarted(|| ()).unwrap();
    let during = thread::scope(|scope| {
        let waiters: Vec<_> = (0..WAITERS).map(|_| scope.spawn(|| gate.wait())).collect();
        let sleeper = parked(scope, || thread::sleep(Duration::MAX));
        patiently(|| waiters.iter().all(|waiter| waiter.thread().stack_use().is_some_and(|stack| stack.is_frozen)));
        patiently(|| diag::metrics().frozen() >= WAITERS);
        let during = diag::metrics();
        gate.count_down();
        sleeper.thread().interrupt();
        during
    });
    let threads = during.threads;
    assert_eq!((threads.parked_for(ParkReason::Latch), threads.live), (WAITERS, before.threads.live + WAITERS + 1));
    assert!(threads.mounted >= 1 && threads.live == threads.mounted + threads.queued + threads.parked, "{during}");
    assert!(threads.parked_for(ParkReason::Sleep) >= 1 && during.parallelism == settings::carriers(), "{during}");
    assert!(during.frozen() < threads.live, "{during}");
    assert!(during.heap_bytes() > before.heap_bytes() + WAITERS * 100, "{before}\n{during}");
}

#[hata::test]
fn a_carriers_busy_time_leaves_out_its_halts() {
    const SPELL: Duration = Duration::from_millis(30);
    let busy = || diag::carriers()[0].busy;
    let measure = move || {
        let (before, start) = (busy(), Instant::now());
        while start.elapsed() < SPELL {}
        assert!(busy() - before >= SPELL);
        // A busy host may stop the core while it is not halted, but not every time.
        until(|| {
            let (before, start) = (busy(), Instant::now());
            thread::sleep(SPELL).unwrap();
            busy() - before < start.elapsed() / 2
        });
    };
    Builder::new().core(0).spawn(measure).unwrap().join().unwrap();
}
