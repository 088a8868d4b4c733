//! Reading the rings, and turning their records into events.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::num::NonZeroU64;

use super::demand::Demand;
use super::{Event, Kind, What};
use crate::arch::{self, clock};
use crate::io;
use crate::record::{self, Ring, Tag, Written};
use crate::sched::{ParkReason, REFUSALS, ThreadId};
use crate::time::Instant;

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

/// Follows some kinds of event: those that are always recorded from the oldest that is kept, and the others from now.
///
/// # Errors
///
/// [`OutOfMemory`](io::ErrorKind::OutOfMemory) if the rings for frequent events have yet to be made, and do not fit.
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

    /// How many records were overwritten before they were read, whether or not they were of a wanted kind. The events
    /// of one switch share a record.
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
