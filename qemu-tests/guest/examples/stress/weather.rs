//! The settings under which the shapes run. They change while threads are at work.

use core::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use core::time::Duration;

use fastrand::Rng;
use hata::settings;

type Change = (&'static str, fn(&mut Rng));

const CHANGES: &[Change] = &[
    ("freeze", |rng| settings::set_freeze_delay(Duration::from_micros([0, 0, 200][rng.usize(..3)]))),
    ("budget", |rng| settings::set_resident_budget(Some(rng.usize(4 << 10..256 << 10)))),
    ("preempt", |_| settings::set_preempt_always(true)),
    ("slice", |rng| settings::set_time_slice(Some(Duration::from_micros(rng.u64(50..500)))).expect("it is in range")),
    ("carriers", |rng| settings::set_carriers(rng.usize(1..=settings::cores())).expect("it is in range")),
    // Under `std` a failed allocation ends the program.
    #[cfg(target_os = "none")]
    ("starve", |rng| {
        FAMINES.fetch_add(1, SeqCst);
        settings::set_fail_allocations(core::num::NonZeroU32::new(rng.u32(100..3000)));
    }),
];

/// Odd while allocations fail.
static FAMINES: AtomicUsize = AtomicUsize::new(0);

/// Read before a round, it tells afterwards whether the round may have starved.
pub struct Forecast(usize);

impl Forecast {
    pub fn now() -> Self {
        Self(FAMINES.load(SeqCst))
    }

    pub fn excuses_starvation(&self) -> bool {
        self.0 % 2 == 1 || self.0 != FAMINES.load(SeqCst)
    }
}

pub fn names() -> impl Iterator<Item = &'static str> {
    CHANGES.iter().map(|&(name, _)| name).chain(["calm"])
}

/// A set of changes, and the settings that it replaced.
pub struct Weather {
    changes: [bool; CHANGES.len()],
    before: Option<guest_tests::Restore>,
}

impl Weather {
    /// Makes each change that is `allowed`, with one chance in three.
    pub fn roll(rng: &mut Rng, allowed: impl Fn(&str) -> bool) -> Self {
        let before = Some(guest_tests::Restore::settings());
        let changes = core::array::from_fn(|index| {
            let (name, change) = CHANGES[index];
            (rng.u8(..3) == 0 && allowed(name)).then(|| change(rng)).is_some()
        });
        Self { changes, before }
    }
}

impl Drop for Weather {
    fn drop(&mut self) {
        settings::set_fail_allocations(None);
        FAMINES.fetch_add(FAMINES.load(SeqCst) % 2, SeqCst);
        settings::set_preempt_always(false);
        self.before = None;
    }
}

impl core::fmt::Display for Weather {
    fn fmt(&self, f: &mut core::fmt::Formatter) -> core::fmt::Result {
        let mut made = CHANGES.iter().zip(self.changes).filter(|&(_, made)| made).map(|(&(name, _), _)| name);
        write!(f, "{}", made.next().unwrap_or("calm"))?;
        made.try_for_each(|name| write!(f, "+{name}"))
    }
}
