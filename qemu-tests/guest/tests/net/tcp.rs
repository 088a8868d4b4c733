use alloc::string::ToString;
use alloc::vec;
use alloc::vec::Vec;

use guest_tests::scale;
use hata::io::{self, ErrorKind, Read, Write};
use hata::net::{self, Shutdown, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use hata::thread;
use hata::time::Duration;

use crate::{ANY_PORT, MOMENT, eventually, kind, pair, pattern};

fn read_all(mut stream: &TcpStream) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).map(|_| bytes)
}

#[hata::test]
fn the_two_ends_know_each_other() -> io::Result<()> {
    let (client, server) = pair();
    assert_eq!((client.local_addr()?, client.peer_addr()?), (server.peer_addr()?, server.local_addr()?));
    Ok(())
}

#[hata::test]
fn a_peek_leaves_the_bytes() -> io::Result<()> {
    let (mut client, mut server) = pair();
    client.write_all(b"abc")?;
    let (mut peeked, mut read) = ([0; 2], [0; 3]);
    assert_eq!(server.peek(&mut peeked)?, 2);
    server.read_exact(&mut read)?;
    assert_eq!((&peeked, &read), (b"ab", b"abc"));
    Ok(())
}

#[hata::test]
fn a_half_closed_stream_still_receives() -> io::Result<()> {
    let (mut client, mut server) = pair();
    client.write_all(b"question")?;
    client.shutdown(Shutdown::Write)?;
    assert_eq!(kind(client.write(b"more")), Some(ErrorKind::BrokenPipe));
    assert_eq!(read_all(&server)?, b"question");
    // Both ends freeze half-closed, and thaw into larger buffers.
    eventually(|| net::stats().buffer_bytes == 0);
    let answer = thread::spawn(move || server.write_all(&pattern(300_000)));
    assert!(read_all(&client)? == pattern(300_000));
    answer.join().unwrap()
}

#[hata::test]
fn one_thread_reads_a_stream_while_another_writes_it() -> io::Result<()> {
    let ((client, server), data) = (pair(), pattern(scale(3 << 20, 100 << 20)));
    thread::spawn(move || io::copy(&mut &server, &mut &server));
    let (mut writer, sent) = (client.try_clone()?, data.clone());
    thread::spawn(move || {
        let mut rest = &sent[..];
        for len in (1..70_000).step_by(997).cycle() {
            let Some(part) = rest.split_off(..len.min(rest.len())).filter(|part| !part.is_empty()) else { break };
            writer.write_all(part)?;
        }
        writer.shutdown(Shutdown::Write)
    });
    assert!(read_all(&client)? == data);
    Ok(())
}

#[hata::test]
fn an_idle_connection_holds_no_buffers_and_goes_on_where_it_stopped() -> io::Result<()> {
    let (mut client, mut server) = pair();
    for len in [1, 5_000, 40_000] {
        let mut received = vec![0; len];
        thread::scope(|scope| {
            scope.spawn(|| client.write_all(&pattern(len)).unwrap());
            server.read_exact(&mut received)
        })?;
        assert!(received == pattern(len));
        eventually(|| net::stats().buffer_bytes == 0);
        core::mem::swap(&mut client, &mut server);
    }
    Ok(())
}

#[hata::test]
fn a_dropped_stream_delivers_all_despite_unread_input() -> io::Result<()> {
    let (mut client, mut server) = pair();
    client.write_all(b"never read")?;
    thread::spawn(move || server.write_all(&pattern(1 << 20)));
    thread::sleep(MOMENT)?;
    assert!(read_all(&client)? == pattern(1 << 20));
    Ok(())
}

#[hata::test]
fn writing_to_a_dropped_stream_ends_in_a_reset() {
    let (mut client, server) = pair();
    drop(server);
    let error = core::iter::repeat_with(|| client.write_all(&[0; 100])).find_map(Result::err);
    assert_eq!(error.unwrap().kind(), ErrorKind::ConnectionReset);
}

#[hata::test]
fn a_clone_keeps_the_connection_open() -> io::Result<()> {
    let (client, server) = pair();
    let mut clone = client.try_clone()?;
    drop(client);
    clone.write_all(b"still here")?;
    drop(clone);
    assert_eq!(read_all(&server)?, b"still here");
    Ok(())
}

#[hata::test]
fn time_outs_leave_the_connection_usable() -> io::Result<()> {
    let (mut client, server) = pair();
    assert_eq!(kind(client.set_read_timeout(Some(Duration::ZERO))), Some(ErrorKind::InvalidInput));
    client.set_read_timeout(Some(MOMENT))?;
    client.set_write_timeout(Some(MOMENT))?;
    assert_eq!(kind(client.read(&mut [0])), Some(ErrorKind::TimedOut));
    let (data, mut sent) = (pattern(1 << 20), 0);
    let error = core::iter::repeat_with(|| client.write(&data[sent..]).map(|len| sent += len)).find_map(Result::err);
    assert_eq!(error.unwrap().kind(), ErrorKind::TimedOut);
    drop(client);
    assert!(read_all(&server)? == data[..sent]);
    Ok(())
}

#[hata::test]
fn keep_alive_probes_are_answered() -> io::Result<()> {
    let (mut client, mut server) = pair();
    assert_eq!((client.keepalive()?, server.keepalive()?), (Some(Duration::from_secs(300)), client.keepalive()?));
    client.set_keepalive(Some(Duration::from_millis(100)))?;
    thread::sleep(Duration::from_millis(600))?;
    client.write_all(b"x")?;
    server.read_exact(&mut [0])
}

#[hata::test]
fn a_full_backlog_delays_a_connection_until_there_is_room() -> io::Result<()> {
    let listener = TcpListener::bind_with_backlog(ANY_PORT, 1)?;
    let address = listener.local_addr()?;
    let _first = TcpStream::connect(address)?;
    assert_eq!(kind(TcpStream::connect_timeout(&address, MOMENT)), Some(ErrorKind::TimedOut));
    listener.accept()?;
    TcpStream::connect(address).map(drop)
}

#[hata::test]
fn closing_a_listener_resets_what_it_held_and_frees_the_port() -> io::Result<()> {
    let listener = TcpListener::bind(ANY_PORT)?;
    let address = listener.local_addr()?;
    assert_eq!(kind(TcpListener::bind(address)), Some(ErrorKind::AddrInUse));
    let mut waiting = TcpStream::connect(address)?;
    drop(listener);
    assert_eq!(kind(waiting.read(&mut [0])), Some(ErrorKind::ConnectionReset));
    assert_eq!(kind(TcpStream::connect(address)), Some(ErrorKind::ConnectionRefused));
    TcpListener::bind(address).map(drop)
}

#[hata::test]
fn bad_addresses_get_errors_that_name_the_cause() {
    let ipv6 = TcpListener::bind("[::1]:80").unwrap_err();
    assert!(ipv6.kind() == ErrorKind::Unsupported && ipv6.to_string().contains("IPv6"), "{ipv6}");
    for text in ["", "localhost", "localhost:http", "localhost:65536", "a b:80", "a..b:80", "127.0.0.1:0"] {
        assert_eq!(kind(TcpStream::connect(text)), Some(ErrorKind::InvalidInput), "{text}");
    }
    assert_eq!(kind(TcpListener::bind("192.0.2.1:80")), Some(ErrorKind::AddrNotAvailable));
    assert_eq!(" LocalHost:80 ".to_socket_addrs().unwrap().next(), Some(SocketAddr::from(([127, 0, 0, 1], 80))));
}

#[hata::test(alone)]
fn closed_connections_give_everything_back() {
    for _ in 0..scale(2_000, 50_000) {
        let (mut client, mut server) = pair();
        client.write_all(b"x").unwrap();
        server.read_exact(&mut [0]).unwrap();
    }
    eventually(|| net::stats().buffer_bytes == 0 && net::stats().connections == net::stats().time_wait);
    assert_eq!(net::stats().half_open, 0);
}
