//! All the kernel's counts at once.

use alloc::vec::Vec;
use core::fmt;

use super::{CarrierStats, Census, MemoryStats, StackStats};
use crate::arch::clock;
use crate::sched::{self, ParkReason};
use crate::time::Duration;
use crate::{net, settings};

/// The state of the machine, and what it has done since boot. It displays as a few lines for people.
///
/// The machine runs on while it is counted, so the parts are not of one instant.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Metrics {
    /// The time since boot.
    pub uptime: Duration,
    /// The carriers that run unbound threads.
    pub parallelism: usize,
    /// The threads, by what they are doing.
    pub threads: Census,
    /// Each core's carrier.
    pub carriers: Vec<CarrierStats>,
    /// RAM.
    pub memory: MemoryStats,
    /// Thread stacks.
    pub stacks: StackStats,
    /// Sockets, and dropped packets.
    pub net: net::Stats,
}

/// Takes the metrics. It looks at every thread, so it costs time in proportion to their number.
///
/// ```
/// use hata::thread::ParkReason;
///
/// let metrics = hata::diag::metrics();
/// assert!(metrics.threads.mounted >= 1);
/// hata::println!("{} threads wait for a lock", metrics.threads.parked_for(ParkReason::Lock));
/// hata::println!("{}", metrics.prometheus());
/// ```
pub fn metrics() -> Metrics {
    Metrics {
        threads: sched::census(),
        carriers: super::carriers(),
        uptime: Duration::from_nanos(clock::now()),
        parallelism: settings::carriers(),
        memory: super::memory(),
        stacks: super::stacks(),
        net: net::stats(),
    }
}

impl Metrics {
    /// The threads whose stacks are frozen.
    pub fn frozen(&self) -> usize {
        self.stacks.freezes.saturating_sub(self.stacks.thaws)
    }

    /// The RAM that is in use, but not by resident stacks: the heap, with the threads' blocks and frozen stacks, and
    /// also page tables and device buffers.
    pub fn heap_bytes(&self) -> usize {
        self.memory.total_bytes.saturating_sub(self.memory.free_bytes + self.stacks.resident_bytes)
    }

    /// The packets that were dropped, by cause.
    pub(super) fn drops(&self) -> [(&'static str, usize); 6] {
        let net::Stats { malformed, unsupported, out_of_window, no_socket, over_limit, unreachable, .. } = self.net;
        [
            ("malformed", malformed),
            ("unsupported", unsupported),
            ("out_of_window", out_of_window),
            ("no_socket", no_socket),
            ("over_limit", over_limit),
            ("unreachable", unreachable),
        ]
    }
}

impl fmt::Display for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (Census { live, mounted, queued, parked, .. }, frozen) = (self.threads, self.frozen());
        writeln!(f, "up {:.1?}, with {} of {} carriers", self.uptime, self.parallelism, self.carriers.len())?;
        writeln!(f, "threads: {live} live, {mounted} mounted, {queued} queued, {parked} parked, {frozen} frozen")?;
        f.write_str("parked:")?;
        let reasons = ParkReason::ALL.iter().map(|&reason| (reason, self.threads.parked_for(reason)));
        reasons.filter(|&(_, count)| count > 0).try_for_each(|(reason, count)| write!(f, " {reason} {count}"))?;
        let [stacks, heap, free] =
            [self.stacks.resident_bytes, self.heap_bytes(), self.memory.free_bytes].map(|n| n >> 10);
        writeln!(f, "\nmemory: {stacks} KiB of resident stacks, {heap} KiB of heap, {free} KiB free")?;
        let dropped: usize = self.drops().iter().map(|(_, count)| count).sum();
        write!(f, "network: {} TCP connections, {dropped} packets dropped", self.net.connections)?;
        self.carriers.iter().enumerate().try_for_each(|(core, carrier)| {
            let CarrierStats { busy, queued, mounts, steals, preemptions, interrupts, long_pins, .. } = carrier;
            write!(f, "\ncarrier {core}: busy for {busy:.1?}, {queued} queued, {mounts} mounts, {steals} steals, ")?;
            write!(f, "{preemptions} preemptions, {interrupts} interrupts, {long_pins} long pins")
        })
    }
}
