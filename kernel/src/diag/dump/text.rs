//! The dump that lists every thread.

use core::fmt;

use super::tree::{self, Entry};
use super::{activity, ending, heading, parked_millis, seconds};

pub(super) fn write(f: &mut fmt::Formatter) -> fmt::Result {
    heading(f)?;
    let mut total = 0;
    tree::walk(|container, parent, entries| {
        write!(f, "\n== {container}")?;
        parent.map_or(Ok(()), |parent| write!(f, ", inside {parent}"))?;
        container.owner().map_or(Ok(()), |owner| write!(f, ", owned by thread {owner}"))?;
        writeln!(f)?;
        entries.inspect(|_| total += 1).try_for_each(|entry| write_thread(f, &entry))
    })?;
    ending(f, total)
}

fn write_thread(f: &mut fmt::Formatter, Entry { thread, seen, lock }: &Entry) -> fmt::Result {
    write!(f, "\nthread {thread} {}", activity(seen))?;
    seen.since.map_or(Ok(()), |since| write!(f, " for {}", seconds(parked_millis(since))))?;
    lock.map_or(Ok(()), |lock| write!(f, " on {lock}"))?;
    let frozen = if seen.is_frozen { ", frozen" } else { "" };
    writeln!(f, "{frozen}, spawned at {}{}", thread.spawn_site(), seen.calls)
}
