//! The sockets and HTTP as a program sees them, over loopback.

#![no_std]
#![no_main]

extern crate alloc;

mod exhaustion;
mod http;
mod tcp;
mod udp;
mod waiting;

use alloc::vec::Vec;

use hata::io::{self, ErrorKind};
use hata::net::{TcpListener, TcpStream};
use hata::thread;
use hata::time::Duration;

const ANY_PORT: &str = "127.0.0.1:0";
/// Long enough, as a rule, for another thread to reach its wait. No test fails if it has not.
const MOMENT: Duration = Duration::from_millis(20);

/// The two ends of a new connection.
fn pair() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind(ANY_PORT).unwrap();
    (TcpStream::connect(listener.local_addr().unwrap()).unwrap(), listener.accept().unwrap().0)
}

fn kind<T>(result: io::Result<T>) -> Option<ErrorKind> {
    result.err().map(|error| error.kind())
}

/// Bytes in which a lost, repeated or moved stretch shows.
fn pattern(len: usize) -> Vec<u8> {
    (0..len.div_ceil(4) as u32).flat_map(|word| word.wrapping_mul(0x9E37_79B1).to_le_bytes()).take(len).collect()
}

/// Waits until `done`, for as long as the test may run.
fn eventually(mut done: impl FnMut() -> bool) {
    while !done() {
        thread::sleep(Duration::from_millis(5)).unwrap();
    }
}
