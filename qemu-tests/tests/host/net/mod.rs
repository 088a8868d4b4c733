//! The network, against three kinds of peer: QEMU's user networking, a scripted host, and Linux behind a tap device.

mod demo;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
mod namespace;
mod parsers;
mod peer;
mod recovery;
mod scripted;
mod services;
mod user;

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use qemu_tests::*;

/// No test waits longer than this for any one thing.
const PATIENCE: Duration = Duration::from_secs(60);

/// The ports of the guest program `netprobe`.
const ECHO: u16 = 7000;
const STREAM: u16 = 100;
const CONTROL: u16 = 1000;

/// The bytes that `netprobe` sends and expects.
fn pattern(len: usize) -> Vec<u8> {
    const PERIOD: usize = 65_521;
    let mut bytes = (0..PERIOD).map(|index| (index ^ (index >> 8)) as u8).collect::<Vec<_>>().repeat(len / PERIOD + 1);
    bytes.truncate(len);
    bytes
}

/// One number of `netprobe`'s answer to `stats`.
fn counter(stats: &str, name: &str) -> Result<usize> {
    let (_, rest) = stats.split_once(&format!(" {name}: ")).with_context(|| format!("no {name} in {stats:?}"))?;
    Ok(rest.split([',', ' ']).next().unwrap_or(rest).parse()?)
}

fn eventually(what: &str, mut done: impl FnMut() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !done()? {
        ensure!(start.elapsed() < PATIENCE, "it never came true that {what}");
        thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}

fn connect(address: impl Into<SocketAddr>) -> Result<TcpStream> {
    let stream = TcpStream::connect_timeout(&address.into(), PATIENCE)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.set_write_timeout(Some(PATIENCE))?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

/// Sends `request` and the end of the stream, and returns all that comes back.
fn exchange(address: impl Into<SocketAddr>, request: &[u8]) -> Result<Vec<u8>> {
    let (stream, mut answer) = (connect(address)?, Vec::new());
    thread::scope(|scope| {
        let writer = scope.spawn(|| (&stream).write_all(request).and_then(|()| stream.shutdown(Shutdown::Write)));
        (&stream).read_to_end(&mut answer).and(writer.join().expect("the writer does not panic"))
    })?;
    Ok(answer)
}

/// One round trip to an echo service.
fn echo_once(mut stream: &TcpStream) -> Result<()> {
    let mut answer = [0; 4];
    stream.write_all(b"ping")?;
    stream.read_exact(&mut answer)?;
    ensure!(&answer == b"ping", "the echo was {answer:?}");
    Ok(())
}

/// Moves `len` bytes to `netprobe` and as many from it, and checks each.
fn transfer_both_ways(address: impl Into<SocketAddr> + Copy, len: usize) -> Result<()> {
    let data = pattern(len);
    let counted = exchange(address, &[b"count now\n", &data[..]].concat())?;
    ensure!(counted == len.to_string().as_bytes(), "the guest counted {:?}", String::from_utf8_lossy(&counted));
    ensure!(exchange(address, format!("send {len}\n").as_bytes())? == data, "the download is damaged");
    Ok(())
}

/// Runs wrk for a second, and checks that every request was answered well.
fn wrk(url: &str, connections: usize) -> Result<()> {
    let report =
        output_of(tool("wrk", "wrk")?.args(["-t1", "-d1s", &format!("-c{connections}"), "--timeout=60s", url]))?;
    let is_clean = !report.contains("Socket errors") && !report.contains("Non-2xx") && !report.contains(" 0 requests");
    ensure!(is_clean, "{report}");
    Ok(())
}

pub fn curl(args: &[&str]) -> Result<String> {
    output_of(tool("curl", "curl")?.args(["--silent", "--show-error", "--noproxy", "*", "--max-time", "60"]).args(args))
}
