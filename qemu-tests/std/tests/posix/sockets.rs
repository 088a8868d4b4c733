use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::fd::AsRawFd;
use std::thread;
use std::time::Duration;

use libc::{POLLIN, POLLOUT};

const PATIENCE: Duration = Duration::from_secs(60);

fn pair() -> io::Result<(TcpStream, TcpStream)> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    Ok((TcpStream::connect_timeout(&listener.local_addr()?, PATIENCE)?, listener.accept()?.0))
}

fn poll<const N: usize>(wanted: [(&dyn AsRawFd, i16); N], wait: Duration) -> [i16; N] {
    let mut asked = wanted.map(|(socket, events)| libc::pollfd { fd: socket.as_raw_fd(), events, revents: 0 });
    // SAFETY: the array is that long.
    let ready = unsafe { libc::poll(asked.as_mut_ptr(), N as _, wait.as_millis() as _) };
    assert_eq!(ready as usize, asked.iter().filter(|one| one.revents != 0).count());
    asked.map(|one| one.revents)
}

#[test]
fn poll_wakes_for_whichever_socket_is_ready() -> io::Result<()> {
    let (listener, datagrams, (mut near, far)) =
        (TcpListener::bind("127.0.0.1:0")?, UdpSocket::bind("127.0.0.1:0")?, pair()?);
    let all = |wait| poll([(&listener, POLLIN), (&datagrams, POLLIN), (&far, POLLIN)], wait);
    let after = |cause: &mut dyn FnMut() -> io::Result<()>| {
        thread::scope(|scope| {
            let waiter = scope.spawn(|| all(PATIENCE));
            thread::sleep(Duration::from_millis(10));
            cause().map(|()| waiter.join().unwrap())
        })
    };
    assert_eq!(all(Duration::from_millis(5)), [0; 3]);
    assert_eq!(after(&mut || datagrams.send_to(b"x", datagrams.local_addr()?).map(drop))?, [0, POLLIN, 0]);
    datagrams.recv(&mut [0])?;
    assert_eq!(after(&mut || TcpStream::connect(listener.local_addr()?).map(drop))?, [POLLIN, 0, 0]);
    listener.accept()?;
    assert_eq!(after(&mut || near.write_all(b"x"))?, [0, 0, POLLIN]);
    Ok(())
}

#[test]
fn a_poller_does_not_swallow_a_readers_wake_up() -> io::Result<()> {
    let socket = UdpSocket::bind("127.0.0.1:0")?;
    thread::scope(|scope| {
        let poller = scope.spawn(|| poll([(&socket, POLLIN)], PATIENCE));
        thread::sleep(Duration::from_millis(10));
        let reader = scope.spawn(|| socket.recv(&mut [0; 8]));
        thread::sleep(Duration::from_millis(10));
        socket.send_to(b"one", socket.local_addr()?)?;
        assert_eq!(reader.join().unwrap()?, 3);
        socket.send_to(b"two", socket.local_addr()?)?;
        assert_eq!(poller.join().unwrap(), [POLLIN]);
        Ok(())
    })
}

#[test]
fn a_full_stream_would_block_until_it_is_read() -> io::Result<()> {
    let (mut near, mut far) = pair()?;
    near.set_nonblocking(true)?;
    let mut sent = 0;
    let refusal = loop {
        match near.write(&[7; 10_000]) {
            Ok(len) => sent += len,
            Err(error) => break error,
        }
    };
    assert_eq!(refusal.kind(), ErrorKind::WouldBlock);
    far.read_exact(&mut vec![0; sent])?;
    assert_eq!(poll([(&near, POLLOUT)], PATIENCE), [POLLOUT]);
    Ok(())
}

#[test]
fn a_blocking_write_takes_everything() -> io::Result<()> {
    let (mut near, mut far) = pair()?;
    let reader = thread::spawn(move || io::copy(&mut far, &mut io::sink()));
    assert_eq!(near.write(&vec![1; 1 << 20])?, 1 << 20);
    drop(near);
    assert_eq!(reader.join().unwrap()?, 1 << 20);
    Ok(())
}

#[test]
fn a_connection_with_a_time_out_is_refused_by_a_closed_port() -> io::Result<()> {
    let (near, _far) = pair()?;
    let refused = TcpStream::connect_timeout(&near.local_addr()?, PATIENCE).unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::ConnectionRefused);
    Ok(())
}

#[test]
fn closing_with_no_time_to_linger_resets() -> io::Result<()> {
    let (near, mut far) = pair()?;
    let linger = libc::linger { l_onoff: 1, l_linger: 0 };
    // SAFETY: the value is of that size.
    let set =
        unsafe { libc::setsockopt(near.as_raw_fd(), libc::SOL_SOCKET, libc::SO_LINGER, (&raw const linger).cast(), 8) };
    drop(near);
    assert_eq!((set, far.read(&mut [0]).unwrap_err().kind()), (0, ErrorKind::ConnectionReset));
    Ok(())
}

#[test]
fn a_connected_datagram_socket_knows_its_own_address() -> io::Result<()> {
    let (near, far) = (UdpSocket::bind("0.0.0.0:0")?, UdpSocket::bind("127.0.0.1:0")?);
    near.connect(far.local_addr()?)?;
    near.set_ttl(3)?;
    near.send(b"hi")?;
    assert_eq!(far.recv_from(&mut [0; 8])?, (2, near.local_addr()?));
    assert_eq!(near.send(&vec![0; 70_000]).unwrap_err().raw_os_error(), Some(libc::EMSGSIZE));
    Ok(())
}
