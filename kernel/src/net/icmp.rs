//! ICMP (RFC 792): echo replies, and word that a destination is unreachable, both ways.

use core::net::SocketAddrV4;

use smoltcp::wire::{
    Icmpv4DstUnreachable as Unreachable, Icmpv4Message, Icmpv4Packet, IpProtocol, Ipv4Packet, TcpPacket,
};

use super::packet::{IP_HEADER, MTU, Packet};
use super::stats::COUNT;
use super::{ip, tcp, udp};
use crate::io::ErrorKind;

const HEADER: usize = 8;
/// How much of a packet's payload an error quotes. It covers the ports, and TCP's sequence number.
const QUOTED: usize = 8;

pub(super) fn input(packet: &Packet<'_>) {
    let Some(message) = Icmpv4Packet::new_checked(packet.payload()).ok().filter(Icmpv4Packet::verify_checksum) else {
        return COUNT.malformed.add(1);
    };
    match message.msg_type() {
        Icmpv4Message::EchoRequest if packet.bytes.len() <= MTU => {
            reply(packet, packet.payload().len(), |answer| {
                answer.copy_from_slice(packet.payload());
                Icmpv4Packet::new_unchecked(answer).set_msg_type(Icmpv4Message::EchoReply);
            });
        }
        Icmpv4Message::DstUnreachable => match Unreachable::from(message.msg_code()) {
            Unreachable::FragRequired => {}
            Unreachable::PortUnreachable => report(&packet.payload()[HEADER..], ErrorKind::ConnectionRefused),
            Unreachable::NetUnreachable => report(&packet.payload()[HEADER..], ErrorKind::NetworkUnreachable),
            _ => report(&packet.payload()[HEADER..], ErrorKind::HostUnreachable),
        },
        _ => COUNT.unsupported.add(1),
    }
}

/// Tells the socket that sent a packet, of which `quote` is the start, that it did not arrive.
pub(super) fn report(quote: &[u8], kind: ErrorKind) {
    if quote.len() < IP_HEADER {
        return COUNT.malformed.add(1);
    }
    let header = Ipv4Packet::new_unchecked(quote);
    let Some(start) = quote.get(header.header_len().into()..).and_then(|payload| payload.get(..QUOTED)) else {
        return COUNT.malformed.add(1);
    };
    // UDP keeps its ports where TCP does.
    let start = TcpPacket::new_unchecked(start);
    let local = SocketAddrV4::new(header.src_addr(), start.src_port());
    let remote = SocketAddrV4::new(header.dst_addr(), start.dst_port());
    match header.next_header() {
        IpProtocol::Tcp => tcp::unreachable(tcp::Key { local, remote }, start.seq_number(), kind),
        IpProtocol::Udp => udp::unreachable(local, remote, kind),
        _ => {}
    }
}

/// Tells the sender of a UDP packet that nothing listens on its port.
pub(super) fn refuse(packet: &Packet<'_>) {
    let quote = &packet.bytes[..packet.header_len + QUOTED];
    reply(packet, HEADER + quote.len(), |answer| {
        answer[..HEADER].fill(0);
        answer[HEADER..].copy_from_slice(quote);
        let mut answer = Icmpv4Packet::new_unchecked(answer);
        answer.set_msg_type(Icmpv4Message::DstUnreachable);
        answer.set_msg_code(Unreachable::PortUnreachable.into());
    });
}

fn reply(to: &Packet<'_>, len: usize, fill: impl Fn(&mut [u8])) {
    ip::send(to.destination, ip::Route::to(to.source), IpProtocol::Icmp, len, &mut |answer| {
        fill(answer);
        Icmpv4Packet::new_unchecked(answer).fill_checksum();
    });
}
