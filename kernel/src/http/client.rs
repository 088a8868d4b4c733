//! The client.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use httparse::Status;

use super::message::{Body, has_body};
use super::wire::{self, Framing, Length, Parsed};
use super::{Headers, Request, Response, Timed};
use crate::io::{self, BufReader, ErrorKind, Write};
use crate::net::TcpStream;
use crate::time::{Duration, Instant};

const SCHEME: &str = "http://";
const DEFAULT_PORT: u16 = 80;

/// Fetches `http://HOST[:PORT]/PATH` over a connection of its own, with a [`Client`]'s default limits.
pub fn get(url: &str) -> io::Result<Response> {
    let url = url.trim();
    let Some((_, rest)) = url.split_at_checked(SCHEME.len()).filter(|(scheme, _)| scheme.eq_ignore_ascii_case(SCHEME))
    else {
        return Err(io::Error::new(ErrorKind::InvalidInput, format!("{url:?} does not start with {SCHEME}")));
    };
    let rest = rest.split_once('#').map_or(rest, |(rest, _)| rest);
    let (host, target) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    Client::new(host).send(&Request::new("GET", target).with_header("Connection", "close"))
}

/// Sends requests to one server, and keeps the connection between them where it can.
pub struct Client {
    host: String,
    timeout: Duration,
    max_body: usize,
    connection: Option<BufReader<Timed>>,
}

impl Client {
    /// A client of `HOST` or `HOST:PORT`. It connects when it first sends.
    pub fn new(host: &str) -> Self {
        Self { host: host.trim().into(), timeout: Duration::from_secs(30), max_body: 16 << 20, connection: None }
    }

    /// How long connecting may take, and how long the response. The default is 30 s.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// The longest response body. The default is 16 MiB.
    #[must_use]
    pub fn max_body(self, max_body: usize) -> Self {
        Self { max_body, ..self }
    }

    /// Sends a request, and parks until the whole response has come. A request is never sent twice, and a redirect is
    /// not followed.
    ///
    /// # Errors
    ///
    /// Those of the connection, and [`ErrorKind::InvalidData`] for a response that is malformed or too large. The next
    /// request makes a new connection.
    pub fn send(&mut self, request: &Request) -> io::Result<Response> {
        // What a server sends between responses can only be a farewell.
        let kept =
            self.connection.take().filter(|kept| kept.buffer().is_empty() && !kept.get_ref().stream.is_readable());
        let mut connection = kept.map_or_else(|| self.connect(), Ok)?;
        let mut head = Vec::new();
        write!(head, "{} {} HTTP/1.1\r\n", request.method, request.target)?;
        if request.headers.get("host").is_none() {
            write!(head, "Host: {}\r\n", self.host)?;
        }
        request.headers.to_send().for_each(|line| head.extend_from_slice(line.as_bytes()));
        if !request.body.is_empty() || !matches!(request.method(), "GET" | "HEAD") {
            write!(head, "Content-Length: {}\r\n", request.body.len())?;
        }
        head.extend_from_slice(b"\r\n");
        connection.get_mut().send(head, &request.body)?;

        connection.get_mut().allow(self.timeout);
        let (mut response, mut framing) = wire::read_head(&mut connection, parse)?;
        while response.status < 200 {
            (response, framing) = wire::read_head(&mut connection, parse)?;
        }
        if has_body(response.status) && request.method != "HEAD" {
            response = response.with_body(wire::read_body(&mut connection, framing.length, self.max_body)?);
            framing.keep_alive &= framing.length != Length::Unstated;
        }
        self.connection = framing.keep_alive.then_some(connection);
        Ok(response)
    }

    fn connect(&self) -> io::Result<BufReader<Timed>> {
        let deadline = Instant::now().checked_add(self.timeout);
        let stream = match self.host.contains(':') {
            true => TcpStream::connect_by(&self.host, deadline)?,
            false => TcpStream::connect_by((self.host.as_str(), DEFAULT_PORT), deadline)?,
        };
        stream.set_write_timeout(Some(self.timeout))?;
        Timed::buffered(stream)
    }
}

fn parse(bytes: &[u8]) -> Parsed<(Response, Framing)> {
    let mut fields = wire::fields();
    let mut parsed = httparse::Response::new(&mut fields);
    let (Status::Complete(len), Some(status), Some(minor_version)) =
        (parsed.parse(bytes)?, parsed.code, parsed.version)
    else {
        return Ok(None);
    };
    let response = Response { status, headers: Headers::parsed(parsed.headers), body: Body::EMPTY };
    Ok(Some((len, (response, Framing::of(parsed.headers, minor_version)?))))
}
