//! IPv4: which protocol gets an arriving packet, and which way an outgoing one leaves.

use core::net::Ipv4Addr;

use hata_drivers::net::Loan;
use smoltcp::wire::{EthernetAddress, IpProtocol};

use super::config::{self, NextHop};
use super::lane::Bell;
use super::packet::{self, Fault, Fill, IP_HEADER, Packet, gather};
use super::stats::COUNT;
use super::{arp, icmp, link, loopback, tcp, udp};
use crate::time::{Duration, Instant};

/// How long a socket goes without asking the ARP table again.
const ROUTE_LIFETIME: Duration = Duration::from_secs(1);

/// What the link must know of an outgoing packet before it is written.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub(super) len: usize,
    pub(super) protocol: IpProtocol,
    /// Chooses the transmit queue.
    pub(super) flow: u16,
    /// For a TCP packet that is longer than the path carries: how much data each of its segments may have.
    pub(super) segment_size: Option<u16>,
}

/// The way to one host. It remembers the next hop, so that a busy connection takes no shared lock to find it.
#[derive(Clone, Copy)]
pub(super) struct Route {
    destination: Ipv4Addr,
    hop: EthernetAddress,
    expires: Instant,
    /// Replaces the usual time to live. Only a C socket sets it.
    pub(super) hop_limit: Option<u8>,
}

impl Route {
    pub(super) fn to(destination: Ipv4Addr) -> Self {
        Self { destination, hop: EthernetAddress::BROADCAST, expires: Instant::from_nanos(0), hop_limit: None }
    }

    /// Sends the packet that `fill` writes, less its checksums. Calls `fill` exactly once, and never parks.
    #[inline]
    pub(super) fn send(&mut self, now: Instant, shape: Shape, fill: Fill<'_>) -> Bell {
        #[cfg(hata)]
        let (hop_limit, write) = (self.hop_limit, fill);
        #[cfg(hata)]
        let fill: Fill<'_> = &mut |bytes| {
            write(bytes);
            hop_limit.inspect(|&hops| smoltcp::wire::Ipv4Packet::new_unchecked(bytes).set_hop_limit(hops));
        };
        match link::get() {
            Some(link) if now < self.expires => link.send_ip(self.hop, shape, fill),
            _ => self.find_and_send(now, shape, fill),
        }
    }

    /// Sends a TCP packet without copying its data, if the way is known and the card can. `fill` writes its headers.
    #[inline]
    pub(super) fn send_lent(
        &self,
        now: Instant,
        shape: Shape,
        fill: Fill<'_>,
        loan: impl FnOnce() -> Loan,
    ) -> Option<Bell> {
        #[cfg(hata)]
        if self.hop_limit.is_some() {
            return None;
        }
        link::get().filter(|_| now < self.expires)?.send_lent(self.hop, shape, fill, loan)
    }

    #[inline(never)]
    fn find_and_send(&mut self, now: Instant, shape: Shape, fill: Fill<'_>) -> Bell {
        // The packet may have to wait on the heap, and its sender cannot be told if that is full.
        let _section = crate::arch::Section::enter();
        match (config::next_hop(self.destination), link::get()) {
            (NextHop::Local, _) => loopback::send(gather(shape.len, fill)),
            (NextHop::Broadcast, Some(link)) => return link.send_ip(EthernetAddress::BROADCAST, shape, fill),
            (NextHop::Neighbour(address), Some(link)) => {
                if let Some(hop) = arp::resolve_or_hold(link, address, now, shape, fill) {
                    (self.hop, self.expires) = (hop, now + ROUTE_LIFETIME);
                    return link.send_ip(hop, shape, fill);
                }
            }
            _ => {
                gather(shape.len, fill);
                COUNT.unreachable.add(1);
            }
        }
        Bell::default()
    }
}

/// Sends one packet with `len` bytes of payload, which `fill` writes.
pub(super) fn send(source: Ipv4Addr, mut route: Route, protocol: IpProtocol, len: usize, fill: Fill<'_>) {
    let destination = route.destination;
    let shape = Shape { len: IP_HEADER + len, protocol, flow: destination.to_bits() as u16, segment_size: None };
    let fill: Fill<'_> = &mut |bytes| fill(packet::begin(bytes, source, destination, protocol));
    route.send(Instant::now(), shape, fill);
}

/// Takes a packet from the card.
#[inline]
pub(super) fn input(bytes: &mut [u8], verified: bool, now: Instant) {
    let packet = match Packet::parse(bytes, verified) {
        Ok(packet) => packet,
        Err(Fault::Malformed) => return COUNT.malformed.add(1),
        Err(Fault::Unsupported) => return COUNT.unsupported.add(1),
    };
    let (source, own) = (packet.source, config::address());
    // From such an address a packet could pass for one of this machine's, or draw a reply to many hosts.
    if source.is_loopback() || source.is_multicast() || source.is_unspecified() || config::is_broadcast(source) {
        COUNT.malformed.add(1);
    } else if Some(packet.destination) == own && Some(source) != own {
        deliver(packet, now);
    } else if packet.protocol == IpProtocol::Udp && config::is_broadcast(packet.destination) {
        udp::input(&packet);
    } else {
        COUNT.unsupported.add(1);
    }
}

/// Hands a packet for this machine to its protocol.
#[inline]
pub(super) fn deliver(packet: Packet<'_>, now: Instant) {
    match packet.protocol {
        IpProtocol::Tcp => tcp::input(packet, now),
        IpProtocol::Udp => udp::input(&packet),
        IpProtocol::Icmp => icmp::input(&packet),
        _ => COUNT.unsupported.add(1),
    }
}
