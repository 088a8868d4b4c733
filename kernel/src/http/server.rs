//! The server.

use alloc::format;
use alloc::sync::Arc;
use alloc::vec::Vec;

use httparse::Status;

use super::message::{Body, has_body, reason};
use super::wire::{self, Fault, Framing, Length, Parsed};
use super::{Headers, Request, Response, Timed};
use crate::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use crate::net::{TcpListener, TcpStream};
use crate::panic::{AssertUnwindSafe, catch_unwind};
use crate::thread::Builder;
use crate::time::Duration;

/// Serves with the default limits. See [`Server::serve`].
pub fn serve(listener: &TcpListener, handler: impl Fn(&Request) -> Response + Send + Sync + 'static) -> io::Result<()> {
    Server::default().serve(listener, handler)
}

/// A server's limits. A head may have 16 KiB and 64 fields; past those the answer is 414 or 431.
#[derive(Clone, Copy, Debug)]
pub struct Server {
    max_body: usize,
    request_timeout: Duration,
    idle_timeout: Duration,
}

impl Default for Server {
    fn default() -> Self {
        Self { max_body: 1 << 20, request_timeout: Duration::from_secs(30), idle_timeout: Duration::from_secs(120) }
    }
}

/// A request, and how to answer it.
struct Head {
    request: Request,
    framing: Framing,
    minor_version: u8,
}

impl Server {
    /// The longest request body; past it the answer is 413. The default is 1 MiB.
    #[must_use]
    pub fn max_body(self, max_body: usize) -> Self {
        Self { max_body, ..self }
    }

    /// How long a request may take from its first byte to its last; past it the answer is 408. A client that stops
    /// reading for this long is dropped. The default is 30 s.
    #[must_use]
    pub fn request_timeout(self, request_timeout: Duration) -> Self {
        Self { request_timeout, ..self }
    }

    /// How long a connection is kept between requests. The default is 120 s.
    #[must_use]
    pub fn idle_timeout(self, idle_timeout: Duration) -> Self {
        Self { idle_timeout, ..self }
    }

    /// Answers each request with what `handler` returns, on a thread for each connection, until the listener is closed.
    ///
    /// The answer to `HEAD` is sent without its body. A handler that panics gives 500. A connection for which there is
    /// no thread is closed.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Cancelled`] if the calling thread is interrupted. Open connections go on.
    pub fn serve(
        self,
        listener: &TcpListener,
        handler: impl Fn(&Request) -> Response + Send + Sync + 'static,
    ) -> io::Result<()> {
        let handler: Arc<dyn Fn(&Request) -> Response + Send + Sync> = Arc::new(handler);
        loop {
            let (stream, handler) = match listener.accept() {
                Ok((stream, _)) => (stream, Arc::clone(&handler)),
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => return Ok(()),
                Err(error) => return Err(error),
            };
            // An error there means that the client has gone.
            _ = Builder::new().spawn(move || _ = self.converse(stream, &*handler));
        }
    }

    fn converse(self, stream: TcpStream, handler: &dyn Fn(&Request) -> Response) -> io::Result<()> {
        stream.set_write_timeout(Some(self.request_timeout.max(Duration::from_nanos(1))))?;
        let mut connection = Timed::buffered(stream)?;
        loop {
            connection.get_mut().allow(self.idle_timeout);
            if connection.fill_buf()?.is_empty() || !self.exchange(&mut connection, handler)? {
                return Ok(());
            }
        }
    }

    /// Answers one request, and returns whether another may follow. Its frame is gone while the connection idles.
    #[inline(never)]
    fn exchange(&self, connection: &mut BufReader<Timed>, handler: &dyn Fn(&Request) -> Response) -> io::Result<bool> {
        connection.get_mut().allow(self.request_timeout);
        let refusal = |status, why| (Response::text(status, format!("{why}\n")), None);
        let (response, head) = match self.read_request(connection) {
            Ok(head) => match catch_unwind(AssertUnwindSafe(|| handler(&head.request))) {
                Ok(response) => (response, Some(head)),
                Err(_) => (Response::text(500, "the handler panicked\n"), Some(head)),
            },
            Err(Fault::Bad(status, why)) => refusal(status, why),
            Err(Fault::Io(error)) => match error.kind() {
                ErrorKind::TimedOut => refusal(408, "the request took too long"),
                ErrorKind::UnexpectedEof => refusal(400, "the request is cut short"),
                _ => return Err(error),
            },
        };
        let closes = response.headers.get("connection").is_some_and(|value| value.eq_ignore_ascii_case("close"));
        let in_chunks = head.as_ref().is_some_and(|head| head.minor_version > 0);
        let has_end = in_chunks || response.body.len().is_some();
        let keep_alive = !closes && has_end && head.as_ref().is_some_and(|head| head.framing.keep_alive);
        let mut bytes = Vec::with_capacity(256);
        write!(bytes, "HTTP/1.1 {} {}\r\n", response.status, reason(response.status))?;
        response.headers.to_send().for_each(|line| bytes.extend_from_slice(line.as_bytes()));
        match response.body.len() {
            _ if !has_body(response.status) => {}
            Some(len) => write!(bytes, "Content-Length: {len}\r\n")?,
            None if in_chunks => bytes.extend_from_slice(b"Transfer-Encoding: chunked\r\n"),
            None => {}
        }
        bytes.extend_from_slice(match &head {
            _ if !keep_alive && !closes => b"Connection: close\r\n\r\n",
            Some(Head { minor_version: 0, .. }) if keep_alive => b"Connection: keep-alive\r\n\r\n",
            _ => b"\r\n",
        });
        let with_body = has_body(response.status) && head.is_none_or(|head| head.request.method != "HEAD");
        match if with_body { response.body } else { Body::EMPTY } {
            Body::Whole(body) => connection.get_mut().send(bytes, &body)?,
            Body::Streamed(len, reader) => connection.get_mut().stream(bytes, reader.take(len))?,
            Body::Written(produce) => super::chunked::send(&connection.get_ref().stream, bytes, produce, in_chunks)?,
        }
        Ok(keep_alive)
    }

    #[inline(never)]
    fn read_request(&self, connection: &mut BufReader<Timed>) -> Result<Head, Fault> {
        let mut head = wire::read_head(connection, parse)?;
        let length = head.framing.length;
        if length != Length::Unstated {
            wire::check_length(length, self.max_body)?;
            match head.request.headers.get("expect").filter(|_| head.minor_version > 0) {
                Some(wish) if wish.eq_ignore_ascii_case("100-continue") => {
                    connection.get_mut().stream.write_all(b"HTTP/1.1 100 Continue\r\n\r\n")?;
                }
                Some(_) => return Err(Fault::Bad(417, "the only expectation is 100-continue")),
                None => {}
            }
            head.request.body = wire::read_body(connection, length, self.max_body)?;
        }
        Ok(head)
    }
}

fn parse(bytes: &[u8]) -> Parsed<Head> {
    let mut fields = wire::fields();
    let mut parsed = httparse::Request::new(&mut fields);
    let (Status::Complete(len), Some(method), Some(target), Some(minor_version)) =
        (parsed.parse(bytes)?, parsed.method, parsed.path, parsed.version)
    else {
        return Ok(None);
    };
    let hosts = parsed.headers.iter().filter(|field| field.name.eq_ignore_ascii_case("host")).count();
    if hosts > 1 || (hosts == 0 && minor_version > 0) {
        return Err(Fault::Bad(400, "a request has one Host header"));
    }
    let (framing, headers) = (Framing::of(parsed.headers, minor_version)?, Headers::parsed(parsed.headers));
    let request = Request { method: method.into(), target: target.into(), headers, body: Vec::new() };
    Ok(Some((len, Head { request, framing, minor_version })))
}
