//! Ethernet over the card's queue pairs, and the thread that polls each.
//!
//! A poller takes a batch of frames, yields to the threads that they woke, and then rings the doorbell once for all
//! their replies. It turns the interrupt on only when the queue is empty and it is about to park.

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::vec::Vec;

use hata_drivers::net::{Doorbell, Offload, Receive, Transmit};
use smoltcp::wire::{ETHERNET_HEADER_LEN as HEADER, EthernetAddress, EthernetFrame, EthernetProtocol};

use super::packet::{self, Fill, IP_HEADER, TCP_HEADER};
use super::stats::COUNT;
use super::{arp, dhcp, idle_wait, ip, nic};
use crate::arch::SpinLock;
use crate::irq::Interrupt;
use crate::sync::OnceLock;
use crate::time::Instant;
use crate::{eprintln, io, thread};

/// How many frames a poller takes before it lets other threads run.
const BATCH: usize = 64;
/// How many frames may gather before the card is told, so that it works while the rest are made.
const FLUSH_AFTER: usize = 16;
/// The share of RAM that may wait behind a full transmit ring.
const BACKLOG_SHARE: usize = 64;

static LINK: OnceLock<Link> = OnceLock::new();

pub(super) struct Link {
    pub(super) mac: EthernetAddress,
    checksums: bool,
    segments: bool,
    lanes: Box<[Lane]>,
}

/// One queue pair. Its poller owns the receiving half.
#[repr(align(128))]
struct Lane {
    interrupt: Interrupt,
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
    doorbell: Option<Doorbell>,
    ident: u16,
}

/// The link, if the card has started.
#[inline]
pub(super) fn get() -> Option<&'static Link> {
    LINK.get()
}

/// Starts the card and its pollers, if there is a card. Call it once.
pub(super) fn start() -> io::Result<Option<&'static Link>> {
    let Some((nic, interrupts)) = nic::start()? else { return Ok(None) };
    let (receivers, rings): (Vec<_>, Vec<_>) = nic.pairs.into_iter().unzip();
    let lane = |(ring, interrupt)| {
        let outbox = Outbox {
            ring,
            backlog: VecDeque::new(),
            backlog_bytes: 0,
            batching: false,
            unflushed: 0,
            doorbell: None,
            ident: 0,
        };
        Lane { interrupt, outbox: SpinLock::new(outbox) }
    };
    let lanes = rings.into_iter().zip(interrupts).map(lane).collect();
    let (mac, checksums, segments) = (EthernetAddress(nic.mac), nic.checksums, nic.segments);
    let link = LINK.get_or_init(|| Link { mac, checksums, segments, lanes });
    for (lane, receiver) in link.lanes.iter().zip(receivers) {
        super::daemon("hata-net", move || link.poll(lane, receiver))?;
    }
    Ok(Some(link))
}

impl Link {
    fn poll(&self, lane: &Lane, mut receiver: Box<dyn Receive>) {
        loop {
            lane.with_outbox(|outbox| outbox.resume(true));
            let now = Instant::now();
            match receiver.receive(BATCH, &mut |frame, verified| self.input(frame, verified, now)) {
                Ok(0) => {}
                Ok(_) => {
                    thread::yield_now();
                    continue;
                }
                Err(_) => {
                    lane.with_outbox(|outbox| outbox.resume(false));
                    return eprintln!("hata: the network card broke its protocol, and a receive queue has stopped");
                }
            }
            if lane.with_outbox(Outbox::rest) && receiver.enable_interrupt() {
                _ = lane.interrupt.wait_with(idle_wait(None));
                COUNT.interrupts.add(1);
            }
            receiver.acknowledge();
        }
    }

    #[inline]
    fn input(&self, bytes: &mut [u8], verified: bool, now: Instant) {
        let Ok(mut frame) = EthernetFrame::new_checked(bytes) else { return COUNT.malformed.add(1) };
        if frame.dst_addr() != self.mac && !frame.dst_addr().is_broadcast() {
            return COUNT.unsupported.add(1);
        }
        match frame.ethertype() {
            EthernetProtocol::Ipv4 if dhcp::is_reply(frame.payload_mut()) => dhcp::input(frame.into_inner(), verified),
            EthernetProtocol::Ipv4 => ip::input(frame.payload_mut(), verified, now),
            EthernetProtocol::Arp => {
                arp::input(self, frame.payload_mut(), now);
                dhcp::overhear(frame.into_inner());
            }
            _ => COUNT.unsupported.add(1),
        }
    }

    /// Sends an IP packet and fills in its checksums. Packets with the same `flow` keep their order.
    #[inline]
    pub(super) fn send_ip(&self, to: EthernetAddress, shape: ip::Shape, fill: Fill<'_>) {
        if let Some(size) = shape.segment_size.filter(|_| !self.segments) {
            return self.send_split(to, shape, size, fill);
        }
        let checksum = packet::checksum_offset(shape.protocol).filter(|_| self.checksums);
        let offload = Offload {
            checksum: checksum.map(|offset| ((HEADER + IP_HEADER) as u16, offset as u16)),
            segments: shape.segment_size.map(|size| ((HEADER + IP_HEADER + TCP_HEADER) as u16, size)),
        };
        let lane = &self.lanes[usize::from(shape.flow) % self.lanes.len()];
        lane.with_outbox(|outbox| {
            outbox.ident = outbox.ident.wrapping_add(1);
            let ident = outbox.ident;
            outbox.send(&lane.interrupt, HEADER + shape.len, offload, &mut |frame| {
                let bytes = self.address(frame, to, EthernetProtocol::Ipv4);
                fill(bytes);
                packet::finish(bytes, ident, checksum.is_some());
            });
        });
    }

    #[inline(never)]
    fn send_split(&self, to: EthernetAddress, shape: ip::Shape, size: u16, fill: Fill<'_>) {
        packet::split(&ip::gather(shape.len, fill), size.into(), |len, fill| {
            self.send_ip(to, ip::Shape { len, segment_size: None, ..shape }, fill);
        });
    }

    /// Sends a frame whose payload is complete.
    pub(super) fn send(&self, to: EthernetAddress, protocol: EthernetProtocol, payload: &[u8]) {
        let lane = &self.lanes[0];
        lane.with_outbox(|outbox| {
            outbox.send(&lane.interrupt, HEADER + payload.len(), Offload::default(), &mut |frame| {
                self.address(frame, to, protocol).copy_from_slice(payload);
            })
        });
    }

    /// Writes a frame's header, and returns the room for its payload.
    #[inline]
    fn address<'a>(&self, bytes: &'a mut [u8], to: EthernetAddress, protocol: EthernetProtocol) -> &'a mut [u8] {
        let mut frame = EthernetFrame::new_unchecked(&mut *bytes);
        frame.set_dst_addr(to);
        frame.set_src_addr(self.mac);
        frame.set_ethertype(protocol);
        &mut bytes[HEADER..]
    }
}

impl Lane {
    /// Rings the doorbell, which is slow, only once the lock is open again.
    #[inline]
    fn with_outbox<R>(&self, work: impl FnOnce(&mut Outbox) -> R) -> R {
        let mut outbox = self.outbox.lock();
        let (result, doorbell) = (work(&mut outbox), outbox.doorbell.take());
        drop(outbox);
        doorbell.inspect(Doorbell::ring);
        result
    }
}

impl Outbox {
    /// Calls `fill` exactly once, even for a frame that is dropped.
    #[inline]
    fn send(&mut self, poller: &Interrupt, len: usize, offload: Offload, fill: Fill<'_>) {
        if !self.backlog.is_empty() || !self.ring.send(len, offload, fill) {
            return self.defer(poller, ip::gather(len, fill), offload);
        }
        self.unflushed += len.div_ceil(HEADER + packet::MTU);
        if !self.batching || self.unflushed >= FLUSH_AFTER {
            self.flush();
        }
    }

    #[cold]
    fn defer(&mut self, poller: &Interrupt, frame: Vec<u8>, offload: Offload) {
        if self.backlog_bytes + frame.len() > super::ram() / BACKLOG_SHARE || crate::memory::heap::is_short() {
            return COUNT.over_limit.add(1);
        }
        if self.backlog.is_empty() {
            self.flush();
            poller.raise();
        }
        COUNT.deferred.add(1);
        self.backlog_bytes += frame.len();
        self.backlog.push_back((frame, offload));
    }

    #[inline]
    fn flush(&mut self) {
        if core::mem::take(&mut self.unflushed) > 0 {
            self.doorbell = self.ring.publish().or(self.doorbell);
        }
    }

    /// Moves what fits from the backlog to the ring, and tells the card.
    fn resume(&mut self, batching: bool) {
        self.batching = batching;
        while let Some((frame, offload)) = self.backlog.front()
            && self.ring.send(frame.len(), *offload, &mut |room| room.copy_from_slice(frame))
        {
            self.backlog_bytes -= frame.len();
            self.backlog.pop_front();
            self.unflushed += 1;
        }
        self.flush();
    }

    /// Ends a batch. Returns whether the poller may park.
    fn rest(&mut self) -> bool {
        self.resume(false);
        self.backlog.is_empty() || self.ring.enable_interrupt()
    }
}
