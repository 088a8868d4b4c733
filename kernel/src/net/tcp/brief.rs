//! Short messages that come and go in order, which need no engine.
//!
//! This is header prediction: a frozen connection takes the segment that it expects, and sends one that fits, keeping
//! only their bytes. Longer output goes through a [`Spool`]. Anything else (a gap, long input, an acknowledgement that
//! is late) thaws it, and the engine takes over as if it had seen all this itself.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::ops::Range;

use super::super::stats::COUNT;
use super::connection::State;
use super::pool;
use super::segment::{Control, Outgoing, Segment, Seq};
use super::spool::Spool;
use crate::time::{Duration, Instant};

/// The most bytes that may wait each way. The smallest engine holds them, and its first congestion window covers them.
const MAX_BYTES: usize = 2000;
/// The engine's shortest retransmission time-out.
pub(super) const OVERDUE: Duration = Duration::from_millis(200);

/// What a frozen connection has in transit. An empty buffer holds no memory.
#[derive(Default)]
pub(super) struct Brief {
    pub(super) unread: Vec<u8>,
    /// Unacknowledged bytes are here, unless there is a spool.
    short: Vec<u8>,
    pub(super) spool: Option<Box<Spool>>,
    /// Whether a FIN has been sent, and has yet to be acknowledged.
    pub(super) fin_unacked: bool,
    /// How many sequence numbers have come since the last acknowledgement left.
    pub(super) owed: u16,
    /// The bytes that count against the budget. Only a visit adds to them, so a brisk exchange shares no counter.
    charged: u16,
}

/// Takes `len` bytes off the front.
#[inline]
fn discard(bytes: &mut Vec<u8>, len: usize) {
    if len < bytes.len() {
        bytes.drain(..len);
    } else {
        *bytes = Vec::new();
    }
}

/// Returns `false` if the bytes do not fit, or the budget or the heap is spent.
#[inline]
fn append(bytes: &mut Vec<u8>, more: &[u8]) -> bool {
    let fits = bytes.len() + more.len() <= MAX_BYTES && pool::has_room() && bytes.try_reserve_exact(more.len()).is_ok();
    if fits {
        bytes.extend_from_slice(more);
    }
    fits
}

impl Brief {
    #[inline]
    pub(super) fn in_flight(&self) -> bool {
        self.unacked_len() > 0 || self.fin_unacked
    }

    /// How many bytes have been written and not acknowledged.
    #[inline]
    pub(super) fn unacked_len(&self) -> usize {
        self.spool.as_ref().map_or(self.short.len(), |spool| spool.len)
    }

    /// How many of those have yet to be sent.
    #[inline]
    pub(super) fn unsent_len(&self) -> usize {
        self.spool.as_ref().map_or(0, |spool| spool.len - spool.sent)
    }

    /// Some of those bytes, counted from the oldest.
    pub(super) fn unacked(&self, range: Range<usize>) -> [&[u8]; 2] {
        match &self.spool {
            Some(spool) => spool.parts(range),
            None => [&self.short[range], &[]],
        }
    }

    pub(super) fn drop_unacked(&mut self) {
        self.short = Vec::new();
        if let Some(spool) = self.spool.take() {
            spool.give_back();
        }
    }

    /// Brings the budget up to date with what is held.
    pub(super) fn charge(&mut self) {
        let held = self.unread.capacity() + self.short.capacity();
        let charged = usize::from(core::mem::replace(&mut self.charged, held as u16));
        if held != charged {
            COUNT.buffer_bytes.add(held.wrapping_sub(charged));
        }
    }

    #[inline]
    pub(super) fn peek(&self, buf: &mut [u8]) -> usize {
        let len = buf.len().min(self.unread.len());
        buf[..len].copy_from_slice(&self.unread[..len]);
        len
    }
}

impl Drop for Brief {
    fn drop(&mut self) {
        self.drop_unacked();
        if self.charged > 0 {
            COUNT.buffer_bytes.subtract(self.charged.into());
        }
    }
}

impl State {
    /// Takes a segment that acknowledges `ack`, and returns `false` if that needs an engine.
    #[inline]
    pub(super) fn input_brief(&mut self, segment: &Segment<'_>, ack: Seq, now: Instant) -> bool {
        let (oldest, is_fin) = (self.frozen.written - self.brief.unacked_len(), segment.control == Control::Fin);
        let len = segment.len + usize::from(is_fin);
        let is_expected = segment.seq == self.expected() && ack >= oldest && segment.sacked_to.is_none();
        if !is_expected || (len > 0 && self.frozen.fin_received) {
            return len == 0 && !self.brief.in_flight() && self.input_probe(segment, now);
        }
        if self.handles == 0 {
            self.discarded |= segment.len > 0;
            self.frozen.read += segment.len;
        } else if segment.len > 0 && !append(&mut self.brief.unread, segment.data()) {
            return false;
        }
        let progress = self.brief.in_flight() && ack > oldest;
        if progress {
            self.frozen.fin_acked = ack > self.frozen.written;
            let acked = ack - oldest - usize::from(self.frozen.fin_acked);
            match &mut self.brief.spool {
                Some(spool) => spool.discard(acked),
                None => discard(&mut self.brief.short, acked),
            }
            self.brief.fin_unacked &= !self.frozen.fin_acked;
            self.sent_at = now;
        }
        self.hear(progress, now);
        self.frozen.window = segment.window;
        self.frozen.fin_received |= is_fin;
        if self.brief.owed == 0 {
            self.owed_since = now;
        }
        self.brief.owed += len as u16;
        if self.brief.unsent_len() > 0 {
            self.send_spooled(now);
        }
        // Otherwise the acknowledgement waits for the reader, or its reply.
        if self.brief.owed > if self.write_shut { 0 } else { self.frozen.options.mss } {
            self.acknowledge(now);
        }
        true
    }

    /// A bare acknowledgement out of order is a keep-alive probe, or follows a segment that was lost.
    #[cold]
    fn input_probe(&mut self, segment: &Segment<'_>, now: Instant) -> bool {
        if segment.seq < self.expected() {
            self.acknowledge(now);
        }
        self.hear(false, now);
        true
    }

    /// Lets go of `len` bytes that have been read.
    #[inline]
    pub(super) fn consume_brief(&mut self, len: usize) {
        discard(&mut self.brief.unread, len);
        self.frozen.read += len;
    }

    /// Sends `data` as one segment, and returns `false` if it cannot go so.
    #[inline]
    pub(super) fn write_brief(&mut self, data: &[u8], now: Instant) -> bool {
        let (flow, unacked) = (&self.frozen, self.brief.short.len());
        let fits = data.len() <= flow.options.mss.into() && unacked + data.len() <= flow.scaled_window();
        let may_go = fits && self.brief.spool.is_none();
        // Nagle's rule would hold it back.
        if !may_go || (unacked > 0 && !self.settings.nodelay) || !append(&mut self.brief.short, data) {
            return false;
        }
        if unacked == 0 {
            (self.heard, self.sent_at) = (now, now);
        }
        let segment = self.outgoing(Control::Psh, self.frozen.written).data(data);
        self.frozen.written += data.len();
        self.path.send(segment, now);
        true
    }

    pub(super) fn shut_brief(&mut self, now: Instant) {
        if !self.brief.in_flight() {
            self.sent_at = now;
        }
        self.send_spooled(now);
    }

    /// A segment that does not come from the engine. It acknowledges all that has come.
    #[inline]
    pub(super) fn outgoing<'a>(&mut self, control: Control, seq: Seq) -> Outgoing<'a> {
        self.brief.owed = 0;
        let window = self.size.buffers().receive - self.unread() as u16;
        Outgoing::new(self.key, control, seq, Some(self.expected()), window)
    }
}
