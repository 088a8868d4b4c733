//! What the scheduler has done, one event at a time.
//!
//! ```
//! use hata::diag::events::{self, Kind, What};
//! use hata::thread::{self, ParkReason};
//! use hata::time::Duration;
//!
//! let mut subscription = events::subscribe(&[Kind::Park])?;
//! let sleeper = thread::spawn(|| thread::sleep(Duration::from_millis(1)));
//! let id = sleeper.thread().id();
//! sleeper.join().unwrap()?;
//! for event in subscription.read().iter().filter(|event| event.thread == Some(id)) {
//!     assert_eq!(event.what, What::Park(ParkReason::Sleep));
//! }
//! # Ok::<(), hata::io::Error>(())
//! ```
//!
//! Each core writes to a ring, and never waits for a reader. One that falls behind [loses](Subscription::lost) the
//! oldest records. [`Kind::Pinned`] and [`Kind::SpawnRefused`] are always recorded, and each core keeps the last 63. The
//! others are recorded while any subscription wants one of them, and each core keeps the last 16,383 of them all.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::num::NonZeroU64;
use core::panic::Location;
use core::sync::atomic::AtomicU64;

use hata_drivers::recorder::ring;

use crate::arch::{self, SpinLock, clock};
use crate::io;
use crate::record::{self, Ring, Tag, Written};
use crate::sched::{ParkReason, REFUSALS, SpawnError, ThreadId};
use crate::time::Instant;

/// Half a MiB for each core.
const SLOTS: usize = 1 << 14;

macro_rules! kinds {
    ($($(#[$doc:meta])* $name:ident $({ $($fields:tt)* })? $(($field:ty))?;)*) => {
        /// A kind of event.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Kind {
            $($(#[$doc])* $name,)*
        }

        impl Kind {
            /// Every kind.
            pub const ALL: &[Self] = &[$(Self::$name),*];
        }

        /// What happened.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum What {
            $($(#[$doc])* $name $({ $($fields)* })? $(($field))?,)*
        }

        impl What {
            /// Its kind.
            pub fn kind(&self) -> Kind {
                match self {
                    $(Self::$name { .. } => Kind::$name,)*
                }
            }
        }
    };
}

kinds! {
    /// The thread is about to be mounted for the first time.
    Start {
        /// Where it was spawned.
        site: &'static Location<'static>,
    };
    /// The thread was given the carrier. If its stack is frozen, the thaw comes next.
    Mount;
    /// The thread left the carrier to block.
    Park(ParkReason);
    /// The thread left the carrier, and is still runnable: it yielded or was preempted.
    Yield;
    /// The thread returned, panicked or was stopped.
    End;
    /// The thread's stack was frozen.
    Freeze {
        /// What its frames take.
        live_bytes: usize,
    };
    /// The thread's stack was thawed, for its own sake or a borrower's.
    Thaw {
        /// What its frames take.
        live_bytes: usize,
    };
    /// The carrier took threads from another.
    Steal {
        /// The core of that carrier.
        from: usize,
        /// How many it took.
        threads: usize,
    };
    /// A device interrupted the core.
    Interrupt {
        /// The kernel's number for the interrupt line.
        line: u8,
    };
    /// The thread has been pinned for over 20 ms, and still is.
    Pinned {
        /// Where it took its outermost pin.
        site: &'static Location<'static>,
    };
    /// The thread tried to spawn another, and could not.
    SpawnRefused {
        /// Where it tried.
        site: &'static Location<'static>,
        /// Why it could not.
        error: SpawnError,
    };
}

impl Kind {
    fn is_rare(self) -> bool {
        matches!(self, Self::Pinned | Self::SpawnRefused)
    }
}

/// One thing that happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// When.
    pub time: Instant,
    /// On which core.
    pub core: usize,
    /// To which thread. A steal and an interrupt have none. A freeze or a thaw has one only if the subscription was there
    /// when that thread last left a carrier, and has lost nothing since.
    pub thread: Option<ThreadId>,
    /// What.
    pub what: What,
}

/// The rings for frequent events, which last once they are made, and how many want them written.
static FREQUENT: SpinLock<(Vec<Ring>, usize)> = SpinLock::new((Vec::new(), 0));

/// Keeps frequent events recorded.
struct Demand;

impl Demand {
    /// Also returns the rings.
    fn new() -> Option<(Self, Vec<Ring>)> {
        let mut frequent = FREQUENT.lock();
        let (rings, demands) = &mut *frequent;
        let mut copy = Vec::new();
        copy.try_reserve_exact(arch::core_count()).and_then(|()| rings.try_reserve(arch::core_count())).ok()?;
        while rings.len() < arch::core_count() {
            let mut words = Vec::new();
            words.try_reserve_exact(ring::words(SLOTS)).ok()?;
            words.resize_with(ring::words(SLOTS), AtomicU64::default);
            rings.extend(Ring::new(words.leak()));
        }
        *demands += 1;
        rings.iter().enumerate().for_each(|(core, &ring)| record::direct(core, Some(ring)));
        copy.extend_from_slice(rings);
        Some((Self, copy))
    }
}

impl Drop for Demand {
    fn drop(&mut self) {
        let mut frequent = FREQUENT.lock();
        frequent.1 -= 1;
        if frequent.1 == 0 {
            (0..arch::core_count()).for_each(|core| record::direct(core, None));
        }
    }
}

/// Records frequent events in these rings, one for each core, from now until the machine stops.
pub(super) fn record_for_good(rings: Vec<Ring>) {
    FREQUENT.lock().0 = rings;
    core::mem::forget(Demand::new());
}

/// A reader's place in one ring.
struct Cursor {
    core: usize,
    ring: Ring,
    next: u64,
    is_rare: bool,
}

/// A reader of events. Any number may exist, and each sees all that it asked for.
pub struct Subscription {
    kinds: Vec<Kind>,
    cursors: Vec<Cursor>,
    lost: u64,
    /// Which thread each unmounted stack belongs to. The memory layer, which freezes them, knows nothing of threads.
    owners: BTreeMap<u32, u64>,
    _demand: Option<Demand>,
}

/// Follows some kinds of event: the two that are always recorded from the oldest that is kept, and the others from now.
///
/// # Errors
///
/// [`OutOfMemory`](io::ErrorKind::OutOfMemory) if this is the first to want frequent events, and their rings do not fit.
pub fn subscribe(kinds: &[Kind]) -> io::Result<Subscription> {
    let (mut cursors, mut demand) = (Vec::new(), None);
    if kinds.iter().any(|kind| kind.is_rare()) {
        let rings = (0..arch::core_count()).map(record::rare_ring).enumerate();
        cursors.extend(rings.map(|(core, ring)| Cursor { core, ring, next: ring.oldest(), is_rare: true }));
    }
    if kinds.iter().any(|kind| !kind.is_rare()) {
        let (new, rings) = Demand::new().ok_or(io::ErrorKind::OutOfMemory)?;
        let rings = rings.into_iter().enumerate();
        cursors.extend(rings.map(|(core, ring)| Cursor { core, ring, next: ring.head(), is_rare: false }));
        demand = Some(new);
    }
    Ok(Subscription { kinds: kinds.into(), cursors, lost: 0, owners: BTreeMap::new(), _demand: demand })
}

impl Subscription {
    /// The events since the last call, oldest first. It does not wait for any.
    pub fn read(&mut self) -> Vec<Event> {
        let (mut records, lost_before, until) = (Vec::new(), self.lost, clock::now());
        // All cores are cut off at one time, so that no effect is seen a call before its cause on another core.
        for Cursor { core, ring, next, is_rare } in &mut self.cursors {
            let head = ring.head();
            while *next < head {
                let Some(record) = ring.get(*next) else {
                    let oldest = ring.oldest().max(*next + 1);
                    self.lost += oldest - core::mem::replace(next, oldest);
                    continue;
                };
                if clock::nanos_at(record.cycles) > until {
                    break;
                }
                *next += 1;
                if *is_rare == matches!(record.tag, Tag::Pinned | Tag::Refused) {
                    records.push((*core, record));
                }
            }
        }
        records.sort_by_key(|(_, record)| record.cycles);
        let mut events = Vec::new();
        let is_whole = self.lost == lost_before;
        if !is_whole {
            self.owners.clear();
        }
        for (core, record) in records {
            let time = Instant::from_nanos(clock::nanos_at(record.cycles));
            let wanted = self.meaning(&record, is_whole).filter(|(_, what)| self.kinds.contains(&what.kind()));
            let id = |thread| NonZeroU64::new(thread).map(ThreadId::from_u64);
            events.extend(wanted.map(|(thread, what)| Event { time, core, thread: id(thread), what }));
        }
        events
    }

    /// How many records were overwritten before they were read, whether or not they were of a wanted kind. The events of
    /// one switch share a record.
    pub fn lost(&self) -> u64 {
        self.lost
    }

    /// The events in a record, each with its thread or zero. Owners are learnt only from a stretch with no gap in it.
    fn meaning(&mut self, record: &Written, is_whole: bool) -> impl Iterator<Item = (u64, What)> + use<> {
        let (value, detail, site) = (record.value as usize, record.detail, record::site_of(record));
        let owner = self.owners.get(&record.stack).copied().unwrap_or(0);
        let (thread, first) = match record.tag {
            Tag::Found => (0, None),
            Tag::Yield => (record.thread, Some(What::Yield)),
            Tag::Park => (record.thread, Some(What::Park(ParkReason::from_byte(detail)))),
            Tag::End => (record.thread, Some(What::End)),
            Tag::Steal => (0, Some(What::Steal { from: detail.into(), threads: value })),
            Tag::Freeze => (owner, Some(What::Freeze { live_bytes: value })),
            Tag::Thaw => (owner, Some(What::Thaw { live_bytes: value })),
            Tag::Interrupt => (0, Some(What::Interrupt { line: value as u8 })),
            Tag::Pinned => (record.thread, site.map(|site| What::Pinned { site })),
            Tag::Refused => {
                (record.thread, site.map(|site| What::SpawnRefused { site, error: REFUSALS[usize::from(detail)] }))
            }
        };
        let wants_owners = self.kinds.iter().any(|kind| matches!(kind, Kind::Freeze | Kind::Thaw));
        if is_whole && wants_owners && matches!(record.tag, Tag::Yield | Tag::Park) {
            self.owners.insert(record.stack, record.thread);
        }
        let mounted = record.mounted();
        let start = mounted.filter(|&(_, is_new)| is_new).zip(site).map(|((id, _), site)| (id, What::Start { site }));
        [first.map(|what| (thread, what)), start, mounted.map(|(id, _)| (id, What::Mount))].into_iter().flatten()
    }
}
