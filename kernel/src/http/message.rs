//! Requests and responses.

use alloc::borrow::Cow;
use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

use super::headers::{Headers, is_token};
use crate::io::{self, Read};

/// An HTTP request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub(super) method: String,
    pub(super) target: String,
    pub(super) headers: Headers,
    pub(super) body: Vec<u8>,
}

impl Request {
    /// A request to send. Spaces, control characters and non-ASCII letters in `target` are percent-encoded.
    ///
    /// # Panics
    ///
    /// If `method` is not a single word.
    #[track_caller]
    pub fn new(method: &str, target: &str) -> Self {
        assert!(is_token(method), "{method:?} is not an HTTP method");
        let mut encoded = String::from(if target.starts_with('/') || target == "*" { "" } else { "/" });
        for byte in target.bytes() {
            match byte {
                b'!'..=b'~' => encoded.push(byte.into()),
                _ => encoded += &alloc::format!("%{byte:02X}"),
            }
        }
        Self { method: method.into(), target: encoded, headers: Headers::default(), body: Vec::new() }
    }

    /// Adds a header, as [`Response::with_header`] does.
    #[must_use]
    #[track_caller]
    pub fn with_header(self, name: &str, value: &str) -> Self {
        Self { headers: self.headers.with(name, value), ..self }
    }

    /// Sets the body.
    #[must_use]
    pub fn with_body(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..self }
    }

    /// The method, such as `GET`.
    pub fn method(&self) -> &str {
        &self.method
    }

    /// The path, without the query. It is not percent-decoded.
    pub fn path(&self) -> &str {
        let target = self.target.split_once('?').map_or(&*self.target, |(path, _)| path);
        // A request that was meant for a proxy names the host too (RFC 9112, 3.2.2).
        match target.strip_prefix("http://") {
            Some(rest) => rest.find('/').map_or("/", |start| &rest[start..]),
            None => target,
        }
    }

    /// What follows the `?`. It is not percent-decoded.
    pub fn query(&self) -> Option<&str> {
        self.target.split_once('?').map(|(_, query)| query)
    }

    /// The header fields.
    pub fn headers(&self) -> &Headers {
        &self.headers
    }

    /// The whole body.
    pub fn body(&self) -> &[u8] {
        &self.body
    }
}

/// An HTTP response.
#[derive(Debug)]
pub struct Response {
    pub(super) status: u16,
    pub(super) headers: Headers,
    pub(super) body: Body,
}

pub(super) enum Body {
    Whole(Cow<'static, [u8]>),
    Streamed(u64, Box<dyn Read + Send>),
    Written(super::chunked::Producer),
}

impl Body {
    pub(super) const EMPTY: Self = Self::Whole(Cow::Borrowed(&[]));

    pub(super) fn len(&self) -> Option<u64> {
        match self {
            Self::Whole(bytes) => Some(bytes.len() as u64),
            Self::Streamed(len, _) => Some(*len),
            Self::Written(_) => None,
        }
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.len() {
            Some(len) => write!(f, "{len} bytes"),
            None => f.write_str("yet to be written"),
        }
    }
}

impl Response {
    /// A response with no headers or body.
    ///
    /// # Panics
    ///
    /// If `status` is not from 200 to 599.
    #[track_caller]
    pub fn new(status: u16) -> Self {
        assert!((200..600).contains(&status), "{status} is not a final HTTP status");
        Self { status, headers: Headers::default(), body: Body::EMPTY }
    }

    /// A response of plain text.
    #[track_caller]
    pub fn text(status: u16, text: impl Into<Cow<'static, str>>) -> Self {
        let body = match text.into() {
            Cow::Borrowed(text) => Cow::Borrowed(text.as_bytes()),
            Cow::Owned(text) => Cow::Owned(text.into_bytes()),
        };
        Self::new(status).with_header("Content-Type", "text/plain; charset=utf-8").with_body(body)
    }

    /// Adds a header. Control characters in `value` become spaces. `Content-Length` and `Transfer-Encoding` are ignored,
    /// since they follow from the body.
    ///
    /// # Panics
    ///
    /// If `name` is not a single word.
    #[must_use]
    #[track_caller]
    pub fn with_header(self, name: &str, value: &str) -> Self {
        Self { headers: self.headers.with(name, value), ..self }
    }

    /// Sets the body.
    #[must_use]
    pub fn with_body(self, body: impl Into<Cow<'static, [u8]>>) -> Self {
        Self { body: Body::Whole(body.into()), ..self }
    }

    /// Takes the body from the first `len` bytes of `reader`, a part at a time as it is sent. If the reader fails or
    /// ends early, the connection is closed, which tells the client.
    #[must_use]
    pub fn with_reader(self, len: u64, reader: impl Read + Send + 'static) -> Self {
        Self { body: Body::Streamed(len, Box::new(reader)), ..self }
    }

    /// Has `write` produce the body, of any length, as it is sent. What it writes is buffered until it flushes. If it
    /// fails, the connection is closed, which tells a client of HTTP/1.1.
    #[must_use]
    pub fn with_writer(self, write: impl FnOnce(&mut dyn io::Write) -> io::Result<()> + Send + 'static) -> Self {
        Self { body: Body::Written(Box::new(write)), ..self }
    }

    /// The status, such as 200.
    pub fn status(&self) -> u16 {
        self.status
    }

    /// The header fields.
    pub fn headers(&self) -> &Headers {
        &self.headers
    }

    /// The whole body, or nothing if it is to come from a reader or a writer.
    pub fn body(&self) -> &[u8] {
        match &self.body {
            Body::Whole(bytes) => bytes,
            Body::Streamed(..) | Body::Written(_) => &[],
        }
    }
}

/// Whether a response with this status may have a body (RFC 9112, 6.3).
pub(super) fn has_body(status: u16) -> bool {
    !matches!(status, 100..200 | 204 | 304)
}

/// The usual words for a status. They may be empty (RFC 9112, 4).
pub(super) fn reason(status: u16) -> &'static str {
    match status {
        200 => "OK",
        201 => "Created",
        204 => "No Content",
        206 => "Partial Content",
        301 => "Moved Permanently",
        302 => "Found",
        304 => "Not Modified",
        400 => "Bad Request",
        403 => "Forbidden",
        404 => "Not Found",
        405 => "Method Not Allowed",
        408 => "Request Timeout",
        413 => "Content Too Large",
        414 => "URI Too Long",
        416 => "Range Not Satisfiable",
        417 => "Expectation Failed",
        431 => "Request Header Fields Too Large",
        500 => "Internal Server Error",
        501 => "Not Implemented",
        502 => "Bad Gateway",
        503 => "Service Unavailable",
        504 => "Gateway Timeout",
        _ => "",
    }
}
