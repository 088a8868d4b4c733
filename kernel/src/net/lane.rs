//! One queue pair of the card: the thread that polls its receive queue, and the way into its transmit queue.
//!
//! A poller takes a batch of frames, yields to the threads that they woke, and then rings the doorbell once for all
//! their replies. It turns the interrupt on only when the queue is empty and it is about to park.

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::vec::Vec;

use hata_drivers::net::{Doorbell, Loan, Offload, Receive, Room, Transmit};

use super::packet::{self, MTU};
use super::stats::COUNT;
use super::{idle_wait, ram};
use crate::arch::{Section, SpinLock};
use crate::irq::Interrupt;
use crate::memory::heap;
use crate::time::Instant;
use crate::{eprintln, thread};

/// How many frames a poller takes before it lets other threads run.
const BATCH: usize = 64;
/// How many frames may gather before the card is told, so that it works while the rest are made.
const FLUSH_AFTER: usize = 16;
/// The share of RAM that may wait behind a full transmit ring.
const BACKLOG_SHARE: usize = 64;

#[repr(align(128))]
pub(super) struct Lane {
    interrupt: Interrupt,
    /// Held to take a place in the ring and to fill it, but not while data is copied or the doorbell rung.
    outbox: SpinLock<Outbox>,
}

struct Outbox {
    ring: Box<dyn Transmit>,
    /// Frames that found the ring full. smoltcp stalls if a fast retransmission is refused, so none ever is.
    backlog: VecDeque<(Vec<u8>, Offload)>,
    backlog_bytes: usize,
    /// The poller is awake, and will flush before it parks.
    batching: bool,
    unflushed: usize,
    ident: u16,
}

/// A doorbell that may be due, and rings when this is dropped. Ringing is slow, so a sender keeps this until it holds
/// no lock.
#[derive(Default)]
pub(super) struct Bell(Option<Doorbell>);

impl Bell {
    /// Takes over another of the same queue.
    #[inline]
    pub(super) fn join(&mut self, mut other: Self) {
        self.0 = other.0.take().or(self.0);
    }
}

impl Drop for Bell {
    #[inline]
    fn drop(&mut self) {
        self.0.as_ref().inspect(|doorbell| doorbell.ring());
    }
}

impl Lane {
    pub(super) fn new(ring: Box<dyn Transmit>, interrupt: Interrupt) -> Self {
        let outbox =
            Outbox { ring, backlog: VecDeque::new(), backlog_bytes: 0, batching: false, unflushed: 0, ident: 0 };
        Self { interrupt, outbox: SpinLock::new(outbox) }
    }

    /// The poller. It passes `input` each frame, whether the card vouches for its checksum, and the time.
    #[inline]
    pub(super) fn poll(&self, mut receiver: Box<dyn Receive>, input: impl Fn(&mut [u8], bool, Instant)) {
        loop {
            self.resume(true);
            let now = Instant::now();
            match receiver.receive(BATCH, &mut |frame, verified| input(frame, verified, now)) {
                Ok(0) => {}
                Ok(_) => {
                    thread::yield_now();
                    continue;
                }
                Err(_) => {
                    self.resume(false);
                    return eprintln!("hata: the network card broke its protocol, and a receive queue has stopped");
                }
            }
            if self.resume(false) && receiver.enable_interrupt() {
                _ = self.interrupt.wait_with(idle_wait(None));
                COUNT.interrupts.add(1);
            }
            receiver.acknowledge();
        }
    }

    /// Moves what fits from the backlog to the ring, and tells the card. Returns whether the poller may park.
    fn resume(&self, batching: bool) -> bool {
        let mut outbox = self.outbox.lock();
        outbox.batching = batching;
        outbox.move_backlog();
        let bell = outbox.flush();
        let may_park = !batching && (outbox.backlog.is_empty() || outbox.ring.enable_interrupt());
        drop(outbox);
        drop(bell);
        may_park
    }

    /// Sends a frame. Calls `fill` exactly once, even for one that is dropped, with a number for its packet.
    #[inline]
    pub(super) fn send(&self, len: usize, offload: Offload, mut fill: impl FnMut(&mut [u8], u16)) -> Bell {
        let mut outbox = self.outbox.lock();
        let (ident, room) = (outbox.number(), outbox.reserve(len, offload));
        // The section outlasts the lock, since a frame that is being written holds up the reuse of all after it.
        let _section = Section::enter();
        drop(outbox);
        let Some(mut room) = room else {
            return self.defer(packet::gather(len, &mut |frame| fill(frame, ident)), offload);
        };
        fill(room.frame(), ident);
        self.outbox.lock().commit(room, len)
    }

    /// Sends a frame of `len` bytes: `header_len` that `fill` writes, and then `loan`. Returns `None`, without calling
    /// it, if the ring is full.
    #[inline]
    pub(super) fn send_lent(
        &self,
        (header_len, len): (usize, usize),
        offload: Offload,
        loan: Loan,
        fill: impl FnOnce(&mut [u8], u16),
    ) -> Option<Bell> {
        let mut outbox = self.outbox.lock();
        let mut room = outbox.reserve(header_len, offload)?;
        fill(room.frame(), outbox.number());
        room.append(loan);
        Some(outbox.commit(room, len))
    }

    #[cold]
    fn defer(&self, frame: Vec<u8>, offload: Offload) -> Bell {
        let mut outbox = self.outbox.lock();
        if outbox.backlog_bytes + frame.len() > ram() / BACKLOG_SHARE || heap::is_short() {
            COUNT.over_limit.add(1);
            return Bell::default();
        }
        if outbox.backlog.is_empty() {
            self.interrupt.raise();
        }
        COUNT.deferred.add(1);
        outbox.backlog_bytes += frame.len();
        outbox.backlog.push_back((frame, offload));
        outbox.flush()
    }
}

impl Outbox {
    #[inline]
    fn number(&mut self) -> u16 {
        self.ident = self.ident.wrapping_add(1);
        self.ident
    }

    #[inline]
    fn reserve(&mut self, len: usize, offload: Offload) -> Option<Room> {
        if self.backlog.is_empty() { self.ring.reserve(len, offload) } else { None }
    }

    #[inline]
    fn commit(&mut self, room: Room, len: usize) -> Bell {
        self.ring.commit(room);
        self.unflushed += len.div_ceil(MTU);
        if self.batching && self.unflushed < FLUSH_AFTER { Bell::default() } else { self.flush() }
    }

    #[inline]
    fn flush(&mut self) -> Bell {
        Bell(if core::mem::take(&mut self.unflushed) > 0 { self.ring.publish() } else { None })
    }

    fn move_backlog(&mut self) {
        while let Some((frame, offload)) = self.backlog.front()
            && let Some(mut room) = self.ring.reserve(frame.len(), *offload)
        {
            room.frame().copy_from_slice(frame);
            self.ring.commit(room);
            self.backlog_bytes -= frame.len();
            self.backlog.pop_front();
            self.unflushed += 1;
        }
    }
}
