//! Opening a connection, from either side. It needs no engine, so a half-open connection holds no buffers.

use alloc::sync::Arc;
use core::net::{Ipv4Addr, SocketAddrV4};

use super::super::stats::COUNT;
use super::super::{ports, ram, random};
use super::backlog::Backlog;
use super::connection::{Connection, Phase, SOON, State};
use super::engine::Flow;
use super::pool::{self, Pressure};
use super::segment::{Control, Key, MSS, Options, Outgoing, Segment, Seq};
use super::{refuse, table};
use crate::io::{self, ErrorKind};
use crate::memory::heap;
use crate::time::{Duration, Instant};

/// There may be one connection for this much RAM.
const RAM_PER_CONNECTION: usize = 4096;
/// The wait after a SYN doubles each time: a half-open connection lasts 15 s, and an attempt to connect 63 s.
const FIRST_RETRY: Duration = Duration::from_secs(1);
const MAX_SYN_ACKS: u8 = 4;
const MAX_SYNS: u8 = 6;
/// A successor in TIME-WAIT starts this far past the old numbers, and up to 2^24 further.
const SUCCESSOR_GAP: usize = 1 << 17;
const SUCCESSOR_SPREAD: u64 = 1 << 24;

fn has_room() -> bool {
    COUNT.connections.get() < ram() / RAM_PER_CONNECTION && pool::pressure() < Pressure::Severe && !heap::is_short()
}

/// The number of a new connection's first byte. `previous` is where the last one with its key stopped.
fn first_number(previous: Option<Seq>) -> Seq {
    let random = random::next();
    previous.map_or(Seq(random as i32), |end| end + SUCCESSOR_GAP + (random % SUCCESSOR_SPREAD) as usize)
}

/// Enters a connection in the table, and sends its SYN.
fn open(key: Key, phase: Phase, flow: Flow, now: Instant) -> Option<Arc<Connection>> {
    let connection = Arc::new(Connection::new(State::new(key, phase, flow, now)));
    let mut state = connection.lock();
    if !table::insert(key, &connection) {
        return None;
    }
    state.send_syn(now);
    state.visit_by(now + SOON);
    drop(state);
    Some(connection)
}

/// Answers a SYN for a listener. At a limit it is dropped, and the peer will try again.
pub(super) fn accept(syn: &Segment<'_>, backlog: Arc<Backlog>, previous: Option<Seq>, now: Instant) {
    if !has_room() || !backlog.reserve() {
        return COUNT.over_limit.add(1);
    }
    let flow = Flow { read: syn.seq + 1, written: first_number(previous), options: syn.options, ..Flow::default() };
    if open(syn.key, Phase::HalfOpen(Arc::clone(&backlog)), flow, now).is_none() {
        backlog.abandon();
    }
}

/// Starts to connect from a free port of `local`.
pub(super) fn connect(local: Ipv4Addr, remote: SocketAddrV4) -> io::Result<Arc<Connection>> {
    if !has_room() {
        return Err(io::Error::message(ErrorKind::OutOfMemory, "too many TCP connections for this much memory"));
    }
    let keys = ports::ephemeral().map(|port| Key { local: SocketAddrV4::new(local, port), remote });
    let attempt = |key: Key| {
        let previous = match table::find(key) {
            Some(old) => Some(old.lock().give_way()?),
            None => None,
        };
        let options = Options { mss: MSS, scale: Some(0), sack: true };
        open(
            key,
            Phase::Connecting,
            Flow { written: first_number(previous), options, ..Flow::default() },
            Instant::now(),
        )
    };
    keys.filter(|key| key.local != key.remote).find_map(attempt).ok_or(ports::EXHAUSTED)
}

impl State {
    /// Ends TIME-WAIT for a successor (RFC 1122, 4.2.2.13), and returns where our numbers stopped.
    pub(super) fn give_way(&mut self) -> Option<Seq> {
        matches!(self.phase, Phase::TimeWait).then(|| {
            self.end(None);
            self.furthest()
        })
    }

    fn send_syn(&mut self, now: Instant) {
        let Flow { read, written, options, .. } = self.frozen;
        let ack = matches!(self.phase, Phase::HalfOpen(_)).then_some(read);
        // Our window fits 16 bits. Offering a scale of one lets the peer scale its own.
        let options = Options { mss: MSS, scale: options.scale.map(|_| 0), sack: options.sack };
        let syn = Outgoing::new(self.key, Control::Syn, written - 1, ack, self.size.buffers().receive);
        self.path.send(syn.options(options), now);
    }

    /// Repeats the SYN or gives up, if it is time, and returns when to look again.
    pub(super) fn retry_syn(&mut self, now: Instant) -> Option<Instant> {
        let due = |state: &Self| state.heard + FIRST_RETRY * ((2 << state.probes) - 1);
        if due(self) <= now {
            self.probes += 1;
            if self.probes == if matches!(self.phase, Phase::Connecting) { MAX_SYNS } else { MAX_SYN_ACKS } {
                self.end(Some(ErrorKind::TimedOut));
                return None;
            }
            self.send_syn(now);
        }
        Some(due(self))
    }

    fn establish(&mut self, window: u16, now: Instant) -> Phase {
        let round_trip = now.saturating_duration_since(self.heard).min(FIRST_RETRY);
        // After a repeat, no one knows which SYN was answered.
        self.frozen.round_trip_ms = if self.probes == 0 { round_trip } else { FIRST_RETRY / 4 }.as_millis() as u16;
        (self.frozen.window, self.heard, self.probes) = (window, now, 0);
        core::mem::replace(&mut self.phase, Phase::Open)
    }

    /// A segment in SYN-SENT.
    pub(super) fn input_connecting(&mut self, segment: &Segment<'_>, now: Instant) {
        match (segment.control, segment.ack) {
            (_, Some(ack)) if ack != self.frozen.written => refuse(segment, now),
            (Control::Rst, Some(_)) => self.end(Some(ErrorKind::ConnectionRefused)),
            (Control::Syn, Some(_)) => {
                (self.frozen.read, self.frozen.options) = (segment.seq + 1, segment.options);
                // The window of a SYN is never scaled.
                self.establish(segment.window >> segment.options.scale.unwrap_or(0), now);
                self.acknowledge(now);
            }
            _ => COUNT.out_of_window.add(1),
        }
    }

    /// A segment in SYN-RECEIVED. If it completes the handshake, returns the backlog that the connection is to join.
    pub(super) fn input_half_open(&mut self, segment: &Segment<'_>, now: Instant) -> Option<Arc<Backlog>> {
        match (segment.control, segment.ack) {
            (Control::Rst, _) if segment.seq == self.frozen.read => self.end(Some(ErrorKind::ConnectionReset)),
            // If the SYN is a new one, the peer resets this connection and tries again.
            (Control::Syn, _) => self.send_syn(now),
            (Control::Rst, _) | (_, None) => COUNT.out_of_window.add(1),
            (_, Some(ack)) if ack != self.frozen.written => refuse(segment, now),
            (_, Some(_)) => {
                if let Phase::HalfOpen(backlog) = self.establish(segment.window, now) {
                    return Some(backlog);
                }
            }
        }
        None
    }
}
