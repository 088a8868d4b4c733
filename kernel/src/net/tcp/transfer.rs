//! An open connection: what a segment, a read, a write, a close and a timer each do to it.

use super::super::ram;
use super::super::stats::COUNT;
use super::connection::{Phase, SOON, State};
use super::engine::Engine;
use super::pool::{self, Pressure, Size};
use super::segment::{Control, Segment};
use crate::io::{self, ErrorKind};
use crate::time::{Duration, Instant};

/// A peer that is silent for this long, with data unacknowledged, is taken for dead. A dropped stream gets as long
/// to make progress.
const PATIENCE: Duration = Duration::from_secs(60);
const TIME_WAIT: Duration = Duration::from_secs(10);
/// One connection may be in TIME-WAIT for this much RAM. Past that, a connection skips the state.
const RAM_PER_TIME_WAIT: usize = 16 * 1024;
const FREEZE_DELAY: Duration = Duration::from_millis(500);
const MAX_KEEPALIVE_PROBES: u8 = 3;
/// A segment further than this from the next byte was in no window that we offered.
const MAX_WINDOW: usize = u16::MAX as usize + 1;

impl State {
    /// A segment for an open connection.
    #[inline]
    pub(super) fn input_open(&mut self, segment: &mut Segment<'_>, now: Instant) {
        let expected = self.expected();
        let near = expected - MAX_WINDOW <= segment.seq && segment.seq <= expected + MAX_WINDOW;
        let ack = match (segment.control, segment.ack) {
            (Control::None | Control::Fin, Some(ack)) if near && ack <= self.furthest() => ack,
            _ => return self.input_unusual(segment, near, now),
        };
        let bare = segment.len == 0 && segment.control == Control::None;
        if self.engine.is_none() && bare {
            return self.input_frozen(segment, now);
        }
        let waiting = (segment.seq + segment.len).0.wrapping_sub(self.flow().read.0).max(0);
        self.wanted = self.wanted.max(Size::to_receive(waiting as usize));
        self.thaw(now);
        let Some(engine) = &mut self.engine else { return COUNT.over_limit.add(1) };
        if engine.owed() == 0 {
            self.owed_since = now;
        }
        let unacked = engine.socket().send_queue();
        engine.receive(segment, ack, now.as_nanos(), &mut self.path.sink(now));
        if self.handles > 0 || engine.socket().send_queue() < unacked {
            (self.heard, self.probes) = (now, 0);
        }
        if self.handles == 0 {
            self.discarded |= engine.skip();
        }
        // Otherwise the acknowledgement waits for the reader, or its reply.
        if engine.in_flight() || self.write_shut || (!self.reader_woken && engine.should_acknowledge()) {
            self.transmit(now);
        }
        if self.write_shut {
            self.finish_if_done(now);
        }
        self.visit_by(now + SOON);
    }

    /// A bare acknowledgement needs no engine. It is a window update, a keep-alive probe, or the answer to ours.
    fn input_frozen(&mut self, segment: &Segment<'_>, now: Instant) {
        if segment.seq < self.expected() {
            self.acknowledge(now);
        } else if segment.ack == Some(self.furthest()) && self.handles > 0 {
            (self.frozen.window, self.heard, self.probes) = (segment.window, now, 0);
        }
    }

    /// A SYN, a RST, or a segment that fits no window. Only an exact RST is believed; for the rest our
    /// acknowledgement tells an honest peer what to send (RFC 5961).
    #[cold]
    fn input_unusual(&mut self, segment: &Segment<'_>, near: bool, now: Instant) {
        let acknowledged = self.engine.as_ref().map(|engine| engine.sent.ack);
        let challenge = match segment.control {
            Control::Rst if segment.seq == self.expected() || Some(segment.seq) == acknowledged => {
                return self.end(Some(ErrorKind::ConnectionReset));
            }
            Control::Rst => near,
            Control::Syn | Control::Fin => true,
            // Answering a bare acknowledgement could start an endless exchange.
            _ => segment.len > 0,
        };
        COUNT.out_of_window.add(1);
        if challenge {
            self.acknowledge(now);
        }
    }

    /// A segment in TIME-WAIT, other than a successor's SYN.
    pub(super) fn input_time_wait(&mut self, segment: &Segment<'_>, now: Instant) {
        match segment.control {
            Control::Rst if segment.seq == self.expected() => self.end(None),
            Control::Rst => COUNT.out_of_window.add(1),
            Control::None if segment.len == 0 => {}
            _ => self.acknowledge(now),
        }
    }

    /// Leaves the open phase once our FIN is acknowledged and nothing more can come, or be read.
    fn finish_if_done(&mut self, now: Instant) {
        let flow = self.flow();
        if flow.fin_acked && flow.fin_received {
            let closed_first = self.engine.as_ref().is_some_and(|engine| engine.in_time_wait());
            if !closed_first || COUNT.time_wait.get() >= ram() / RAM_PER_TIME_WAIT {
                return self.end(None);
            }
            COUNT.time_wait.add(1);
            (self.phase, self.heard) = (Phase::TimeWait, now);
            self.release_if_spent();
        } else if flow.fin_acked && self.discarded {
            // Only now, since a RST would have destroyed what the peer had yet to get.
            self.abort(ErrorKind::ConnectionAborted, now);
        }
    }

    #[inline]
    pub(super) fn is_readable(&self) -> bool {
        self.unread() > 0 || self.read_shut || self.flow().fin_received || !matches!(self.phase, Phase::Open)
    }

    /// Whether a waiting writer should try again. One that has outgrown its engine waits until that can be replaced.
    pub(super) fn is_writable(&self) -> bool {
        let room = |engine: &Engine| {
            let socket = engine.socket();
            socket.send_queue() <= if self.size < self.wanted { 0 } else { socket.send_capacity() / 2 }
        };
        match self.phase {
            Phase::Connecting => false,
            Phase::Open => self.write_shut || self.engine.as_deref().is_none_or(room),
            _ => true,
        }
    }

    /// Reads, or with `consume` false peeks. Returns `None` if the caller must wait.
    #[inline]
    pub(super) fn read(&mut self, buf: &mut [u8], consume: bool) -> Option<io::Result<usize>> {
        self.reader_woken = false;
        if let Some(engine) = self.engine.as_mut().filter(|engine| engine.socket().can_recv()) {
            let len = if consume { engine.read(buf) } else { engine.socket_mut().peek_slice(buf).unwrap_or(0) };
            if engine.should_acknowledge() {
                self.transmit(Instant::now());
            }
            self.release_if_spent();
            if self.next_visit.is_none() {
                self.visit_by(Instant::now() + SOON);
            }
            return Some(Ok(len));
        }
        match self.phase {
            _ if self.flow().fin_received || self.read_shut || buf.is_empty() => Some(Ok(0)),
            Phase::Closed(Some(failure)) => Some(Err(failure.into())),
            _ => {
                // The reader wants more, so no reply is coming to carry the acknowledgement.
                if self.engine.as_ref().is_some_and(|engine| engine.owed() > 0) {
                    self.transmit(Instant::now());
                }
                None
            }
        }
    }

    /// Returns `None` if the caller must wait.
    #[inline]
    pub(super) fn write(&mut self, data: &[u8]) -> Option<io::Result<usize>> {
        match self.phase {
            Phase::Closed(Some(failure)) => return Some(Err(failure.into())),
            _ if self.write_shut => return Some(Err(ErrorKind::BrokenPipe.into())),
            _ if data.is_empty() => return Some(Ok(0)),
            _ => {}
        }
        let now = Instant::now();
        let unacked = self.engine.as_ref().map_or(0, |engine| engine.socket().send_queue());
        self.wanted = self.wanted.max(Size::to_send(unacked + data.len()));
        self.thaw(now);
        self.visit_by(now + SOON);
        let len = Some(self.engine.as_mut()?.write(data)).filter(|&len| len > 0)?;
        if unacked == 0 {
            self.heard = now;
        }
        self.transmit(now);
        Some(Ok(len))
    }

    /// Queues the FIN behind all that was written.
    pub(super) fn shut_write(&mut self, now: Instant) {
        if !self.in_flight() {
            self.heard = now;
        }
        self.write_shut = true;
        if matches!(self.phase, Phase::Open) {
            self.queue_fin(now);
            self.transmit(now);
            self.visit_by(now + SOON);
        }
    }

    /// With no engine to be had, a later visit tries again.
    fn queue_fin(&mut self, now: Instant) {
        if self.engine.is_none() && !self.frozen.fin_acked {
            self.wanted = Size::Small;
            self.thaw(now);
        }
        if let Some(engine) = &mut self.engine {
            engine.socket_mut().close();
        }
    }

    /// The program has let go of the connection.
    pub(super) fn orphan(&mut self, now: Instant) {
        (self.heard, self.reader_woken) = (now, false);
        match self.phase {
            Phase::Connecting | Phase::HalfOpen(_) => self.abort(ErrorKind::ConnectionAborted, now),
            Phase::Open => {
                self.discarded |= self.engine.as_mut().is_some_and(|engine| engine.skip());
                self.shut_write(now);
                self.finish_if_done(now);
            }
            Phase::TimeWait | Phase::Closed(_) => self.release_if_spent(),
        }
    }

    /// Runs the connection's timers, unless the call is for a visit that was since brought forward.
    pub(super) fn visit(&mut self, now: Instant) {
        if self.next_visit.take_if(|due| *due <= now).is_none() {
            return;
        }
        let next = match self.phase {
            Phase::Connecting | Phase::HalfOpen(_) => self.retry_syn(now),
            Phase::Open => self.tend(now),
            Phase::TimeWait if now < self.heard + TIME_WAIT => Some(self.heard + TIME_WAIT),
            Phase::TimeWait | Phase::Closed(_) => return self.end(None),
        };
        if let Some(next) = next {
            self.visit_by(next);
        }
    }

    fn tend(&mut self, now: Instant) -> Option<Instant> {
        if self.engine.as_ref().is_some_and(|engine| engine.owed() > 0) && now < self.owed_since + SOON / 2 {
            return Some(self.owed_since + SOON);
        }
        let waits = self.in_flight() || self.handles == 0;
        let give_up = waits.then(|| self.heard + PATIENCE);
        let probe_at = |state: &Self| {
            let interval = state.settings.keepalive.filter(|_| !waits)?;
            state.heard.checked_add(interval.checked_mul(u32::from(state.probes) + 1)?)
        };
        let probe = probe_at(self).is_some_and(|at| at <= now);
        if give_up.is_some_and(|at| at <= now) || (probe && self.probes == MAX_KEEPALIVE_PROBES) {
            self.abort(ErrorKind::TimedOut, now);
            return None;
        }
        if probe {
            self.probes += 1;
            self.send_bare(Control::None, self.furthest() - 1, now);
        }
        if self.write_shut {
            self.queue_fin(now);
        }
        [give_up, probe_at(self), self.tend_engine(now)].into_iter().flatten().min()
    }

    /// Retransmits, or freezes a connection that has gone quiet.
    fn tend_engine(&mut self, now: Instant) -> Option<Instant> {
        let Some(engine) = &mut self.engine else { return self.in_flight().then(|| now + SOON) };
        let next = engine.tend(now.as_nanos(), &mut self.path.sink(now));
        if !engine.can_freeze() || engine.socket().can_recv() {
            return next.map(Instant::from_nanos);
        }
        if now < self.heard + FREEZE_DELAY && pool::pressure() == Pressure::None {
            return Some(self.heard + FREEZE_DELAY);
        }
        self.freeze();
        None
    }
}
