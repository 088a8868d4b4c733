//! Reading a message off a stream (RFC 9112), for server and client alike.

use alloc::vec::Vec;

use httparse::{EMPTY_HEADER, Header, Status};

use crate::io::{self, BufRead, ErrorKind};

const MAX_HEAD: usize = 16 * 1024;
const MAX_FIELDS: usize = 64;
/// The longest line of a chunk's size, with its extensions.
const MAX_CHUNK_LINE: usize = 256;

/// Why a message was not read.
#[derive(Debug)]
pub(super) enum Fault {
    Io(io::Error),
    /// The status that a server answers with, and the reason in words.
    Bad(u16, &'static str),
}

const MALFORMED: Fault = Fault::Bad(400, "the message is not valid HTTP");
const BAD_CHUNK: Fault = Fault::Bad(400, "a chunk of the body is malformed");
const BODY_TOO_LARGE: Fault = Fault::Bad(413, "the body is too large");

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<httparse::Error> for Fault {
    fn from(error: httparse::Error) -> Self {
        match error {
            httparse::Error::TooManyHeaders => Self::Bad(431, "there are too many headers"),
            _ => MALFORMED,
        }
    }
}

impl From<Fault> for io::Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Io(error) => error,
            Fault::Bad(_, why) => Self::message(ErrorKind::InvalidData, why),
        }
    }
}

/// Where a body ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Length {
    Bytes(usize),
    Chunked,
    /// No header says.
    Unstated,
}

/// What a head says of its body and of the connection.
#[derive(Clone, Copy, Debug)]
pub(super) struct Framing {
    pub(super) length: Length,
    pub(super) keep_alive: bool,
}

impl Framing {
    /// Whatever two parsers could read differently is refused, so that no request can hide inside another.
    pub(super) fn of(fields: &[Header<'_>], minor_version: u8) -> Result<Self, Fault> {
        let (mut length, mut keep_alive, mut close) = (Length::Unstated, minor_version > 0, false);
        for field in fields {
            let value = field.value.trim_ascii();
            let stated = if field.name.eq_ignore_ascii_case("content-length") {
                let digits = str::from_utf8(value).ok().filter(|_| value.iter().all(u8::is_ascii_digit));
                let digits = digits.filter(|digits| !digits.is_empty());
                Length::Bytes(digits.ok_or(Fault::Bad(400, "Content-Length is not a number"))?.parse().unwrap_or(!0))
            } else if field.name.eq_ignore_ascii_case("transfer-encoding") {
                match (value.eq_ignore_ascii_case(b"chunked"), minor_version) {
                    (_, 0) => return Err(Fault::Bad(400, "HTTP/1.0 has no Transfer-Encoding")),
                    (true, _) => Length::Chunked,
                    (false, _) => return Err(Fault::Bad(501, "the only Transfer-Encoding is chunked")),
                }
            } else {
                if field.name.eq_ignore_ascii_case("connection") {
                    let has =
                        |word: &[u8]| value.split(|&b| b == b',').any(|w| w.trim_ascii().eq_ignore_ascii_case(word));
                    (keep_alive, close) = (keep_alive || has(b"keep-alive"), close || has(b"close"));
                }
                continue;
            };
            if core::mem::replace(&mut length, stated) != Length::Unstated {
                return Err(Fault::Bad(400, "the body's length is given twice"));
            }
        }
        Ok(Self { length, keep_alive: keep_alive && !close })
    }
}

/// Room for a parser's fields.
pub(super) fn fields<'a>() -> [Header<'a>; MAX_FIELDS] {
    [EMPTY_HEADER; MAX_FIELDS]
}

fn fill(reader: &mut impl BufRead) -> io::Result<&[u8]> {
    Some(reader.fill_buf()?).filter(|bytes| !bytes.is_empty()).ok_or_else(|| ErrorKind::UnexpectedEof.into())
}

/// The length of a head and what was made of it, or `None` if it is not all there.
pub(super) type Parsed<T> = Result<Option<(usize, T)>, Fault>;

/// Reads until `parse` finds a whole head, and returns what it made.
pub(super) fn read_head<T>(reader: &mut impl BufRead, parse: impl Fn(&[u8]) -> Parsed<T>) -> Result<T, Fault> {
    let mut gathered = Vec::new();
    loop {
        let (before, bytes) = (gathered.len(), fill(reader)?);
        let bytes = &bytes[..bytes.len().min(MAX_HEAD - before)];
        let parsed = if before == 0 { parse(bytes)? } else { None };
        let parsed = match parsed {
            None => {
                gathered.extend_from_slice(bytes);
                // Only the end of a line can end a head, so one that trickles in is not parsed anew for each byte.
                if before > 0 && bytes.contains(&b'\n') { parse(&gathered)? } else { None }
            }
            whole => whole,
        };
        reader.consume(parsed.as_ref().map_or(gathered.len(), |(len, _)| *len) - before);
        match parsed {
            Some((_, head)) => return Ok(head),
            None if gathered.len() < MAX_HEAD => {}
            None if gathered.contains(&b'\n') => return Err(Fault::Bad(431, "the headers are too long")),
            None => return Err(Fault::Bad(414, "the first line is too long")),
        }
    }
}

/// Reads a body of at most `limit` bytes. One of unstated length ends with the stream.
pub(super) fn read_body(reader: &mut impl BufRead, length: Length, limit: usize) -> Result<Vec<u8>, Fault> {
    let mut body = Vec::new();
    match length {
        Length::Bytes(len) => append(reader, &mut body, len, limit)?,
        Length::Unstated => {
            while let len @ 1.. = reader.fill_buf()?.len() {
                append(reader, &mut body, len, limit)?;
            }
        }
        Length::Chunked => {
            while let len @ 1.. = read_chunk_size(reader)? {
                append(reader, &mut body, len, limit)?;
                let mut end = [0; 2];
                reader.read_exact(&mut end)?;
                (&end == b"\r\n").then_some(()).ok_or(BAD_CHUNK)?;
            }
            read_head(reader, |bytes| match httparse::parse_headers(bytes, &mut fields())? {
                Status::Complete((len, _trailers)) => Ok(Some((len, ()))),
                Status::Partial => Ok(None),
            })?;
        }
    }
    Ok(body)
}

/// Refuses a body that is known to be too large, before any of it is read.
pub(super) fn check_length(length: Length, limit: usize) -> Result<(), Fault> {
    if matches!(length, Length::Bytes(len) if len > limit) { Err(BODY_TOO_LARGE) } else { Ok(()) }
}

/// The body grows with what has come, not with what was announced.
fn append(reader: &mut impl BufRead, body: &mut Vec<u8>, mut len: usize, limit: usize) -> Result<(), Fault> {
    check_length(Length::Bytes(len), limit - body.len())?;
    while len > 0 {
        let bytes = fill(reader)?;
        let taken = bytes.len().min(len);
        body.try_reserve(taken).map_err(|_| Fault::Bad(503, "there is no memory for the body"))?;
        body.extend_from_slice(&bytes[..taken]);
        reader.consume(taken);
        len -= taken;
    }
    Ok(())
}

fn read_chunk_size(reader: &mut impl BufRead) -> Result<usize, Fault> {
    let mut line = Vec::new();
    io::Read::take(&mut *reader, MAX_CHUNK_LINE as u64).read_until(b'\n', &mut line)?;
    // httparse reads a line without digits as zero.
    match httparse::parse_chunk_size(&line) {
        Ok(Status::Complete((_, size))) if line[0].is_ascii_hexdigit() => Ok(size.try_into().unwrap_or(!0)),
        _ => Err(BAD_CHUNK),
    }
}
