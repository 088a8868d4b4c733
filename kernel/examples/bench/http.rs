//! The `http` workload: a keep-alive server with a thread for each connection, in the same shape as the peers'.

use alloc::vec::Vec;
use alloc::{format, vec};
use core::hint::black_box;

use hata::io::{self, Read, Write};
use hata::net::{TcpListener, TcpStream};
use hata::sync::{LazyLock, OnceLock};
use hata::time::Duration;
use hata::{println, thread};

use crate::compute::leaf;
use crate::{Method, Workload, cores};

pub const WORKLOADS: &[Workload] = &[Workload { name: "http", method: Method::Hosted(|| serve().unwrap()) }];

const HELLO: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 13\r\n\r\nHello, World!";
const GOODBYE: &[u8] = b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 13\r\n\r\nHello, World!";
static MEDIUM: LazyLock<Vec<u8>> = LazyLock::new(|| filled(64 << 10));
static BULK: LazyLock<Vec<u8>> = LazyLock::new(|| filled(1 << 20));
static HOGS: OnceLock<()> = OnceLock::new();
const SLEEP: Duration = Duration::from_millis(50);

fn filled(len: usize) -> Vec<u8> {
    [format!("HTTP/1.1 200 OK\r\nContent-Length: {len}\r\n\r\n").into_bytes(), vec![b'x'; len]].concat()
}

fn start_hogs() {
    for _ in 0..2 * cores() {
        thread::spawn(|| {
            loop {
                black_box(leaf(black_box(0)));
            }
        });
    }
}

fn response(head: &[u8]) -> io::Result<&'static [u8]> {
    match () {
        () if head.starts_with(b"GET /64k ") => return Ok(&MEDIUM),
        () if head.starts_with(b"GET /bulk ") => return Ok(&BULK),
        () if head.starts_with(b"GET /sleep ") => thread::sleep(SLEEP)?,
        () if head.starts_with(b"GET /busy ") => *HOGS.get_or_init(start_hogs),
        () => {}
    }
    Ok(HELLO)
}

fn serve() -> io::Result<()> {
    let listener = TcpListener::bind("0.0.0.0:80")?;
    println!("ready");
    loop {
        let (stream, _) = listener.accept()?;
        thread::spawn(move || connection(stream));
    }
}

fn connection(mut stream: TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let (mut buf, mut used) = ([0; 2048], 0);
    loop {
        match parse_head(&buf[..used]) {
            Head::Malformed => return Ok(()),
            Head::Incomplete => match stream.read(&mut buf[used..])? {
                0 => return Ok(()),
                len => used += len,
            },
            Head::Complete { keep_alive: false, .. } => return stream.write_all(GOODBYE),
            Head::Complete { length, .. } => {
                stream.write_all(response(&buf)?)?;
                buf.copy_within(length..used, 0);
                used -= length;
            }
        }
    }
}

enum Head {
    Incomplete,
    Malformed,
    Complete { length: usize, keep_alive: bool },
}

fn parse_head(buf: &[u8]) -> Head {
    let (mut length, mut keep_alive) = (0, true);
    for line in buf.split_inclusive(|&byte| byte == b'\n') {
        let first = length == 0;
        length += line.len();
        let Some(line) = line.strip_suffix(b"\n") else { break };
        let line = line.strip_suffix(b"\r").unwrap_or(line);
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
