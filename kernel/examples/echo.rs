//! The echo service (RFC 862) on TCP and UDP port 7, with a thread for each connection.
//!
//! `cargo hata run --example echo`, then `nc localhost 7007` or `nc -u localhost 7007`.

#![no_std]
#![no_main]

use hata::io::{self, Read, Write};
use hata::net::{TcpListener, TcpStream, UdpSocket};
use hata::{eprintln, println, thread};

const ADDRESS: &str = "0.0.0.0:7";
/// It is on the stack, so it counts toward what an idle connection costs.
const STREAM_BUFFER: usize = 512;
const MAX_DATAGRAM: usize = 1472;

#[hata::main]
fn main() -> io::Result<()> {
    let (listener, socket) = (TcpListener::bind(ADDRESS)?, UdpSocket::bind(ADDRESS)?);
    thread::spawn(move || echo_datagrams(&socket));
    println!("listening on TCP and UDP port 7");
    for stream in listener.incoming() {
        let stream = stream?;
        if let Err(error) = thread::Builder::new().spawn(move || echo_stream(stream)) {
            eprintln!("a connection is closed: {error}");
        }
    }
    Ok(())
}

fn echo_stream(mut stream: TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut buf = [0; STREAM_BUFFER];
    loop {
        match stream.read(&mut buf)? {
            0 => return Ok(()),
            len => stream.write_all(&buf[..len])?,
        }
    }
}

fn echo_datagrams(socket: &UdpSocket) -> io::Result<()> {
    let mut buf = [0; MAX_DATAGRAM];
    loop {
        let (len, sender) = socket.recv_from(&mut buf)?;
        // Two echo services would answer each other for ever. A sender that cannot be answered stops no other.
        if sender.port() != socket.local_addr()?.port() {
            _ = socket.send_to(&buf[..len], sender);
        }
    }
}
