//! The metrics in Prometheus's text format, version 0.0.4.

use core::fmt::{self, Display, Formatter};

use super::{CarrierStats, Metrics};
use crate::sched::ParkReason;

/// A metric's name without `hata_`, its help, and how to read it.
type Row<T> = (&'static str, &'static str, fn(&T) -> f64);

const MACHINE: &[Row<Metrics>] = &[
    ("uptime_seconds", "Time since boot.", |m| m.uptime.as_secs_f64()),
    ("parallelism", "Carriers that run unbound threads.", |m| m.parallelism as f64),
    ("threads_live", "Threads that were started and have not ended.", |m| m.threads.live as f64),
    ("threads_mounted", "Threads on a carrier.", |m| m.threads.mounted as f64),
    ("threads_queued", "Threads that wait for a carrier.", |m| m.threads.queued as f64),
    ("threads_frozen", "Threads whose stacks are frozen.", |m| m.frozen() as f64),
    ("memory_bytes", "RAM that the firmware and the kernel's image left.", |m| m.memory.total_bytes as f64),
    ("memory_free_bytes", "RAM that nothing uses.", |m| m.memory.free_bytes as f64),
    ("stack_bytes", "RAM in stacks that are not frozen.", |m| m.stacks.resident_bytes as f64),
    ("heap_bytes", "All other RAM in use, frozen stacks and page tables too.", |m| m.heap_bytes() as f64),
    ("stack_freezes_total", "Stacks frozen.", |m| m.stacks.freezes as f64),
    ("stack_thaws_total", "Stacks thawed.", |m| m.stacks.thaws as f64),
    ("tcp_connections", "TCP connections in any state.", |m| m.net.connections as f64),
    ("tcp_half_open_connections", "TCP connections in their handshake.", |m| m.net.half_open as f64),
    ("tcp_time_wait_connections", "TCP connections in TIME-WAIT.", |m| m.net.time_wait as f64),
    ("tcp_buffer_bytes", "TCP buffers in use.", |m| m.net.buffer_bytes as f64),
];

const CARRIER: &[Row<CarrierStats>] = &[
    ("carrier_busy_seconds_total", "Time for which the core was not halted.", |c| c.busy.as_secs_f64()),
    ("carrier_queued_threads", "Threads in the carrier's own queues.", |c| c.queued as f64),
    ("threads_started_total", "Threads that began to run.", |c| c.started as f64),
    ("mounts_total", "Times that a thread was mounted.", |c| c.mounts as f64),
    ("steals_total", "Threads taken from other carriers.", |c| c.steals as f64),
    ("preemptions_total", "Times that the core was taken from a running thread.", |c| c.preemptions as f64),
    ("wake_ups_total", "Interrupts sent to wake an idle carrier.", |c| c.wake_ups as f64),
    ("interrupts_total", "Device interrupts served.", |c| c.interrupts as f64),
    ("long_pins_total", "Pins that lasted over 20 ms.", |c| c.long_pins as f64),
    ("spawns_refused_total", "Spawns that failed.", |c| c.refused_spawns as f64),
];

impl Metrics {
    /// The metrics in Prometheus's text format. A program can append its own.
    pub fn prometheus(&self) -> impl Display {
        fmt::from_fn(|f| {
            for (name, help, read) in MACHINE {
                introduce(f, name, help)?;
                writeln!(f, "hata_{name} {}", read(self))?;
            }
            let parked = ParkReason::ALL.iter().map(|&reason| (reason, self.threads.parked_for(reason)));
            family(f, "threads_parked", "Threads that are blocked.", "reason", parked)?;
            family(f, "packets_dropped_total", "Packets dropped.", "cause", self.drops())?;
            CARRIER.iter().try_for_each(|(name, help, read)| {
                family(f, name, help, "carrier", self.carriers.iter().map(read).enumerate())
            })
        })
    }
}

fn introduce(f: &mut Formatter, name: &str, help: &str) -> fmt::Result {
    let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
    writeln!(f, "# HELP hata_{name} {help}\n# TYPE hata_{name} {kind}")
}

/// A metric with one label, whose values are the kernel's own words and so need no escaping.
fn family(
    f: &mut Formatter,
    name: &str,
    help: &str,
    label: &str,
    samples: impl IntoIterator<Item = (impl Display, impl Display)>,
) -> fmt::Result {
    introduce(f, name, help)?;
    samples.into_iter().try_for_each(|(key, value)| writeln!(f, "hata_{name}{{{label}=\"{key}\"}} {value}"))
}
