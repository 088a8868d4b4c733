//! Properties of the kernel's packet and DNS code, which needs no hardware.

#[path = "../../../../kernel/src/net/dns/message.rs"]
mod message;
#[path = "../../../../kernel/src/net/packet.rs"]
#[allow(dead_code)]
mod packet;

use std::net::Ipv4Addr;

use fastrand::Rng;
use message::{Answer, Query};
use packet::{IP_HEADER, Packet, TCP_HEADER};
use smoltcp::wire::{IpProtocol, Ipv4Packet, TcpPacket, TcpSeqNumber};

const CASES: usize = 2_000;
const FROM: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);
const TO: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 2);

/// A TCP packet with FIN and random data, less its checksums.
fn tcp_packet(random: &mut Rng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; IP_HEADER + TCP_HEADER + len];
    random.fill(&mut bytes);
    let mut tcp = TcpPacket::new_unchecked(packet::begin(&mut bytes, FROM, TO, IpProtocol::Tcp));
    tcp.set_header_len(TCP_HEADER as u8);
    tcp.set_fin(true);
    bytes
}

/// Cuts, lengthens or overwrites a few bytes.
pub fn damage(random: &mut Rng, bytes: &mut Vec<u8>) {
    for _ in 0..random.usize(1..4) {
        let at = random.usize(..bytes.len().max(1));
        match random.u8(..8) {
            0 => bytes.truncate(at),
            1 => bytes.insert(at, random.u8(..)),
            _ => bytes.iter_mut().skip(at).take(1).for_each(|byte| *byte = random.u8(..)),
        }
    }
}

#[test]
fn a_finished_packet_parses_and_no_flipped_bit_or_cut_passes() {
    let mut random = Rng::with_seed(1);
    for len in 0..CASES {
        let mut bytes = tcp_packet(&mut random, len % 1461);
        packet::finish(&mut bytes, random.u16(..), false);
        assert!(TcpPacket::new_unchecked(&bytes[IP_HEADER..]).verify_checksum(&FROM.into(), &TO.into()));
        let mut padded = [&bytes[..], &[0xAA; 9]].concat();
        assert_eq!(Packet::parse(&mut padded, false).unwrap().payload(), &bytes[IP_HEADER..]);

        let at = random.usize(..bytes.len());
        assert!(Packet::parse(&mut bytes[..at], true).is_err(), "cut at {at}");
        bytes[at] ^= 1 << random.u8(..8);
        assert!(Packet::parse(&mut bytes, false).is_err(), "flipped at {at}");
    }
}

#[test]
fn whatever_parses_has_sound_lengths() {
    let mut random = Rng::with_seed(2);
    for _ in 0..20 * CASES {
        let mut bytes = tcp_packet(&mut random, 8);
        damage(&mut random, &mut bytes);
        if let Ok(mut header) = Ipv4Packet::new_checked(&mut bytes[..]) {
            header.fill_checksum();
        }
        if let Ok(packet) = Packet::parse(&mut bytes, true) {
            assert!((IP_HEADER..=packet.bytes.len()).contains(&packet.header_len));
        }
    }
}

#[test]
fn the_segments_of_a_split_packet_add_up_to_it() {
    let mut random = Rng::with_seed(3);
    for _ in 0..CASES / 10 {
        let (len, size) = (random.usize(1..20_000), random.usize(64..=1460));
        let whole = tcp_packet(&mut random, len);
        let (first, mut data): (TcpSeqNumber, _) = (TcpPacket::new_unchecked(&whole[IP_HEADER..]).seq_number(), vec![]);
        packet::split(&whole, size, |part_len, fill| {
            let mut part = vec![0; part_len];
            fill(&mut part);
            packet::finish(&mut part, 0, false);
            let part = Packet::parse(&mut part, false).unwrap();
            let tcp = TcpPacket::new_checked(part.payload()).unwrap();
            assert!(tcp.seq_number() == first + data.len() && tcp.payload().len() <= size);
            data.extend_from_slice(tcp.payload());
            assert_eq!(tcp.fin(), data.len() == len);
        });
        assert!(data == whole[IP_HEADER + TCP_HEADER..]);
    }
}

/// The reply to `query`: an alias, and then these addresses (RFC 1035, 4.1).
fn reply(query: &Query, id: u16, code: u8, addresses: &[Ipv4Addr]) -> Vec<u8> {
    let record = |kind: u8, data: &[u8]| [&[0xC0, 12, 0, kind, 0, 1, 0, 0, 0, 60, 0, data.len() as u8], data].concat();
    let mut bytes = query.encode(id);
    (bytes[2], bytes[3], bytes[7]) = (0x81, 0x80 | code, addresses.len() as u8 + 1);
    bytes.extend(record(5, b"\x01a\xC0\x0C"));
    bytes.extend(addresses.iter().flat_map(|address| record(1, &address.octets())));
    bytes
}

#[test]
fn a_dns_reply_counts_only_for_its_own_query() {
    let query = Query::new("db.example").unwrap();
    let found = reply(&Query::new("DB.Example").unwrap(), 7, 0, &[FROM, TO]);
    assert_eq!(query.decode(7, &found), Some(Answer::Found(vec![FROM, TO])));
    assert_eq!(query.decode(8, &found), None);
    assert_eq!(Query::new("other.example").unwrap().decode(7, &found), None);
    assert_eq!(query.decode(7, &query.encode(7)), None);
    for (code, answer) in [(0, Answer::NoSuchHost), (3, Answer::NoSuchHost), (2, Answer::Failed)] {
        assert_eq!(query.decode(7, &reply(&query, 7, code, &[])), Some(answer));
    }
    for name in ["", "a..b", "a b", "é", &"a".repeat(64), &["a"; 128].join(".")] {
        assert!(Query::new(name).is_none(), "{name}");
    }
}

#[test]
fn a_damaged_dns_reply_yields_only_addresses_that_it_holds() {
    let (query, mut random) = (Query::new("db.example").unwrap(), Rng::with_seed(4));
    for _ in 0..20 * CASES {
        let mut bytes = reply(&query, 7, 0, &[FROM, TO]);
        damage(&mut random, &mut bytes);
        if let Some(Answer::Found(addresses)) = query.decode(7, &bytes) {
            assert!(addresses.iter().all(|address| bytes.windows(4).any(|four| four == address.octets())));
        }
    }
}
