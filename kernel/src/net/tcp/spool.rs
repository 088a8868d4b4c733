//! A long message on its way out of a frozen connection, in slow start.
//!
//! The card reads the bytes from the buffer that keeps them until they are acknowledged, so they are copied once. An
//! engine copies them twice, and takes over at the first sign of loss.

use alloc::boxed::Box;
use core::ops::Range;

use hata_drivers::net::Store;

use super::connection::State;
use super::engine::WIDE_WINDOW;
use super::pool::{self, Size};
use super::segment::{Control, MAX_PAYLOAD};
use crate::time::Instant;

/// A circle of bytes that have not been acknowledged.
pub(super) struct Spool {
    store: Store,
    pub(super) size: Size,
    /// Where the oldest byte lies, how many there are, and how many of those have been sent.
    start: usize,
    pub(super) len: usize,
    pub(super) sent: usize,
    /// The congestion window.
    allowed: usize,
}

impl Spool {
    /// Where the bytes from `offset` on lie: at most `len` of them, and not past the end of the circle.
    #[inline]
    fn run(&self, offset: usize, len: usize) -> Range<usize> {
        let start = (self.start + offset) % self.store.len();
        start..self.store.len().min(start + len)
    }

    /// The bytes from `range.start` to `range.end`, counted from the oldest.
    pub(super) fn parts(&self, range: Range<usize>) -> [&[u8]; 2] {
        let first = self.run(range.start, range.len());
        [&self.store[first.clone()], &self.store[..range.len() - first.len()]]
    }

    /// Takes what fits in one run, and returns how much that was.
    fn append(&mut self, data: &[u8]) -> usize {
        let room = self.run(self.len, data.len().min(self.store.len() - self.len));
        self.store[room.clone()].copy_from_slice(&data[..room.len()]);
        self.len += room.len();
        room.len()
    }

    /// Lets go of bytes that have been acknowledged.
    #[inline]
    pub(super) fn discard(&mut self, len: usize) {
        (self.len, self.sent) = (self.len - len, self.sent - len);
        // Starting over keeps to warm memory, and spares a message the cut at the end of the circle.
        self.start = if self.len == 0 { 0 } else { (self.start + len) % self.store.len() };
        self.allowed = self.store.len().min(self.allowed + len);
    }

    /// Whether a writer that waits should try again.
    pub(super) fn has_room(&self) -> bool {
        self.len <= self.store.len() / 2
    }

    pub(super) fn give_back(self) {
        pool::give_back_store(self.store, self.size);
    }
}

impl State {
    /// Takes some of `data`, or none if the spool is full. Returns `None` if there is no memory for a spool.
    #[inline(never)]
    pub(super) fn write_spooled(&mut self, data: &[u8], now: Instant) -> Option<usize> {
        let unacked = self.brief.unacked_len();
        let size = Size::to_send(unacked + data.len()).max(Size::Medium);
        if self.brief.spool.as_ref().is_none_or(|spool| spool.size < size) {
            self.replace_spool(size);
        }
        // One packet at a time, so that the card and the lock do not wait for all the rest to be copied.
        let len = self.brief.spool.as_mut()?.append(&data[..data.len().min(MAX_PAYLOAD)]);
        if unacked == 0 {
            (self.heard, self.sent_at) = (now, now);
        }
        self.frozen.written += len;
        self.send_spooled(now);
        Some(len)
    }

    fn replace_spool(&mut self, size: Size) {
        let Some(store) = pool::take_store(size) else { return };
        let (len, brief) = (self.brief.unacked_len(), &mut self.brief);
        let first_window = WIDE_WINDOW * usize::from(self.frozen.options.mss);
        let allowed = brief.spool.as_ref().map_or(first_window, |old| old.allowed);
        let mut spool = Spool { store, size, start: 0, len: 0, sent: len - brief.unsent_len(), allowed };
        brief.unacked(0..len).into_iter().for_each(|part| _ = spool.append(part));
        brief.drop_unacked();
        brief.spool = Some(Box::new(spool));
    }

    /// Sends what the two windows allow, and after the last byte the FIN, if one is due.
    #[inline(never)]
    pub(super) fn send_spooled(&mut self, now: Instant) {
        while let Some(run) = self.next_run() {
            let header = self.outgoing(Control::Psh, self.furthest());
            let Some(spool) = &mut self.brief.spool else { break };
            if spool.sent == 0 {
                self.sent_at = now;
            }
            spool.sent += run.len();
            self.path.send_stored(header, &spool.store, run, self.frozen.options.mss, now);
        }
        if self.write_shut && self.brief.unsent_len() == 0 && !self.brief.fin_unacked && !self.frozen.fin_acked {
            self.brief.fin_unacked = true;
            self.send_bare(Control::Fin, self.frozen.written, now);
        }
    }

    /// The data of the next packet. Less than a segment waits for company while anything is in flight (RFC 9293, 3.7.4).
    fn next_run(&self) -> Option<Range<usize>> {
        let (spool, mss) = (self.brief.spool.as_ref()?, usize::from(self.frozen.options.mss));
        let room = self.frozen.scaled_window().min(spool.allowed).saturating_sub(spool.sent).min(MAX_PAYLOAD);
        let unsent = spool.len - spool.sent;
        let len = if unsent <= room || room < mss { unsent.min(room) } else { room - room % mss };
        let is_urgent = spool.sent == 0 || (len == unsent && (self.settings.nodelay || self.write_shut));
        (len >= mss || (len > 0 && is_urgent)).then(|| spool.run(spool.sent, len))
    }
}
