//! What no ordinary peer does on demand: smoltcp's known traps, bad packets, and the stack's limits.

use std::net::Ipv4Addr;

use fastrand::Rng;
use qemu_tests::{Result, *};
use smoltcp::wire::TcpControl::{Fin, None as Plain, Rst, Syn};
use smoltcp::wire::*;

use super::parsers::damage;
use super::peer::{Flow, GUEST, HOST, MSS, Peer, VIRTIO, arp_frame, ip_frame, udp_frame};
use super::{CONTROL, ECHO, STREAM, eventually, pattern};

fn boot() -> Result<Peer> {
    Peer::boot(machine().smp(1), VIRTIO)
}

fn assert_echoes(peer: &mut Peer, flow: &mut Flow) -> Result<()> {
    peer.send(flow, Plain, b"ping")?;
    let echo =
        peer.expect(|segment| segment.port == flow.port && Some(segment.seq) == flow.ack && segment.data == b"ping")?;
    flow.ack = Some(echo.seq + echo.data.len());
    peer.send(flow, Plain, b"")
}

/// Here, because an isolated user network lets no datagram out of the guest.
#[test]
fn the_echo_example_answers_datagrams() -> Result<()> {
    let mut peer = Peer::boot_program(machine(), VIRTIO, &example("echo")?)?;
    for text in [0, 1, 1472].map(|len| "x".repeat(len)) {
        peer.send_frame(&udp_frame(7, text.as_bytes()))?;
        assert_eq!(peer.answer()?, text);
    }
    Ok(())
}

#[test]
fn a_fin_after_data_that_overruns_the_window_does_not_end_the_stream() -> Result<()> {
    let (mut peer, data) = (boot()?, pattern(200_000));
    let mut flow = peer.open(1, STREAM, b"count later\n")?;
    let (start, mut window) = (flow.seq, peer.expect(|segment| segment.ack == Some(flow.seq))?.window);
    while window >= MSS {
        // Two segments draw an acknowledgement at once.
        for _ in 0..(window / MSS).min(2) {
            let part = &data[flow.seq - start..][..MSS];
            peer.send(&mut flow, Plain, part)?;
        }
        window = peer.expect(|segment| segment.ack == Some(flow.seq))?.window;
    }
    let (last, end) = (flow.frame(Fin, &data[flow.seq - start..][..MSS]), flow.seq + MSS);
    peer.send_frame(&last)?;
    assert_eq!(peer.expect(|segment| segment.ack > Some(flow.seq))?.ack, Some(flow.seq + window));

    peer.send_frame(&udp_frame(CONTROL, b"go"))?;
    peer.expect(|segment| segment.window >= MSS)?;
    peer.send_frame(&last)?;
    flow.seq = end + 1;
    assert_eq!(peer.read_to_end(&mut flow)?, (end - start).to_string().as_bytes());
    Ok(())
}

#[test]
fn a_syn_takes_over_from_time_wait_unless_it_is_old() -> Result<()> {
    let mut peer = boot()?;
    let mut old = peer.open(1, STREAM, b"send 10\n")?;
    peer.read_to_end(&mut old)?;
    peer.send(&mut old, Fin, b"")?;
    assert_eq!((peer.counter("time_wait")?, peer.counter("buffer_bytes")?), (1, 0));

    peer.send(&mut Flow::new(1, STREAM), Syn, b"")?;
    assert_eq!(peer.expect(|_| true)?.control, Plain);
    let mut new = peer.half_open(Flow { seq: old.seq + 1000, ..Flow::new(1, STREAM) })?;
    assert!(new.ack > old.ack);
    peer.send(&mut new, Plain, b"send 10\n")?;
    assert_eq!(peer.read_to_end(&mut new)?, pattern(10));
    Ok(())
}

#[test]
fn half_open_connections_are_limited_and_end() -> Result<()> {
    const SLOW: u16 = 101;
    const BACKLOG: usize = 256;
    let mut peer = boot()?;
    let mut open = peer.open(1, SLOW, b"")?;
    assert_echoes(&mut peer, &mut open)?;
    let mut reset = peer.half_open(Flow::new(2, SLOW))?;
    peer.send(&mut reset, Rst, b"")?;
    assert_eq!(peer.counter("half_open")?, 0);
    // Nothing is left that the old handshake could complete.
    peer.send(&mut reset, Plain, b"")?;
    peer.expect(|segment| segment.port == 2 && segment.control == Rst)?;

    (1000..).take(BACKLOG + 50).try_for_each(|port| peer.send(&mut Flow::new(port, SLOW), Syn, b""))?;
    assert_eq!((peer.counter("half_open")?, peer.counter("over_limit")?), (BACKLOG, 50));
    assert_echoes(&mut peer, &mut open)?;
    eventually("the half-open connections expire", || Ok(peer.counter("connections")? == 1))?;
    let mut later = peer.open(3, SLOW, b"")?;
    assert_echoes(&mut peer, &mut later)
}

#[test]
fn sequence_numbers_differ_between_connections_and_boots() -> Result<()> {
    let mut numbers = Vec::new();
    for mut peer in [boot()?, boot()?] {
        for port in 1..=8 {
            numbers.extend(peer.half_open(Flow::new(port, ECHO))?.ack.map(|first| first.0 as u32));
        }
    }
    let spread = numbers.iter().map(|number| number >> 28).collect::<std::collections::BTreeSet<_>>().len();
    numbers.sort_unstable();
    numbers.dedup();
    assert!(numbers.len() == 16 && spread > 3, "{numbers:x?}");
    Ok(())
}

#[test]
fn the_first_flight_is_ten_segments_and_is_repeated_within_a_second() -> Result<()> {
    let mut peer = boot()?;
    let flow = peer.open(1, STREAM, b"send 1000000\n")?;
    let first = peer.expect(|segment| !segment.data.is_empty())?;
    // The guest repeats this one's SYN-ACK after a second of its own clock, however slow the host is.
    peer.send(&mut Flow::new(2, ECHO), Syn, b"")?;
    let (mut flight, mut syn_acks) = (first.data.len(), 0);
    peer.expect(|segment| {
        let repeats = segment.port == flow.port && segment.seq == first.seq;
        flight += if repeats { 0 } else { segment.data.len() };
        syn_acks += usize::from(segment.control == Syn);
        repeats
    })?;
    assert!((9 * MSS..=10 * MSS).contains(&flight) && syn_acks <= 1, "{flight} bytes, {syn_acks} SYN-ACKs");
    Ok(())
}

#[test]
fn a_retransmission_that_meets_a_full_ring_is_still_sent() -> Result<()> {
    let mut peer = boot()?;
    let mut flow = peer.open(1, STREAM, b"send 10000\n")?;
    peer.expect(|segment| segment.control == Fin)?;
    // While this test does not read the wire, QEMU does not empty the ring.
    peer.send_frame(&udp_frame(CONTROL, b"flood"))?;
    peer.guest.wait_for("the ring is full")?;
    (0..4).try_for_each(|_| peer.send(&mut flow, Plain, b""))?;
    assert!(peer.read_to_end(&mut flow)? == pattern(10_000));
    Ok(())
}

#[test]
fn a_lost_fin_or_window_update_stalls_nothing() -> Result<()> {
    let mut peer = boot()?;
    let mut flow = peer.open(1, STREAM, b"send 0\n")?;
    peer.expect(|segment| segment.control == Fin)?;
    (0..4).try_for_each(|_| peer.send(&mut flow, Plain, b""))?;
    assert_eq!(peer.read_to_end(&mut flow)?, b"");

    // The window shuts on data in flight, and opens without a word.
    let mut flow = peer.open(2, STREAM, b"send 5000\n")?;
    peer.expect(|segment| segment.port == 2 && segment.control == Fin)?;
    peer.send(&mut Flow { window: 0, ..flow }, Plain, b"")?;
    peer.expect(|segment| segment.port == 2)?;
    peer.send(&mut flow, Plain, b"")?;
    assert!(peer.read_to_end(&mut flow)? == pattern(5000));
    Ok(())
}

#[test]
fn keep_alive_finds_a_dead_peer_and_arp_a_missing_one() -> Result<()> {
    let mut peer = boot()?;
    assert_eq!(peer.order("connect 192.0.2.1:80")?, "NetworkUnreachable");
    let flow = peer.open(1, STREAM, b"keepalive 50\n")?;
    (0..3).try_for_each(|_| peer.expect(|segment| Some(segment.seq + 1) == flow.ack).map(drop))?;
    peer.guest.wait_for("the read ended with Err(TimedOut)")?;
    assert_eq!(peer.order("connect 10.0.2.99:80")?, "HostUnreachable");
    Ok(())
}

#[test]
fn blind_segments_do_not_disturb_a_connection() -> Result<()> {
    let mut peer = boot()?;
    let mut flow = peer.open(1, ECHO, b"")?;
    let (near, far) = (Flow { seq: flow.seq + 100, ..flow }, Flow { seq: flow.seq + 1_000_000, ..flow });
    let unsent = Flow { ack: flow.ack.map(|ack| ack + 1000), ..flow };
    let blind = [(near, Rst), (far, Rst), (near, Syn), (far, Fin), (far, Plain), (unsent, Plain)];
    blind.into_iter().try_for_each(|(mut flow, control)| peer.send(&mut flow, control, b"junk"))?;
    assert_eq!(peer.counter("out_of_window")?, blind.len());
    assert_echoes(&mut peer, &mut flow)
}

/// Makes the checksums right again, so that the damage reaches the code behind them.
fn mend_checksums(frame: &mut [u8]) {
    let Some(Ok(mut ip)) = frame.get_mut(ETHERNET_HEADER_LEN..).map(Ipv4Packet::new_checked) else { return };
    ip.fill_checksum();
    match ip.next_header() {
        IpProtocol::Tcp if ip.payload_mut().len() >= TCP_HEADER_LEN => {
            TcpPacket::new_unchecked(ip.payload_mut()).fill_checksum(&HOST.into(), &GUEST.into());
        }
        IpProtocol::Udp if ip.payload_mut().len() >= UDP_HEADER_LEN => {
            UdpPacket::new_unchecked(ip.payload_mut()).set_checksum(0);
        }
        IpProtocol::Icmp => {
            Icmpv4Packet::new_checked(ip.payload_mut()).iter_mut().for_each(Icmpv4Packet::fill_checksum)
        }
        _ => {}
    }
}

fn damaged_frames_are_dropped_and_counted(card: &str) -> Result<()> {
    let (mut peer, mut random) = (Peer::boot(machine(), card)?, Rng::with_seed(1));
    let mut bystander = peer.open(1, ECHO, b"")?;
    for port in (1000..).take(scale(40, 2000)) {
        let mut victim = peer.open(port, STREAM, b"send 30000\n")?;
        let quote = victim.frame(Syn, b"").split_off(ETHERNET_HEADER_LEN);
        let message = |kind: u8| [&[kind, 0, 0, 0, 0, 0, 0, 0], &quote[..]].concat();
        let icmp =
            |kind| ip_frame(IpProtocol::Icmp, message(kind).len(), |bytes| bytes.copy_from_slice(&message(kind)));
        for _ in 0..100 {
            victim.window = *random.choice(&[0, 1, 1000, u16::MAX]).unwrap();
            victim.ack = victim.ack.map(|ack| ack + random.usize(..100));
            let jumbled = Flow { seq: victim.seq + random.usize(..40) - 10, ..victim };
            let mut frame = match random.u8(..10) {
                0 => arp_frame(ArpOperation::Request, Ipv4Addr::new(10, 0, 200, 200)),
                1 => udp_frame(9, b"datagram"),
                2 => icmp(*random.choice(&[3, 8]).unwrap()),
                3 => jumbled.frame(*random.choice(&[Syn, Fin, Rst]).unwrap(), b""),
                _ => jumbled.frame(Plain, &[0; 20][..random.usize(..=20)]),
            };
            if random.bool() {
                damage(&mut random, &mut frame);
            }
            if random.u8(..8) > 0 {
                mend_checksums(&mut frame);
            }
            // QEMU's own cards do not take a frame without a header.
            frame.resize(frame.len().max(ETHERNET_HEADER_LEN), 0);
            peer.send_frame(&frame)?;
        }
    }
    peer.send_frame(&arp_frame(ArpOperation::Request, HOST))?;
    assert_echoes(&mut peer, &mut bystander)?;
    for name in ["malformed", "unsupported", "out_of_window", "no_socket"] {
        assert!(peer.counter(name)? > 0, "{name}");
    }
    assert!(!peer.guest.output().contains("panicked"), "{}", peer.guest.output());
    Ok(())
}

#[test]
fn damaged_frames_are_dropped_and_counted_on_virtio() -> Result<()> {
    damaged_frames_are_dropped_and_counted(VIRTIO)
}

#[test]
fn damaged_frames_are_dropped_and_counted_on_e1000() -> Result<()> {
    damaged_frames_are_dropped_and_counted("e1000")
}

#[test]
fn at_the_limits_of_arp_and_of_buffers_old_connections_go_on() -> Result<()> {
    let mut peer = Peer::boot(machine().smp(1).memory(Memory::MINIMUM), VIRTIO)?;
    let stranger = |index| arp_frame(ArpOperation::Request, Ipv4Addr::from_bits(HOST.to_bits() + 1000 + index));
    (0..2000).try_for_each(|index| peer.send_frame(&stranger(index)))?;
    assert_eq!(peer.counter("neighbours")?, 512);

    // An echo that is never acknowledged keeps its buffers.
    let (mut old, mut hoard) = (peer.open(1, ECHO, b"")?, Vec::new());
    for port in 1000.. {
        let mut flow = Flow::new(port, ECHO);
        peer.send(&mut flow, Syn, b"")?;
        if peer.counter("over_limit")? > 0 {
            break;
        }
        hoard.push(peer.open(port, ECHO, b"kept")?);
    }
    assert!(peer.counter("buffer_bytes")? <= (32 << 20) / 4);
    assert_echoes(&mut peer, &mut old)?;
    hoard.iter_mut().try_for_each(|flow| peer.send(flow, Rst, b""))?;
    eventually("the buffers come back", || Ok(peer.counter("buffer_bytes")? == 0))?;
    let mut new = peer.open(2, ECHO, b"")?;
    assert_echoes(&mut peer, &mut new)
}
