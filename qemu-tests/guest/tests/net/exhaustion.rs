//! Running out of memory and of ports. New sockets are refused, old ones go on, and it all comes back.

use alloc::vec::Vec;
use core::iter;

use guest_tests::hoard;
use hata::io::{self, ErrorKind, Read, Write};
use hata::net::{self, TcpListener, TcpStream, UdpSocket};
use hata::{diag, settings};

use crate::{ANY_PORT, eventually, kind, pair};

const MIB: usize = 1 << 20;

fn echo(mut from: &TcpStream, mut to: &TcpStream) -> io::Result<()> {
    let mut word = [0; 4];
    from.write_all(b"ping")?;
    to.read_exact(&mut word).map(|()| assert_eq!(&word, b"ping"))
}

#[hata::test(alone)]
fn with_the_heap_full_new_connections_are_refused_and_old_ones_go_on() -> io::Result<()> {
    let ((near, far), listener) = (pair(), TcpListener::bind(ANY_PORT)?);
    let (address, socket) = (listener.local_addr()?, UdpSocket::bind(ANY_PORT)?);
    echo(&near, &far)?;
    let ballast = hoard(0);
    assert_eq!(kind(TcpStream::connect(address)), Some(ErrorKind::OutOfMemory));
    for _ in 0..2000 {
        socket.send_to(&[0; 1400], socket.local_addr()?)?;
        echo(&near, &far).and(echo(&far, &near))?;
    }
    drop(ballast);
    echo(&TcpStream::connect(address)?, &listener.accept()?.0)
}

#[hata::test(alone)]
fn connections_are_refused_when_their_memory_is_gone_and_it_comes_back() -> io::Result<()> {
    let (listener, mut pairs) = (TcpListener::bind(ANY_PORT)?, Vec::with_capacity(20_000));
    let (address, before) = (listener.local_addr()?, diag::memory().free_bytes);
    let ballast = hoard(2 * MIB);
    // A SYN that finds no memory is dropped, so the end may also show as a time-out.
    let refusal = loop {
        match TcpStream::connect_timeout(&address, 10 * crate::MOMENT) {
            Ok(near) => pairs.push((near, listener.accept()?.0)),
            Err(error) if error.kind() == ErrorKind::TimedOut && net::stats().over_limit == 0 => {}
            Err(error) => break error.kind(),
        }
    };
    assert!(matches!(refusal, ErrorKind::OutOfMemory | ErrorKind::TimedOut) && pairs.len() > 100, "{refusal:?}");
    drop(ballast);
    pairs.iter().step_by(50).try_for_each(|(near, far)| echo(near, far))?;
    drop((pairs, listener));
    eventually(|| net::stats().connections == net::stats().time_wait);
    eventually(|| diag::memory().free_bytes + (2 + 2 * settings::cores()) * MIB > before);
    Ok(())
}

#[hata::test(alone)]
fn ports_run_out_with_an_error_and_come_back() -> io::Result<()> {
    let sockets: Vec<_> = iter::from_fn(|| UdpSocket::bind(ANY_PORT).ok()).collect();
    assert!(sockets.len() > 10_000, "only {} ports", sockets.len());
    assert_eq!(kind(UdpSocket::bind(ANY_PORT)), Some(ErrorKind::AddrNotAvailable));
    drop(sockets);
    UdpSocket::bind(ANY_PORT).map(drop)
}
