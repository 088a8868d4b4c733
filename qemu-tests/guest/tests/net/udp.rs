use alloc::vec::Vec;

use hata::io::{self, ErrorKind};
use hata::net::{self, UdpSocket};

use crate::{ANY_PORT, MOMENT, eventually, kind, pattern};

#[hata::test]
fn datagrams_keep_their_bounds_and_name_their_sender() -> io::Result<()> {
    let (sender, receiver) = (UdpSocket::bind(ANY_PORT)?, UdpSocket::bind(ANY_PORT)?);
    for data in [&b"first"[..], b"", b"cut short"] {
        sender.send_to(data, receiver.local_addr()?)?;
    }
    let mut buf = [0; 6];
    assert_eq!(receiver.peek_from(&mut buf)?, (5, sender.local_addr()?));
    assert_eq!([receiver.recv(&mut buf)?, receiver.recv(&mut buf)?, receiver.recv(&mut buf)?], [5, 0, 6]);
    assert_eq!(&buf, b"cut sh");
    receiver.set_read_timeout(Some(MOMENT))?;
    assert_eq!(kind(receiver.recv(&mut buf)), Some(ErrorKind::TimedOut));
    assert_eq!(kind(sender.send_to(&pattern(65_508), receiver.local_addr()?)), Some(ErrorKind::InvalidInput));
    Ok(())
}

#[hata::test]
fn a_connected_socket_hears_only_its_peer_and_learns_of_refusals() -> io::Result<()> {
    let [socket, peer, stranger] = [(); 3].map(|()| UdpSocket::bind(ANY_PORT).unwrap());
    assert_eq!(kind(socket.send(b"")), Some(ErrorKind::NotConnected));
    socket.connect(peer.local_addr()?)?;
    stranger.send_to(b"stranger", socket.local_addr()?)?;
    peer.send_to(b"peer", socket.local_addr()?)?;
    assert_eq!(socket.recv(&mut [0; 16])?, 4);
    drop(peer);
    socket.send(b"anyone?")?;
    assert_eq!(kind(socket.recv(&mut [0])), Some(ErrorKind::ConnectionRefused));
    Ok(())
}

#[hata::test]
fn a_socket_that_is_not_read_drops_and_counts() -> io::Result<()> {
    let (socket, before) = (UdpSocket::bind(ANY_PORT)?, net::stats().over_limit);
    let mut data = pattern(60_000);
    (0..5).try_for_each(|_| socket.send_to(&data, socket.local_addr()?).map(drop))?;
    eventually(|| net::stats().over_limit == before + 1);
    (0..4).for_each(|_| assert_eq!(socket.recv(&mut data).unwrap(), data.len()));
    Ok(())
}

#[hata::test]
fn a_broadcast_must_be_asked_for() -> io::Result<()> {
    let socket = UdpSocket::bind("0.0.0.0:0")?;
    assert_eq!(kind(socket.send_to(b"all", "255.255.255.255:9")), Some(ErrorKind::PermissionDenied));
    Ok(())
}

#[hata::test]
fn running_out_of_ports_is_an_error_that_passes() -> io::Result<()> {
    const FIRST_EPHEMERAL: u16 = 16_384;
    let bind = |port| UdpSocket::bind((net::Ipv4Addr::LOCALHOST, port));
    let mut sockets = (FIRST_EPHEMERAL..=u16::MAX).map(bind).collect::<io::Result<Vec<_>>>()?;
    assert_eq!(kind(bind(0)), Some(ErrorKind::AddrNotAvailable));
    let freed = sockets.swap_remove(1000).local_addr()?;
    assert_eq!(bind(0)?.local_addr()?, freed);
    Ok(())
}
