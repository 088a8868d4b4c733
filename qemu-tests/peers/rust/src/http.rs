//! Requests and responses.

use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use crate::compute::Hogs;

const HELLO: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 13\r\n\r\nHello, World!";
const GOODBYE: &[u8] = b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 13\r\n\r\nHello, World!";
static MEDIUM: LazyLock<Vec<u8>> = LazyLock::new(|| filled(64 << 10));
static BULK: LazyLock<Vec<u8>> = LazyLock::new(|| filled(1 << 20));
static HOGS: OnceLock<Hogs> = OnceLock::new();
pub const SLEEP: Duration = Duration::from_millis(50);

fn filled(len: usize) -> Vec<u8> {
    [format!("HTTP/1.1 200 OK\r\nContent-Length: {len}\r\n\r\n").into_bytes(), vec![b'x'; len]].concat()
}

pub enum Head {
    Incomplete,
    Malformed,
    Complete { length: usize, keep_alive: bool },
}

/// Whether the answer is to wait for [`SLEEP`].
pub fn sleeps(head: &[u8]) -> bool {
    head.starts_with(b"GET /sleep ")
}

/// The answer to a request whose head `parse_head` has accepted.
pub fn response(head: &[u8], keep_alive: bool) -> &'static [u8] {
    if head.starts_with(b"GET /busy ") {
        HOGS.get_or_init(Hogs::start);
    }
    match keep_alive {
        false => GOODBYE,
        true if head.starts_with(b"GET /64k ") => &MEDIUM,
        true if head.starts_with(b"GET /bulk ") => &BULK,
        true => HELLO,
    }
}

pub fn parse_head(buf: &[u8]) -> Head {
    let (mut length, mut keep_alive) = (0, true);
    while let Some(end) = buf[length..].iter().position(|&b| b == b'\n') {
        let first = length == 0;
        let line = &buf[length..length + end];
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        length += end + 1;
        if first && !(line.starts_with(b"GET ") && line.ends_with(b" HTTP/1.1")) {
            return Head::Malformed;
        }
        if line.is_empty() {
            return Head::Complete { length, keep_alive };
        }
        keep_alive &= !line.eq_ignore_ascii_case(b"connection: close");
    }
    Head::Incomplete
}
