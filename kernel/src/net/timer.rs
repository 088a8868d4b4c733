//! The stack's timers: a calendar and a thread for each core. An entry is never cancelled; its owner ignores a stale one.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::net::Ipv4Addr;

use super::{arp, daemon, idle_wait, tcp};
use crate::sched::Monitor;
use crate::sync::OnceLock;
use crate::time::Instant;
use crate::{arch, io, thread};

/// Deadlines are rounded up to this, so that a busy core wakes its timer thread at most a hundred times a second.
const TICK_NANOS: u64 = 10_000_000;
/// How many entries are served before other threads get a turn.
const BATCH: usize = 256;

#[derive(Clone, Copy)]
pub(super) enum Task {
    Connection(tcp::Key),
    Neighbour(Ipv4Addr),
}

#[repr(align(128))]
struct Calendar(Monitor<BTreeMap<u64, Vec<Task>>>);

static CALENDARS: OnceLock<Vec<Calendar>> = OnceLock::new();

pub(super) fn start() -> io::Result<()> {
    let calendars =
        CALENDARS.get_or_init(|| (0..arch::core_count()).map(|_| Calendar(Monitor::new(BTreeMap::new()))).collect());
    calendars.iter().try_for_each(|calendar| daemon("hata-net-timer", || calendar.run()))
}

/// Has `task` visited at `at`, or soon after.
pub(super) fn schedule(task: Task, at: Instant) {
    let tick = at.as_nanos().div_ceil(TICK_NANOS);
    let mut calendar = CALENDARS.get().expect("timers start before the first socket")[arch::core_id()].0.lock();
    if calendar.first_key_value().is_none_or(|(&first, _)| tick < first) {
        calendar.wake_one(0);
    }
    calendar.entry(tick).or_default().push(task);
}

impl Calendar {
    fn run(&self) {
        loop {
            for batch in self.next_due().chunks(BATCH) {
                let now = Instant::now();
                for &task in batch {
                    match task {
                        Task::Connection(key) => tcp::visit(key, now),
                        Task::Neighbour(address) => arp::visit(address, now),
                    }
                }
                thread::yield_now();
            }
        }
    }

    fn next_due(&self) -> Vec<Task> {
        let mut calendar = self.0.lock();
        loop {
            let start = |tick: u64| Instant::from_nanos(tick.saturating_mul(TICK_NANOS));
            let deadline = match calendar.first_entry() {
                Some(first) if start(*first.key()) <= Instant::now() => return first.remove(),
                first => first.map(|first| start(*first.key())),
            };
            _ = calendar.wait(0, idle_wait(deadline));
        }
    }
}
