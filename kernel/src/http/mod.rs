//! A small HTTP/1.1 server, with a virtual thread for each connection, and a client.
//!
//! ```
//! use alloc::format;
//! use hata::http::{self, Response};
//! use hata::{net::TcpListener, thread};
//!
//! let listener = TcpListener::bind("127.0.0.1:0")?;
//! let url = format!("http://{}/hello", listener.local_addr()?);
//! thread::spawn(move || http::serve(&listener, |request| Response::text(200, format!("you asked for {}", request.path()))));
//!
//! assert_eq!(http::get(&url)?.body(), b"you asked for /hello");
//! # Ok::<(), hata::io::Error>(())
//! ```
//!
//! A message is held whole in memory, except a response made [`with_reader`](Response::with_reader) or
//! [`with_writer`](Response::with_writer).
//! There is no TLS, compression, upgrade or HTTP/2.

#![deny(unsafe_code)]

mod chunked;
mod client;
mod headers;
mod message;
mod server;
mod wire;

pub use client::{Client, get};
pub use headers::Headers;
pub use message::{Request, Response};
pub use server::{Server, serve};

use alloc::vec::Vec;

use crate::io::{self, BufReader, Read, Take, Write};
use crate::net::TcpStream;
use crate::time::{Duration, Instant};

/// All that an idle connection holds. A longer head is gathered elsewhere.
const READ_BUFFER: usize = 2048;
/// A body up to this long is copied after its head, so that they share a packet.
const COALESCE: usize = 16 * 1024;
const STREAM_CHUNK: u64 = 64 * 1024;

/// A connection whose reads share one deadline, so that a peer gains nothing by sending slowly.
struct Timed {
    stream: TcpStream,
    deadline: Option<Instant>,
}

impl Timed {
    fn buffered(stream: TcpStream) -> io::Result<BufReader<Self>> {
        stream.set_nodelay(true)?;
        Ok(BufReader::with_capacity(READ_BUFFER, Self { stream, deadline: None }))
    }

    fn allow(&mut self, time: Duration) {
        self.deadline = Instant::now().checked_add(time);
    }

    fn send(&mut self, mut head: Vec<u8>, body: &[u8]) -> io::Result<()> {
        let (first, rest) = if body.len() <= COALESCE { (body, &[][..]) } else { body.split_at(COALESCE) };
        head.extend_from_slice(first);
        self.stream.write_all(&head)?;
        self.stream.write_all(rest)
    }

    fn stream(&mut self, mut bytes: Vec<u8>, mut body: Take<impl Read>) -> io::Result<()> {
        let mut start = bytes.len();
        bytes.resize(start + body.limit().min(STREAM_CHUNK) as usize, 0);
        loop {
            let end = bytes.len().min(start + body.limit().min(STREAM_CHUNK) as usize);
            body.read_exact(&mut bytes[start..end])?;
            self.stream.write_all(&bytes[..end])?;
            if body.limit() == 0 {
                return Ok(());
            }
            start = 0;
        }
    }
}

impl Read for Timed {
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        self.stream.receive(buf, true, self.deadline)
    }
}
