//! HTTP messages, and the values of settings.

#[path = "../../../kernel/src/settings/units.rs"]
mod units;
#[path = "../../../kernel/src/http/wire.rs"]
#[allow(dead_code)]
mod wire;

use wire::{Framing, Length};

use crate::io::BufRead;
use crate::{Target, however_cut, owned};

const MAX_BODY: usize = 1000;

/// The bodies of the requests in a stream, as far as they are sound.
fn bodies(stream: &mut impl BufRead) -> Vec<Vec<u8>> {
    let head = |bytes: &[u8]| {
        let mut fields = wire::fields();
        let mut request = httparse::Request::new(&mut fields);
        let httparse::Status::Complete(len) = request.parse(bytes)? else { return Ok(None) };
        Ok(Some((len, Framing::of(request.headers, request.version.unwrap())?)))
    };
    let next = || match wire::read_head(stream, head).ok()?.length {
        Length::Unstated => Some(Vec::new()),
        length => wire::read_body(stream, length, MAX_BODY).ok(),
    };
    core::iter::from_fn(next).inspect(|body| assert!(body.len() <= MAX_BODY)).collect()
}

pub const HTTP: Target = Target {
    name: "http",
    check: |input| !however_cut(input, |stream| bodies(stream)).is_empty(),
    seeds: || {
        owned(&[
            b"GET / HTTP/1.0\r\nConnection: keep-alive, close\r\n\r\nGET /a HTTP/1.1\nHost: a\n\n",
            b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 5\r\n\r\nhelloGET / HTTP/1.1\r\n\r\n",
            b"PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n3;x=y\r\nabc\r\nA\r\n0123456789\r\n0\r\nA: b\r\n\r\n",
        ])
    },
};

pub const UNITS: Target = Target {
    name: "units",
    check: |input| {
        let text = String::from_utf8_lossy(input);
        let (size, time) = (units::size(&text), units::duration(&text));
        assert!(size.is_err() || time.is_err() || size == Ok(0), "{text:?} is both a size and a time");
        size.is_ok() || time.is_ok()
    },
    seeds: || owned(&[b"1.5 MiB", b"64k", b"4096", b"10ms", "0.5\u{b5}s".as_bytes()]),
};
