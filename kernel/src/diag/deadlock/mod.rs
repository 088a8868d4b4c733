//! Threads that can never go on.

mod graph;
pub(super) mod patrol;

use alloc::collections::TryReserveError;
use alloc::vec::Vec;
use core::fmt;
use core::panic::Location;

use crate::arch::{Section, symbols};
use crate::sched::{self, Held, ParkReason, Thread, ThreadId, ThreadState};

/// A report shows so many cycles, so many threads of each, and so many leaked threads. It counts the rest.
const MOST_SHOWN: usize = 16;

/// A lock that a thread waits for.
#[derive(Clone, Copy)]
pub(super) struct Lock {
    address: usize,
    /// Where the thread asked for it.
    site: &'static Location<'static>,
}

impl Lock {
    fn of(held: &Held) -> Option<Self> {
        let note = held.note().filter(|_| held.reason() == ParkReason::Lock)?;
        Some(Self { address: core::ptr::from_ref(note.blocker).addr(), site: note.site })
    }

    /// The lock that `thread` waits for with no time-out.
    pub fn awaited_by(thread: &Thread) -> Option<Self> {
        (thread.state() == ThreadState::Parked(ParkReason::Lock)).then(|| Self::of(&thread.hold(&Section::enter())?))?
    }
}

/// The static that it is in, if any, and its address.
impl fmt::Display for Lock {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}@{:x}", symbols::find(self.address).map_or("Lock", |(name, _)| name), self.address)
    }
}

/// How one thread waits for another.
#[derive(Clone, Copy)]
enum Link {
    Lock(Lock),
    Join,
    Scope,
}

/// Why nothing can wake a thread.
#[derive(Clone, Copy)]
enum Leak {
    /// The lock's holder has ended.
    Abandoned(Lock, ThreadId),
    /// It is in `park`, and nobody has its handle.
    Forgotten,
}

/// What [`deadlocks`] found. It prints as a report, with each thread's stack.
#[derive(Default)]
pub struct Deadlocks {
    /// In each, every thread waits for the next, and the last for the first.
    cycles: Vec<Vec<(Thread, Link)>>,
    leaks: Vec<(Thread, Leak)>,
    is_partial: bool,
}

/// Looks for threads that wait for each other in a cycle, and for threads that nothing can wake.
///
/// Other threads go on meanwhile. All that it finds is so at one moment, and a wait with a time-out is never part of it.
///
/// ```
/// let found = hata::diag::deadlocks();
/// if !found.is_empty() {
///     hata::println!("{found}");
/// }
/// ```
pub fn deadlocks() -> Deadlocks {
    let mut found = Deadlocks::default();
    found.is_partial = graph::search(&mut found).and_then(|()| found.add_forgotten()).is_err();
    found
}

fn push<T>(list: &mut Vec<T>, item: T) -> Result<(), TryReserveError> {
    list.try_reserve(1).map(|()| list.push(item))
}

impl Deadlocks {
    /// Whether it found nothing.
    pub fn is_empty(&self) -> bool {
        self.cycles.is_empty() && self.leaks.is_empty()
    }

    /// The threads of each cycle. Each waits for the next, and the last for the first.
    pub fn cycles(&self) -> impl Iterator<Item = impl Iterator<Item = &Thread>> {
        self.cycles.iter().map(|cycle| cycle.iter().map(|(thread, _)| thread))
    }

    /// The threads that wait for a lock whose holder has ended, or that are in `park` and whose handle nobody has.
    pub fn leaked(&self) -> impl Iterator<Item = &Thread> {
        self.leaks.iter().map(|(thread, _)| thread)
    }

    fn add_forgotten(&mut self) -> Result<(), TryReserveError> {
        let is_forgotten = |thread: &Thread| {
            let is_out_of_reach =
                |held: &Held| held.reason() == ParkReason::Park && !held.is_queued() && thread.is_sole_handle();
            thread.hold(&Section::enter()).filter(is_out_of_reach).is_some_and(Held::release)
        };
        // A thread that has called `exit` parks for good too.
        let parked = sched::parked_for(ParkReason::Park).filter(|_| !crate::process::is_exiting());
        parked.filter(is_forgotten).try_for_each(|thread| push(&mut self.leaks, (thread, Leak::Forgotten)))
    }
}

fn write_stack(f: &mut fmt::Formatter, thread: &Thread) -> fmt::Result {
    let calls = thread.sight().map(|seen| seen.calls).unwrap_or_default();
    write!(f, "\n  it was spawned at {}{calls}", thread.spawn_site())
}

fn write_rest(f: &mut fmt::Formatter, count: usize, what: &str) -> fmt::Result {
    if count > MOST_SHOWN { write!(f, "\n\n... and {} more {what}", count - MOST_SHOWN) } else { Ok(()) }
}

fn write_cycle(f: &mut fmt::Formatter, cycle: &[(Thread, Link)]) -> fmt::Result {
    write!(f, "Deadlock: {} threads wait for each other", cycle.len())?;
    for ((thread, link), (next, _)) in cycle.iter().zip(cycle.iter().cycle().skip(1)).take(MOST_SHOWN) {
        write!(f, "\n\nthread {thread} waits ")?;
        match link {
            Link::Lock(lock) => write!(f, "at {} for {lock}, which thread {next} holds", lock.site)?,
            Link::Join => write!(f, "to join thread {next}")?,
            Link::Scope => write!(f, "for the end of a scope or executor that thread {next} is in")?,
        }
        write_stack(f, thread)?;
    }
    write_rest(f, cycle.len(), "threads")
}

fn write_leak(f: &mut fmt::Formatter, thread: &Thread, leak: Leak) -> fmt::Result {
    write!(f, "Leak: thread {thread} ")?;
    match leak {
        Leak::Abandoned(lock, holder) => {
            write!(f, "waits at {} for {lock}, which thread {} held when it ended", lock.site, holder.as_u64())?;
        }
        Leak::Forgotten => f.write_str("waits for an unpark, but no other thread has its handle")?,
    }
    write_stack(f, thread)
}

impl fmt::Display for Deadlocks {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut gaps = core::iter::once("").chain(core::iter::repeat("\n\n"));
        let mut gap = |f: &mut fmt::Formatter| f.write_str(gaps.next().unwrap_or_default());
        self.cycles.iter().take(MOST_SHOWN).try_for_each(|cycle| gap(f).and_then(|()| write_cycle(f, cycle)))?;
        write_rest(f, self.cycles.len(), "deadlocks")?;
        for (thread, leak) in self.leaks.iter().take(MOST_SHOWN) {
            gap(f).and_then(|()| write_leak(f, thread, *leak))?;
        }
        write_rest(f, self.leaks.len(), "leaked threads")?;
        match (self.is_partial, self.is_empty()) {
            (true, _) => gap(f).and_then(|()| f.write_str("Memory ran out before the search for deadlocks was over")),
            (false, true) => f.write_str("No deadlocks or leaked threads"),
            (false, false) => Ok(()),
        }
    }
}

impl fmt::Debug for Deadlocks {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
