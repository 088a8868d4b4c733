//! Three workloads of the example `bench`, written for `std`. The same source runs on Hata and in the Linux guest.
//!
//! `std_bench std_spawn_join|std_pingpong [SECONDS]` prints a line for each sample, in nanoseconds, and `std_bench http`
//! serves port 80 with a thread for each connection.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc;
use std::time::Instant;
use std::{env, thread};

const MIN_SAMPLES: usize = 4;
const HELLO: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 13\r\n\r\nHello, World!";

fn ns_per(start: Instant, operations: usize) -> f64 {
    start.elapsed().as_nanos() as f64 / operations as f64
}

fn spawn_join() -> f64 {
    const THREADS: usize = 2000;
    let start = Instant::now();
    let sum: usize = (0..THREADS).map(|number| thread::spawn(move || number).join().unwrap()).sum();
    assert_eq!(sum, THREADS * (THREADS - 1) / 2);
    ns_per(start, THREADS)
}

fn pingpong() -> f64 {
    const LAPS: usize = 5000;
    let ((ping, pings), (pong, pongs)) = (mpsc::sync_channel(1), mpsc::sync_channel(1));
    let partner = thread::spawn(move || pings.iter().for_each(|token: usize| pong.send(token + 1).unwrap()));
    let lap = |token| ping.send(token).map(|()| pongs.recv().unwrap()).unwrap();
    lap(0);
    let start = Instant::now();
    assert_eq!((0..LAPS).fold(0, |token, _| lap(token)), LAPS);
    let result = ns_per(start, LAPS);
    drop(ping);
    partner.join().unwrap();
    result
}

fn serve() -> io::Result<()> {
    let listener = TcpListener::bind("0.0.0.0:80")?;
    println!("ready");
    loop {
        let (stream, _) = listener.accept()?;
        thread::spawn(move || connection(stream));
    }
}

/// Answers each request's head, which an empty line ends.
fn connection(mut stream: TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let (mut buffer, mut used) = ([0; 2048], 0);
    loop {
        match buffer[..used].windows(4).position(|four| four == b"\r\n\r\n") {
            Some(_) if !buffer.starts_with(b"GET ") => return Ok(()),
            Some(end) => {
                stream.write_all(HELLO)?;
                buffer.copy_within(end + 4..used, 0);
                used -= end + 4;
            }
            None => match stream.read(&mut buffer[used..])? {
                0 => return Ok(()),
                len => used += len,
            },
        }
    }
}

fn main() -> io::Result<()> {
    let name = env::args().nth(1).unwrap_or_default();
    let seconds: f64 = env::args().nth(2).map_or(Ok(2.0), |seconds| seconds.parse()).map_err(io::Error::other)?;
    let sample = match &*name {
        "std_spawn_join" => spawn_join,
        "std_pingpong" => pingpong,
        "http" => return serve(),
        _ => return Err(io::Error::other("expected std_spawn_join, std_pingpong or http")),
    };
    let start = Instant::now();
    for _ in (0..).take_while(|&taken| taken < MIN_SAMPLES || start.elapsed().as_secs_f64() < seconds) {
        println!("sample {name} {:.2}", thread::spawn(sample).join().expect("the workload failed"));
    }
    Ok(())
}
