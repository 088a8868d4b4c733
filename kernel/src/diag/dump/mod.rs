//! Thread dumps.

mod grouped;
mod json;
mod text;
mod tree;

use core::fmt;

use crate::arch::clock;
use crate::sched::{ParkReason, Sighting, Thread, ThreadState};
use crate::time::{SystemTime, UNIX_EPOCH};

const NANOS_PER_MILLI: u64 = 1_000_000;

/// The forms of a [`dump`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// As `Grouped`, without the stacks.
    Summary,
    /// Each stack once, with the number of threads that have it. The largest group is first.
    Grouped,
    /// Every thread, under the scope or executor that it belongs to.
    Text,
    /// The same, with the keys and types of JDK 25's `jcmd Thread.dump_to_file -format=json`.
    Json,
}

/// A dump of every thread, which is taken as it is written.
///
/// Other threads go on meanwhile, and frozen stacks stay frozen. So each thread is seen at a moment of its own.
///
/// ```
/// use hata::diag::{Format, dump};
///
/// hata::println!("{}", dump(Format::Grouped));
/// ```
pub fn dump(format: Format) -> impl fmt::Display {
    fmt::from_fn(move |f| match format {
        Format::Summary => grouped::write(f, false),
        Format::Grouped => grouped::write(f, true),
        Format::Text => text::write(f),
        Format::Json => json::write(f),
    })
}

/// Whether it is one of the kernel's own threads, with nothing to do.
pub(super) fn is_idle_daemon(thread: &Thread) -> bool {
    use ParkReason::{Device, Join, Park, Sleep};
    is_daemon(thread) && matches!(thread.state(), ThreadState::Parked(Device | Join | Park | Sleep))
}

pub(super) fn is_daemon(thread: &Thread) -> bool {
    let kernel_folder = file!().trim_end_matches("diag/dump/mod.rs");
    thread.name().is_some_and(|name| name.starts_with("hata-")) && thread.spawn_site().file().starts_with(kernel_folder)
}

/// The present, as in `2025-09-16T12:00:00.000000000Z`.
fn timestamp() -> impl fmt::Display {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    let (year, month, day, hour, minute, second) = datealgo::secs_to_datetime(now.as_secs() as i64);
    fmt::from_fn(move |f| {
        write!(f, "{year}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}.{:09}Z", now.subsec_nanos())
    })
}

fn heading(f: &mut fmt::Formatter) -> fmt::Result {
    writeln!(f, "Thread dump at {}, {} after boot", timestamp(), seconds(clock::now() / NANOS_PER_MILLI))
}

/// The runner looks for this line.
fn ending(f: &mut fmt::Formatter, threads: usize) -> fmt::Result {
    write!(f, "\nEnd of thread dump: {threads} threads")
}

fn parked_millis(since: u64) -> u64 {
    clock::now().saturating_sub(since) / NANOS_PER_MILLI
}

fn seconds(millis: u64) -> impl fmt::Display {
    fmt::from_fn(move |f| write!(f, "{}.{} s", millis / 1000, millis % 1000 / 100))
}

/// As in `parked (Sleep, timed)` or `running on carrier 1`.
fn activity(sighting: &Sighting) -> impl fmt::Display {
    fmt::from_fn(|f| match (sighting.state, sighting.carrier) {
        (ThreadState::Parked(reason), _) => {
            write!(f, "parked ({reason:?}{})", if sighting.is_timed { ", timed" } else { "" })
        }
        (ThreadState::Running, Some(core)) => write!(f, "running on carrier {core}"),
        (ThreadState::Unstarted, _) => f.write_str("not started"),
        _ => f.write_str("runnable"),
    })
}
