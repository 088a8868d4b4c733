//! The guest's DNS and DHCP clients, against servers that fail.

use std::net::Ipv4Addr;

use qemu_tests::{Result, *};
use smoltcp::wire::*;

use super::CONTROL;
use super::peer::{GUEST, HOST, Peer, VIRTIO, datagram, udp_frame};

const DNS_PORT: u16 = 53;
const NO_ERROR: u8 = 0;
const SERVER_FAILURE: u8 = 2;
const FOUND: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 7);

/// Answers a query, from the guest's `port`, with one address or with a failure.
fn answer_query(peer: &mut Peer, (port, query): &(u16, Vec<u8>), code: u8, address: Ipv4Addr) -> Result<()> {
    let mut reply = query.clone();
    (reply[2], reply[3]) = (0x81, 0x80 | code);
    if code == NO_ERROR {
        reply[7] = 1;
        reply.extend([&[0xC0, 12, 0, 1, 0, 1, 0, 0, 0, 60, 0, 4][..], &address.octets()].concat());
    }
    peer.send_frame(&datagram(DNS_PORT, *port, &reply))
}

#[test]
fn a_look_up_asks_again_after_silence_or_failure_and_then_gives_up() -> Result<()> {
    // Each of the three rounds asks twice.
    const TRIES: usize = 6;
    let mut peer = Peer::boot(machine().smp(1).args([format!("hata.dns={HOST},{HOST}")]), VIRTIO)?;
    peer.send_frame(&udp_frame(CONTROL, b"resolve db.test"))?;
    let ignored = peer.datagram_to(DNS_PORT)?;
    let failed = peer.datagram_to(DNS_PORT)?;
    answer_query(&mut peer, &failed, SERVER_FAILURE, FOUND)?;
    let last = peer.datagram_to(DNS_PORT)?;
    assert!(ignored != last && ignored.1[2..] == last.1[2..]);
    let mut forged = last.clone();
    forged.1[0] ^= 1;
    answer_query(&mut peer, &forged, NO_ERROR, HOST)?;
    answer_query(&mut peer, &last, NO_ERROR, FOUND)?;
    assert_eq!(peer.answer()?, format!("[{FOUND}]"));

    peer.send_frame(&udp_frame(CONTROL, b"resolve db.test"))?;
    for _ in 0..TRIES {
        let query = peer.datagram_to(DNS_PORT)?;
        answer_query(&mut peer, &query, SERVER_FAILURE, FOUND)?;
    }
    assert_eq!(peer.answer()?, "Other");
    Ok(())
}

/// Waits for the client's next message of this type, and returns it.
fn await_dhcp(peer: &mut Peer, wanted: DhcpMessageType) -> Result<Vec<u8>> {
    loop {
        let (_, message) = peer.datagram_to(DHCP_SERVER_PORT)?;
        if DhcpRepr::parse(&DhcpPacket::new_checked(&message)?)?.message_type == wanted {
            return Ok(message);
        }
    }
}

/// Answers `discover`, and then the request, with a lease of the guest's usual address.
fn lease(peer: &mut Peer, discover: &[u8], seconds: u32, router: Ipv4Addr) -> Result<()> {
    let answer = |peer: &mut Peer, message: &[u8], message_type| {
        let message = DhcpPacket::new_checked(message)?;
        let reply = DhcpRepr {
            message_type,
            your_ip: GUEST,
            router: Some(router),
            subnet_mask: Some(Ipv4Addr::new(255, 255, 255, 0)),
            server_identifier: Some(HOST),
            lease_duration: Some(seconds),
            ..DhcpRepr::parse(&message)?
        };
        let mut bytes = vec![0; reply.buffer_len()];
        reply.emit(&mut DhcpPacket::new_unchecked(&mut bytes))?;
        peer.send_frame(&datagram(DHCP_SERVER_PORT, DHCP_CLIENT_PORT, &bytes))
    };
    answer(peer, discover, DhcpMessageType::Offer)?;
    let request = await_dhcp(peer, DhcpMessageType::Request)?;
    answer(peer, &request, DhcpMessageType::Ack)
}

#[test]
fn a_lease_that_is_not_renewed_ends_and_the_next_one_serves() -> Result<()> {
    const NEW_ROUTER: Ipv4Addr = Ipv4Addr::new(10, 0, 2, 9);
    let mut peer = Peer::start(machine().smp(1), VIRTIO, &example("netprobe")?)?;
    let discover = await_dhcp(&mut peer, DhcpMessageType::Discover)?;
    lease(&mut peer, &discover, 2, HOST)?;

    let discover = await_dhcp(&mut peer, DhcpMessageType::Discover)?;
    // The answer to this order would come before the one below, if the guest still took packets for the address.
    peer.send_frame(&udp_frame(CONTROL, b"go"))?;
    lease(&mut peer, &discover, 3600, NEW_ROUTER)?;
    peer.guest.wait_for("listening")?;
    let config = peer.order_until_answered("config")?;
    assert!(config.contains(&format!("gateway: Some({NEW_ROUTER})")), "{config}");
    Ok(())
}
