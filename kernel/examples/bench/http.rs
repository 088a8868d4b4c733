//! The `http` workload: a keep-alive server with a thread for each connection, in the same shape as the peers'.

use alloc::vec;
use alloc::vec::Vec;

use hata::io::{self, Read, Write};
use hata::net::{TcpListener, TcpStream};
use hata::sync::LazyLock;
use hata::{println, thread};

use crate::{Method, Workload};

pub const WORKLOADS: &[Workload] = &[Workload { name: "http", method: Method::Hosted(|| serve().unwrap()) }];

const HELLO: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 13\r\n\r\nHello, World!";
const GOODBYE: &[u8] = b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 13\r\n\r\nHello, World!";
static BULK: LazyLock<Vec<u8>> =
    LazyLock::new(|| [&b"HTTP/1.1 200 OK\r\nContent-Length: 1048576\r\n\r\n"[..], &vec![b'x'; 1 << 20]].concat());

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
                stream.write_all(if buf.starts_with(b"GET /bulk ") { &BULK } else { HELLO })?;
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
