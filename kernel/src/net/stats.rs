//! Counters. None is touched by a packet that is simply delivered.

use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub(super) struct Counter(AtomicUsize);

impl Counter {
    pub(super) fn add(&self, amount: usize) {
        self.0.fetch_add(amount, Relaxed);
    }

    pub(super) fn subtract(&self, amount: usize) {
        self.0.fetch_sub(amount, Relaxed);
    }

    pub(super) fn get(&self) -> usize {
        self.0.load(Relaxed)
    }
}

macro_rules! counters {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// What the network stack holds now, and what it has dropped since boot.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct Stats {
            $($(#[$doc])* pub $name: usize,)*
        }

        pub(super) struct Counters {
            $(pub(super) $name: Counter,)*
        }

        pub(super) static COUNT: Counters = Counters { $($name: Counter(AtomicUsize::new(0)),)* };

        /// Reads the network stack's counters.
        pub fn stats() -> Stats {
            Stats { $($name: COUNT.$name.get(),)* }
        }
    };
}

counters! {
    /// TCP connections in any state, half-open and TIME-WAIT among them.
    connections,
    /// Connections to a listener that have not finished their handshake.
    half_open,
    /// Connections in TIME-WAIT.
    time_wait,
    /// Bytes of TCP buffers in use.
    buffer_bytes,
    /// Entries of the ARP table.
    neighbours,
    /// Times that a receive queue's thread was woken.
    interrupts,
    /// Frames that had to wait for room in a transmit ring.
    deferred,
    /// Packets dropped as truncated, inconsistent or wrongly summed.
    malformed,
    /// Packets dropped as fragments, of another protocol, or for another host.
    unsupported,
    /// TCP segments dropped as outside the window.
    out_of_window,
    /// Packets for a port or connection that does not exist.
    no_socket,
    /// Packets dropped at a limit: a backlog, a queue, or buffer memory.
    over_limit,
    /// Outgoing packets dropped for want of a route or an ARP reply.
    unreachable,
}
