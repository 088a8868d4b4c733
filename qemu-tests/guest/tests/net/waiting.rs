//! Interrupts and closes, against threads that wait on sockets.

use alloc::sync::Arc;
use alloc::vec::Vec;
use alloc::{format, vec};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use guest_tests::scale;
use hata::io::{self, BufRead, BufReader, BufWriter, ErrorKind, Read, Write};
use hata::net::{Shutdown, TcpListener, TcpStream, UdpSocket};
use hata::thread;

use crate::{ANY_PORT, MOMENT, eventually, kind, pair};

/// Interrupts `call`, which would otherwise never return, and checks the error and the flag.
#[track_caller]
fn assert_cancels<T>(call: impl FnOnce() -> io::Result<T> + Send) {
    let outcome = thread::scope(|scope| {
        let waiter = scope.spawn(|| (kind(call()), thread::current().is_interrupted()));
        thread::sleep(MOMENT).unwrap();
        waiter.thread().interrupt();
        waiter.join().unwrap()
    });
    assert_eq!(outcome, (Some(ErrorKind::Cancelled), false));
}

#[hata::test]
fn no_loop_retries_a_cancellation() {
    let (mut client, _server) = pair();
    let more_than_fits = vec![0; 1 << 20];
    assert_cancels(|| client.read_exact(&mut [0; 4]));
    assert_cancels(|| client.read_to_end(&mut Vec::new()));
    assert_cancels(|| io::copy(&mut client, &mut Vec::new()));
    assert_cancels(|| BufReader::new((&client).take(9)).read_until(b'\n', &mut Vec::new()));
    assert_cancels(|| client.write_all(&more_than_fits));
    assert_cancels(|| io::copy(&mut &more_than_fits[..], &mut client));
    assert_cancels(|| client.write_fmt(format_args!("{}", format!("{:60000}", 0).repeat(9))));
    assert_cancels(|| BufWriter::new(&client).write_all(&more_than_fits));
}

#[hata::test]
fn an_interrupt_leaves_the_socket_open() -> io::Result<()> {
    let listener = TcpListener::bind_with_backlog(ANY_PORT, 1)?;
    let address = listener.local_addr()?;
    assert_cancels(|| listener.accept());
    let mut client = TcpStream::connect(address)?;
    assert_cancels(|| TcpStream::connect(address));
    assert_cancels(|| client.read(&mut [0]));
    listener.accept()?.0.write_all(b"x")?;
    assert_eq!(client.read(&mut [0])?, 1);

    let socket = UdpSocket::bind(ANY_PORT)?;
    assert_cancels(|| socket.recv(&mut [0]));
    socket.send_to(b"x", socket.local_addr()?)?;
    assert_eq!(socket.recv(&mut [0])?, 1);
    Ok(())
}

#[hata::test]
fn closing_a_socket_wakes_all_who_wait_on_it() -> io::Result<()> {
    let ((client, _server), socket) = (pair(), UdpSocket::bind(ANY_PORT)?);
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| assert_eq!((&client).read(&mut [0]).unwrap(), 0));
            scope.spawn(|| assert_eq!(kind((&client).write_all(&vec![0; 1 << 20])), Some(ErrorKind::BrokenPipe)));
            scope.spawn(|| assert_eq!(kind(socket.recv(&mut [0])), Some(ErrorKind::ConnectionAborted)));
        }
        thread::sleep(MOMENT)?;
        socket.close();
        client.shutdown(Shutdown::Both)
    })
}

#[hata::test]
fn each_connection_goes_to_one_of_many_acceptors() -> io::Result<()> {
    const ACCEPTORS: usize = 8;
    let count: usize = scale(2_000, 10_000);
    let listener = TcpListener::bind(ANY_PORT)?;
    let seen: Arc<[_]> = (0..count).map(|_| AtomicUsize::new(0)).collect();
    let acceptor = |_| {
        let (listener, seen) = (listener.try_clone().unwrap(), Arc::clone(&seen));
        thread::spawn(move || {
            // The number is read on a thread of its own, so that the interrupt can only land in `accept`.
            let handle = |(mut stream, _): (TcpStream, _)| {
                let seen = Arc::clone(&seen);
                thread::spawn(move || {
                    let mut number = [0; size_of::<usize>()];
                    stream.read_exact(&mut number).unwrap();
                    seen[usize::from_le_bytes(number)].fetch_add(1, Relaxed);
                });
            };
            core::iter::repeat_with(|| listener.accept().map(handle)).find_map(kind)
        })
    };
    let acceptors: Vec<_> = (0..ACCEPTORS).map(acceptor).collect();
    for number in 0..count {
        TcpStream::connect(listener.local_addr()?)?.write_all(&number.to_le_bytes())?;
        if number == count / 2 {
            acceptors[0].thread().interrupt();
        }
    }
    eventually(|| acceptors[0].is_finished() && seen.iter().all(|times| times.load(Relaxed) == 1));
    listener.close();
    for (index, acceptor) in acceptors.into_iter().enumerate() {
        let expected = if index == 0 { ErrorKind::Cancelled } else { ErrorKind::ConnectionAborted };
        assert_eq!(acceptor.join().unwrap(), Some(expected));
    }
    Ok(())
}
