//! The timer wheel, against a sorted map.

use std::collections::BTreeSet;

use crate::sched::wheel::{Timer, Wheel};

#[test]
fn timers_fire_in_order_never_early_if_postponed_and_not_once_cancelled() {
    for seed in 0..20 {
        let timers: Vec<_> = (0..200).map(|_| Timer::new()).collect();
        let (mut wheel, mut random) = (Box::new(Wheel::new()), fastrand::Rng::with_seed(seed));
        let (mut now, mut expected) = (0, BTreeSet::<(u64, usize)>::new());
        for _ in 0..2000 {
            let (index, bits) = (random.usize(..timers.len()), random.u32(..2 * seed as u32 + 2));
            // SAFETY: the timers outlive the wheel, and each is cancelled before it is added again.
            unsafe {
                expected.retain(|&(_, other)| other != index);
                let tick = (random.u8(..4) > 0).then(|| now + random.u64(..1 << bits));
                if !tick.is_some_and(|tick| timers[index].postpone(tick)) {
                    wheel.cancel(&timers[index]);
                    tick.into_iter().for_each(|tick| wheel.add((&timers[index]).into(), tick));
                }
                expected.extend(tick.map(|tick| (tick, index)));
            }
            assert!(wheel.next_tick() <= expected.first().map(|&(tick, _)| tick));
            assert_eq!(wheel.next_tick().is_none(), expected.is_empty());
            now += random.u64(..1 << (bits / 2));
            while let Some(timer) = wheel.pop_due(now) {
                let index = timers.iter().position(|other| std::ptr::eq(other, timer.as_ptr())).unwrap();
                timers[index].finish_firing();
                let earliest = expected.first().unwrap().0;
                assert!(earliest <= now && expected.remove(&(earliest, index)), "seed {seed}");
            }
            assert!(expected.first().is_none_or(|&(tick, _)| tick > now), "seed {seed}");
        }
    }
}
