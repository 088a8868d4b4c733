//! Ethernet over the card's queue pairs.

use alloc::boxed::Box;
use alloc::vec::Vec;

use hata_drivers::net::{Loan, Offload};
use smoltcp::wire::{ETHERNET_HEADER_LEN as HEADER, EthernetAddress, EthernetFrame, EthernetProtocol, Ipv4Packet};

use super::lane::{Bell, Lane};
use super::packet::{self, Fill, IP_HEADER, TCP_HEADER};
use super::stats::COUNT;
use super::{arp, dhcp, ip, nic};
use crate::io;
use crate::sync::OnceLock;
use crate::time::Instant;

/// What precedes the data of a TCP packet that the card cuts up.
const HEADERS: usize = HEADER + IP_HEADER + TCP_HEADER;

static LINK: OnceLock<Link> = OnceLock::new();

pub(super) struct Link {
    pub(super) mac: EthernetAddress,
    checksums: bool,
    segments: bool,
    lanes: Box<[Lane]>,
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
    let lanes = rings.into_iter().zip(interrupts).map(|(ring, interrupt)| Lane::new(ring, interrupt)).collect();
    let (mac, checksums, segments) = (EthernetAddress(nic.mac), nic.checksums, nic.segments);
    let link = LINK.get_or_init(|| Link { mac, checksums, segments, lanes });
    for (lane, receiver) in link.lanes.iter().zip(receivers) {
        super::daemon("hata-net", move || {
            lane.poll(receiver, |frame, verified, now| link.input(frame, verified, now))
        })?;
    }
    Ok(Some(link))
}

impl Link {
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
    pub(super) fn send_ip(&self, to: EthernetAddress, shape: ip::Shape, fill: Fill<'_>) -> Bell {
        if let Some(size) = shape.segment_size.filter(|_| !self.segments) {
            return self.send_split(to, shape, size, fill);
        }
        let offload = self.offload(shape);
        self.lane(shape).send(HEADER + shape.len, offload, |frame, ident| {
            let bytes = self.address(frame, to, EthernetProtocol::Ipv4);
            fill(bytes);
            packet::finish(bytes, ident, offload.checksum.is_some());
        })
    }

    /// Sends a TCP packet whose headers `fill` writes, and whose data is `loan`, if the card can take it so just now.
    #[inline]
    pub(super) fn send_lent(
        &self,
        to: EthernetAddress,
        shape: ip::Shape,
        fill: Fill<'_>,
        loan: impl FnOnce() -> Loan,
    ) -> Option<Bell> {
        let (lens, loan) = ((HEADERS, HEADER + shape.len), self.segments.then(loan)?);
        self.lane(shape).send_lent(lens, self.offload(shape), loan, |frame, ident| {
            let headers = self.address(frame, to, EthernetProtocol::Ipv4);
            fill(headers);
            Ipv4Packet::new_unchecked(&mut *headers).set_total_len(shape.len as u16);
            packet::finish(headers, ident, true);
        })
    }

    #[inline]
    fn lane(&self, shape: ip::Shape) -> &Lane {
        &self.lanes[usize::from(shape.flow) % self.lanes.len()]
    }

    #[inline]
    fn offload(&self, shape: ip::Shape) -> Offload {
        let checksum = packet::checksum_offset(shape.protocol).filter(|_| self.checksums);
        Offload {
            checksum: checksum.map(|offset| ((HEADER + IP_HEADER) as u16, offset as u16)),
            segments: shape.segment_size.map(|size| (HEADERS as u16, size)),
        }
    }

    #[inline(never)]
    fn send_split(&self, to: EthernetAddress, shape: ip::Shape, size: u16, fill: Fill<'_>) -> Bell {
        let mut bell = Bell::default();
        packet::split(&packet::gather(shape.len, fill), size.into(), |len, fill| {
            bell.join(self.send_ip(to, ip::Shape { len, segment_size: None, ..shape }, fill));
        });
        bell
    }

    /// Sends a frame whose payload is complete.
    pub(super) fn send(&self, to: EthernetAddress, protocol: EthernetProtocol, payload: &[u8]) {
        self.lanes[0].send(HEADER + payload.len(), Offload::default(), |frame, _| {
            self.address(frame, to, protocol).copy_from_slice(payload);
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
