//! An smoltcp socket with its buffers, on loan to a connection whose traffic is not as predicted.
//!
//! smoltcp fixes a socket's buffers when it is made, so no one size suits both 100,000 idle connections and a bulk
//! transfer. A connection therefore *freezes* into a [`Flow`] when it falls idle, and *thaws* into an engine of
//! the size that it needs by playing its handshake to that engine again. The engine draws a sequence number of its own,
//! which [`Sent::offset`] hides from the peer.
//!
//! The engine is never shown a SYN or RST of the peer's. Its other known faults are each guarded against here.

use alloc::vec::Vec;

use smoltcp::iface::{Config, Interface, PollResult, SocketHandle, SocketSet, SocketStorage};
use smoltcp::socket::tcp::{CongestionControl, Socket, SocketBuffer, State};
use smoltcp::time::{Duration, Instant};
use smoltcp::wire::HardwareAddress;

use super::super::packet::{self, Fill, IP_HEADER};
use super::port::{Port, Sent, Sink};
use super::segment::{Control, Key, Options, Outgoing, Segment, Seq};

/// smoltcp never retransmits in under a second. Its clock runs five times too fast, which makes that 200 ms.
const NANOS_PER_MICRO: u64 = 1000 / 5;
/// smoltcp's first congestion window in bytes, and the usual one in segments (RFC 6928).
const FIRST_WINDOW: usize = 2048;
pub const WIDE_WINDOW: usize = 10;
/// How many duplicate acknowledgements, or segments beyond a gap, show a loss (RFC 5681, 3.2).
const LOSS_THRESHOLD: usize = 3;
const STALL_PROBE: Duration = Duration::from_secs(5);
/// The longest packet without data.
const MAX_BARE: usize = IP_HEADER + 60;

/// The lengths of the two buffers. smoltcp can panic with a receive buffer that does not fit 16 bits.
#[derive(Clone, Copy)]
pub struct Buffers {
    pub receive: u16,
    pub send: usize,
}

/// All that remains of a frozen connection.
#[derive(Clone, Copy, Debug, Default)]
pub struct Flow {
    /// The numbers of the next byte that the program will read, and write.
    pub read: Seq,
    pub written: Seq,
    /// The peer's window, before scaling.
    pub window: u16,
    pub options: Options,
    pub round_trip_ms: u16,
    pub fin_received: bool,
    pub fin_acked: bool,
}

impl Flow {
    #[inline]
    pub fn scaled_window(&self) -> usize {
        usize::from(self.window) << self.options.scale.unwrap_or(0)
    }
}

/// The bytes that a frozen connection holds. `unsent` follows `sent`, and ends at [`Flow::written`].
#[derive(Clone, Copy)]
pub struct Transit<'a> {
    pub unread: &'a [u8],
    pub sent: [&'a [u8]; 2],
    pub unsent: [&'a [u8]; 2],
    pub fin_sent: bool,
}

pub struct Engine {
    interface: Interface,
    sockets: SocketSet<'static>,
    handle: SocketHandle,
    /// The connection as its peer names it.
    peer: Option<Key>,
    pub flow: Flow,
    pub sent: Sent,
    /// The start of the furthest data that waits beyond a gap.
    gap_ends: Option<Seq>,
}

fn clock(nanos: u64) -> Instant {
    Instant::from_micros((nanos / NANOS_PER_MICRO) as i64)
}

/// The sink of a replay, whose packets the peer has long since seen.
fn discard(len: usize, _: Option<u16>, fill: Fill<'_>) {
    match [0; MAX_BARE].get_mut(..len) {
        Some(bytes) => fill(bytes),
        None => drop(packet::gather(len, fill)),
    }
}

impl Engine {
    /// Returns `None` when memory is short.
    pub fn new(buffers: Buffers) -> Option<Self> {
        let buffer = |len| {
            let mut bytes = Vec::new();
            bytes.try_reserve_exact(len).ok()?;
            bytes.resize(len, 0);
            Some(SocketBuffer::new(bytes))
        };
        let mut socket = Socket::new(buffer(buffers.receive.into())?, buffer(buffers.send)?);
        // The connection decides when to acknowledge, by when it calls `transmit`.
        socket.set_ack_delay(None);
        let mut sockets = SocketSet::new(alloc::vec![SocketStorage::EMPTY]);
        let (handle, mut sent) = (sockets.add(socket), Sent::default());
        let mut port = Port { incoming: None, sent: &mut sent, sink: &mut discard };
        let mut interface = Interface::new(Config::new(HardwareAddress::Ip), &mut port, Instant::ZERO);
        interface.set_any_ip(true);
        Some(Self { interface, sockets, handle, peer: None, flow: Flow::default(), sent, gap_ends: None })
    }

    #[inline]
    pub fn socket(&self) -> &Socket<'static> {
        self.sockets.get(self.handle)
    }

    #[inline]
    pub fn socket_mut(&mut self) -> &mut Socket<'static> {
        self.sockets.get_mut(self.handle)
    }

    /// Forgets any earlier connection, and takes up `flow`. What is in flight counts as sent at `now`.
    pub fn thaw(&mut self, key: Key, flow: Flow, transit: Transit<'_>, now: u64) {
        let [sent, unsent] = [transit.sent, transit.unsent].map(|[first, second]| first.len() + second.len());
        let furthest = flow.written - unsent + (flow.fin_acked || transit.fin_sent).into();
        let flow = Flow { written: flow.written - unsent - sent, ..flow };
        let socket = self.socket_mut();
        socket.abort();
        socket.listen(key.local.port()).expect("a closed socket listens on any port but 0");
        socket.set_congestion_control(CongestionControl::Reno);
        let peer = Key { local: key.remote, remote: key.local };
        (self.peer, self.gap_ends, self.sent) = (Some(peer), None, Sent::default());
        self.flow = Flow { fin_received: false, ..flow };

        // Backdating the SYN gives the engine its first measure of the round trip.
        let earlier = now.saturating_sub(u64::from(flow.round_trip_ms) * 1_000_000);
        self.forge(Outgoing::new(peer, Control::Syn, flow.read - 1, None, 0).options(flow.options), earlier);
        self.poll(earlier, &mut discard);
        self.sent.offset = flow.written.0.wrapping_sub(self.sent.latest.0);
        self.forge(self.acknowledgement(Control::None, flow.written).data(transit.unread), now);
        if flow.fin_acked {
            self.socket_mut().close();
            self.forge(self.acknowledgement(Control::None, flow.written + 1), now);
        } else if self.socket().send_capacity() > FIRST_WINDOW && flow.window > 0 {
            self.widen(sent, now);
        }
        if flow.fin_received {
            self.forge(self.acknowledgement(Control::Fin, flow.written), now);
            self.flow.fin_received = true;
        }
        if furthest > flow.written && !flow.fin_acked {
            self.socket_mut().set_nagle_enabled(false);
            transit.sent.iter().for_each(|part| _ = self.write(part));
            if transit.fin_sent {
                self.socket_mut().close();
            }
            self.transmit(now, &mut discard);
        }
        transit.unsent.iter().for_each(|part| _ = self.write(part));
        self.sent = Sent { furthest, latest: furthest, repeated: None, ..self.sent };
    }

    /// Opens the congestion window, as far as is usual or to `bytes`, by acknowledging segments that are never sent.
    fn widen(&mut self, bytes: usize, now: u64) {
        let mss = usize::from(self.flow.options.mss);
        for _ in FIRST_WINDOW.div_ceil(mss)..WIDE_WINDOW.max(bytes.div_ceil(mss)) {
            let len = self.socket_mut().send(|room| (room.len().min(mss), room.len().min(mss))).unwrap_or(0);
            self.sent.offset = self.sent.offset.wrapping_sub(len as i32);
            self.forge(self.acknowledgement(Control::None, self.flow.written), now);
        }
        assert_eq!(self.socket().send_queue(), 0, "stale bytes of the send buffer would reach the peer");
    }

    /// The segment with which the peer would acknowledge `ack`.
    fn acknowledgement<'a>(&self, control: Control, ack: Seq) -> Outgoing<'a> {
        let peer = self.peer.expect("an engine is thawed before it is used");
        Outgoing::new(peer, control, self.expected(), Some(self.inner(ack)), self.flow.window)
    }

    #[inline]
    fn inner(&self, seq: Seq) -> Seq {
        Seq(seq.0.wrapping_sub(self.sent.offset))
    }

    /// Feeds the engine a segment in the peer's name.
    fn forge(&mut self, segment: Outgoing<'_>, now: u64) {
        let (mut short, mut long) = ([0; MAX_BARE], Vec::new());
        let bytes = short.get_mut(..segment.size()).unwrap_or_else(|| {
            long.resize(segment.size(), 0);
            &mut long
        });
        segment.write(bytes);
        // A reply is discarded, so it must not count as sent.
        let mut sent = self.sent;
        let mut port = Port { incoming: Some(bytes), sent: &mut sent, sink: &mut discard };
        self.interface.poll_ingress_single(clock(now), &mut port, &mut self.sockets);
    }

    /// Has the engine send at most one packet, and returns whether it did.
    #[inline]
    fn poll(&mut self, now: u64, sink: &mut impl Sink) -> bool {
        let mut port = Port { incoming: None, sent: &mut self.sent, sink };
        self.interface.poll_egress(clock(now), &mut port, &mut self.sockets) != PollResult::None
    }

    /// Sends all that is due: data, an acknowledgement, a retransmission.
    #[inline]
    pub fn transmit(&mut self, now: u64, sink: &mut impl Sink) {
        while self.poll(now, sink) && self.sent.latest < self.flow.written {}
    }

    /// The number of the next byte that the peer should send.
    #[inline]
    pub fn expected(&self) -> Seq {
        self.flow.read + self.socket().recv_queue() + self.flow.fin_received.into()
    }

    /// The number of the first byte that the peer has not acknowledged.
    #[inline]
    fn oldest(&self) -> Seq {
        self.flow.written - self.socket().send_queue()
    }

    /// Takes a segment that acknowledges `ack`, and has no SYN or RST.
    #[inline]
    pub fn receive(&mut self, segment: &mut Segment<'_>, ack: Seq, now: u64, sink: &mut impl Sink) {
        if segment.len > 0 && segment.seq > self.expected() {
            self.gap_ends = Some(self.gap_ends.map_or(segment.seq, |ends| ends.max(segment.seq)));
        }
        if ack >= self.oldest() {
            self.flow.window = segment.window;
        }
        // smoltcp would obey the FIN even if it had room for only some of the data, and so end the stream early.
        let fin_follows = segment.control == Control::Fin && segment.len > 0;
        let mut header = segment.header_mut();
        header.set_ack_number(self.inner(ack));
        if fin_follows {
            header.set_fin(false);
        }
        let mut port = Port { incoming: Some(segment.packet.bytes), sent: &mut self.sent, sink };
        self.interface.poll_ingress_single(clock(now), &mut port, &mut self.sockets);
        if fin_follows && self.expected() == segment.seq + segment.len {
            self.forge(self.acknowledgement(Control::Fin, ack), now);
        }

        let state = self.socket().state();
        self.flow.fin_received |= matches!(state, State::CloseWait | State::Closing | State::TimeWait);
        self.flow.fin_acked = matches!(state, State::FinWait2 | State::TimeWait | State::Closed);
        self.gap_ends = self.gap_ends.filter(|&ends| ends > self.expected());
        if segment.sacked_to.is_some_and(|end| self.shows_loss(ack, end)) {
            self.repair(now);
        }
    }

    /// smoltcp reads no SACK blocks, so a second loss in one window, or a loss near its end, would wait for the timer.
    fn shows_loss(&self, ack: Seq, sacked_to: Seq) -> bool {
        let far = ack + LOSS_THRESHOLD * usize::from(self.flow.options.mss);
        let unrepaired = ack == self.oldest() && self.sent.repeated != Some(ack) && self.socket().send_queue() > 0;
        unrepaired && sacked_to > ack && (sacked_to > far || sacked_to >= self.sent.furthest)
    }

    /// Makes the next `transmit` repeat the oldest segment. A changed window restarts the count of duplicates.
    fn repair(&mut self, now: u64) {
        let window = self.flow.window;
        for window in [window ^ 1, window].into_iter().chain([window; LOSS_THRESHOLD]) {
            self.flow.window = window;
            self.forge(self.acknowledgement(Control::None, self.oldest()), now);
        }
    }

    /// Whether data or a FIN has yet to be acknowledged.
    #[inline]
    pub fn in_flight(&self) -> bool {
        let socket = self.socket();
        socket.send_queue() > 0 || matches!(socket.state(), State::FinWait1 | State::Closing | State::LastAck)
    }

    /// Runs the timers, and returns when they next need it.
    pub fn tend(&mut self, now: u64, sink: &mut impl Sink) -> Option<u64> {
        self.transmit(now, sink);
        let mut next = self.interface.poll_at(clock(now), &self.sockets);
        // smoltcp drops its timer if it is due when nothing can be sent: at a shut window, or with only a FIN left.
        if next.is_none() && self.in_flight() {
            if self.flow.window > 0 {
                self.repair(now);
            }
            self.socket_mut().set_keep_alive(Some(STALL_PROBE));
            self.transmit(now, sink);
            self.socket_mut().set_keep_alive(None);
            next = self.interface.poll_at(clock(now), &self.sockets);
        }
        next.map(|at| at.total_micros().max(0) as u64 * NANOS_PER_MICRO)
    }

    /// How many sequence numbers have come since the last acknowledgement left.
    #[inline]
    pub fn owed(&self) -> usize {
        self.expected().0.wrapping_sub(self.sent.ack.0).max(0) as usize
    }

    /// Whether the peer should hear from us now: it has sent more than a segment, or the window could double.
    #[inline]
    pub fn should_acknowledge(&self) -> bool {
        let (socket, offered) = (self.socket(), self.sent.edge.0.wrapping_sub(self.expected().0));
        self.owed() > self.flow.options.mss.into()
            || (socket.recv_capacity() - socket.recv_queue()) as i32 / 2 >= offered
    }

    /// Whether `flow` and the unread bytes are all that there is to know.
    #[inline]
    pub fn can_freeze(&self) -> bool {
        !self.in_flight() && self.gap_ends.is_none()
    }

    #[inline]
    pub fn read(&mut self, buf: &mut [u8]) -> usize {
        let len = self.socket_mut().recv_slice(buf).unwrap_or(0);
        self.flow.read += len;
        len
    }

    /// Throws away what has come, and returns whether anything had.
    pub fn skip(&mut self) -> bool {
        let before = self.flow.read;
        while let Ok(len @ 1..) = self.socket_mut().recv(|bytes| (bytes.len(), bytes.len())) {
            self.flow.read += len;
        }
        self.flow.read != before
    }

    #[inline]
    pub fn write(&mut self, data: &[u8]) -> usize {
        let len = self.socket_mut().send_slice(data).unwrap_or(0);
        self.flow.written += len;
        len
    }
}
