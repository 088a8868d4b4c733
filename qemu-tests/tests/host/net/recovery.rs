//! Messages that lose a segment, peers that vanish, and a table that fills.

use qemu_tests::{Result, *};
use smoltcp::wire::TcpControl::{Fin, None as Plain, Rst, Syn};

use super::peer::{Flow, HOST, Peer, Segment, VIRTIO};
use super::{ECHO, STREAM, eventually, pattern};

#[test]
fn short_messages_survive_loss_and_reordering() -> Result<()> {
    let (mut peer, data) = (Peer::boot(machine().smp(1), VIRTIO)?, pattern(20_000));

    // Half of an echo is acknowledged, and only the rest comes again.
    let mut flow = peer.open(1, ECHO, b"pingpong")?;
    let echo = peer.expect(|segment| segment.data == b"pingpong")?;
    flow.ack = Some(echo.seq + 4);
    peer.send(&mut flow, Plain, b"")?;
    peer.expect(|segment| Some(segment.seq) == flow.ack && segment.data == b"pong")?;
    peer.send(&mut flow, Fin, b"!")?;
    assert_eq!(peer.read_to_end(&mut flow)?, b"pong!");

    // A reply and its FIN are both lost, after the peer's own FIN.
    let mut flow = peer.half_open(Flow::new(2, STREAM))?;
    peer.send(&mut flow, Fin, b"send 100\n")?;
    peer.expect(|segment| segment.port == 2 && segment.control == Fin)?;
    assert_eq!(peer.read_to_end(&mut flow)?, data[..100]);

    // A gap opens while an echo is in flight, and a segment comes twice.
    let mut flow = peer.open(3, ECHO, b"one ")?;
    peer.expect(|segment| segment.data == b"one ")?;
    let late = flow.frame(Plain, b"two ");
    flow.seq += 4;
    peer.send(&mut flow, Fin, b"three")?;
    [&late, &late].into_iter().try_for_each(|frame| peer.send_frame(frame))?;
    peer.send_frame(&Flow { seq: flow.seq - 1, ..flow }.frame(Fin, b""))?;
    assert_eq!(peer.read_to_end(&mut flow)?, b"one two three");

    // Short segments pile up unread, until they need an engine.
    let mut flow = peer.open(4, STREAM, b"count now\n")?;
    data[..6000].chunks(300).try_for_each(|part| peer.send(&mut flow, Plain, part))?;
    peer.send(&mut flow, Fin, b"")?;
    assert_eq!(peer.read_to_end(&mut flow)?, b"6000");
    eventually("all is given back", || Ok(peer.counter("connections")? + peer.counter("buffer_bytes")? == 0))
}

/// An engine takes over from the spool: in the first flight, with a FIN waiting, and after the circle has wrapped.
#[test]
fn a_long_message_survives_a_loss_wherever_it_falls() -> Result<()> {
    let mut peer = Peer::boot(machine().smp(1), VIRTIO)?;
    for (port, (len, lost)) in (1..).zip([(5_000, 2_000), (200_000, 20_000), (600_000, 250_000), (400_000, 399_000)]) {
        let (mut flow, mut data) = (peer.open(port, STREAM, format!("send {len}\n").as_bytes())?, Vec::new());
        loop {
            let segment = peer.expect(|segment| Some(segment.seq) == flow.ack && !segment.data.is_empty())?;
            if data.len() + segment.data.len() > lost {
                break;
            }
            flow.ack = Some(segment.seq + segment.data.len());
            data.extend(segment.data);
            peer.send(&mut flow, Plain, b"")?;
        }
        data.extend(peer.read_to_end(&mut flow)?);
        assert!(data == pattern(len), "{} of {len} bytes", data.len());
    }
    eventually("the buffers are back", || Ok(peer.counter("buffer_bytes")? == 0))
}

/// The program sets nothing on these connections.
#[test]
fn a_connection_whose_peer_has_vanished_ends_and_a_quiet_one_stays() -> Result<()> {
    let mut peer = Peer::boot(machine().smp(1).args(["hata.keepalive=500ms"]), VIRTIO)?;
    let (mut forgotten, dead) = (peer.open(1, ECHO, b"")?, peer.open(2, ECHO, b"")?);
    let (mut quiet, mut answered, mut is_reset) = (peer.open(3, ECHO, b"")?, 0, false);
    let is_probe = |segment: &Segment, flow: Flow| segment.port == flow.port && Some(segment.seq + 1) == flow.ack;
    while !is_reset || answered < 4 {
        let segment = peer.expect(|_| true)?;
        if segment.control == Rst {
            assert_eq!(segment.port, dead.port);
            is_reset = true;
        } else if is_probe(&segment, forgotten) {
            peer.send(&mut forgotten, Rst, b"")?;
        } else if is_probe(&segment, quiet) {
            peer.send(&mut quiet, Plain, b"")?;
            answered += 1;
        }
    }
    assert_eq!(peer.counter("connections")?, 1);
    Ok(())
}

#[test]
fn a_full_connection_table_refuses_more_and_gives_its_memory_back() -> Result<()> {
    const AT_ONCE: usize = 500;
    const SLACK: usize = 1 << 20;
    let mut peer = Peer::boot(machine().smp(1).memory(Memory::MINIMUM), VIRTIO)?;
    let (free, mut flows) = (peer.counter("free_bytes")?, Vec::new());
    // Several listeners, since one backlog would fill first.
    let mut fresh = (1000..).zip((ECHO..ECHO + 4).cycle()).map(|(port, listener)| Flow::new(port, listener));
    while peer.counter("over_limit")? == 0 {
        for mut flow in fresh.by_ref().take(AT_ONCE) {
            peer.send(&mut flow, Syn, b"")?;
            flows.push(flow);
        }
    }
    assert_eq!(peer.order(&format!("connect {HOST}:80"))?, "OutOfMemory");
    assert!(peer.counter("free_bytes")? < free - 2 * SLACK);
    for batch in flows.chunks_mut(AT_ONCE) {
        batch.iter_mut().try_for_each(|flow| peer.send(flow, Rst, b""))?;
        peer.counter("connections")?;
    }
    assert_eq!(peer.counter("connections")?, 0);
    eventually("the memory is back", || Ok(peer.counter("free_bytes")? > free - SLACK))?;
    let mut flow = peer.open(1, STREAM, b"send 10\n")?;
    assert_eq!(peer.read_to_end(&mut flow)?, pattern(10));
    Ok(())
}
