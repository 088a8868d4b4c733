//! Sockets over loopback, files, and the echo server that the host loads through the card.

use alloc::string::String;
use alloc::{format, vec};
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use core::time::Duration;

use fastrand::Rng;

use crate::api::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use crate::api::net::{Shutdown, TcpListener, TcpStream, UdpSocket};
use crate::api::{fs, thread};
use crate::round::{assert_pattern, catch, crew, dawdle, is_starvation, message, moment, must, pattern, starve};
use crate::weather::Forecast;

const ECHO_PORT: u16 = 7;
/// A client from outside connects here once it has stopped loading the echo server.
const FAREWELL_PORT: u16 = 9;
const FOLDER: &str = "/stress";

static HAS_OUTSIDE_CLIENT: AtomicBool = AtomicBool::new(false);

pub struct Echo {
    acceptor: thread::JoinHandle<()>,
    farewell: TcpListener,
}

impl Echo {
    pub fn start() -> Self {
        let listener = must(TcpListener::bind(("0.0.0.0", ECHO_PORT)));
        let serve = move || {
            let (stream, client) = must(listener.accept());
            HAS_OUTSIDE_CLIENT.fetch_or(!client.ip().is_loopback(), Relaxed);
            must(thread::Builder::new().spawn(move || io::copy(&mut &stream, &mut &stream)));
        };
        let acceptor = thread::spawn(move || {
            loop {
                catch(&serve).unwrap_or_else(|cause| assert!(is_starvation(&cause), "{}", message(&cause)));
            }
        });
        Self { acceptor, farewell: must(TcpListener::bind(("0.0.0.0", FAREWELL_PORT))) }
    }

    /// Shows that the network's threads have survived, and waits for the outside load to end.
    pub fn finish(self) {
        assert!(!self.acceptor.is_finished());
        tcp(&mut Rng::with_seed(0));
        if HAS_OUTSIDE_CLIENT.load(Relaxed) {
            must(self.farewell.accept());
        }
    }
}

/// Bytes come back from the echo server whole and in order, however they are cut up.
pub fn tcp(rng: &mut Rng) {
    let (bits, seed, forecast) = (rng.u32(4..18), rng.u64(..), Forecast::now());
    let (bytes, stream) = (pattern(rng.usize(..1 << bits), seed), must(TcpStream::connect(("127.0.0.1", ECHO_PORT))));
    // A server that starves hangs up early.
    let cut_short = |what: &dyn core::fmt::Debug| match forecast.excuses_starvation() {
        true => starve(),
        false => panic!("the echo was cut short: {what:?}"),
    };
    crew(rng, 2, |index, rng| {
        if index == 0 {
            let wrote = catch(|| {
                let mut pieces = bytes.chunks(rng.usize(bytes.len() / 20 + 1..bytes.len() + 2));
                pieces.try_for_each(|piece| (dawdle(rng), (&stream).write_all(piece)).1)
            });
            let shut = stream.shutdown(Shutdown::Write);
            let wrote = wrote.unwrap_or_else(|cause| crate::api::panic::resume_unwind(cause));
            return wrote.and(shut).unwrap_or_else(|error| cut_short(&error));
        }
        // If this thread starves, the writer must not wait for it.
        let read = catch(|| read_all(&stream, bytes.len(), rng));
        let _ = stream.shutdown(Shutdown::Both);
        match read.unwrap_or_else(|cause| crate::api::panic::resume_unwind(cause)) {
            Ok(echo) if echo.len() == bytes.len() => assert_pattern(&echo, seed),
            short => cut_short(&short.map(|echo| echo.len())),
        }
    });
}

fn read_all(mut stream: &TcpStream, expected: usize, rng: &mut Rng) -> io::Result<vec::Vec<u8>> {
    let (mut echo, mut buffer) = (vec::Vec::new(), [0; 5000]);
    loop {
        stream.set_read_timeout(rng.bool().then(|| moment(rng) + Duration::from_micros(1)))?;
        match stream.read(&mut buffer[..rng.usize(1 + expected.min(50_000) / 20..5000)]) {
            Ok(0) => return Ok(echo),
            Ok(count) => echo.extend_from_slice(&buffer[..count]),
            Err(error) if matches!(error.kind(), ErrorKind::TimedOut | ErrorKind::WouldBlock) => {}
            Err(error) => return Err(error),
        }
    }
}

/// Over loopback a datagram is lost only for want of memory.
pub fn udp(rng: &mut Rng) {
    let (sockets, forecast) = ([(); 2].map(|()| must(UdpSocket::bind("127.0.0.1:0"))), Forecast::now());
    let seed = rng.u64(..);
    crew(rng, 2, |index, rng| {
        let (socket, peer, mut buffer) = (&sockets[index], must(sockets[1 - index].local_addr()), [0; 1472]);
        must(socket.set_read_timeout(Some(Duration::from_millis(20))));
        for _ in 0..8 {
            must(socket.send_to(&pattern(rng.usize(..=buffer.len()), seed), peer));
            let (count, from) = loop {
                match socket.recv_from(&mut buffer) {
                    Err(error) if !matches!(error.kind(), ErrorKind::TimedOut | ErrorKind::WouldBlock) => {
                        must(Err(error))
                    }
                    Err(_) if forecast.excuses_starvation() => starve(),
                    Err(_) => {}
                    Ok(received) => break received,
                }
            };
            assert_eq!(from, peer);
            assert_pattern(&buffer[..count], seed);
        }
    });
}

/// Files in one folder are written, changed, renamed and removed side by side.
pub fn files(rng: &mut Rng) {
    static NAMES: AtomicU64 = AtomicU64::new(0);
    let name = || format!("{FOLDER}/a file with the number {}", NAMES.fetch_add(1, Relaxed));
    must(fs::create_dir_all(FOLDER));
    let count = rng.usize(1..4);
    crew(rng, count, |_, rng| {
        let (paths, seed) = (Scratch([name(), name()]), rng.u64(..));
        let ([path, moved], mut model) = (&paths.0, pattern(rng.usize(1..30_000), seed));
        must(fs::write(path, &model));
        let mut file = must(fs::File::options().write(true).open(path));
        let place = rng.usize(..model.len());
        let patch = pattern(rng.usize(..=model.len() - place), !seed);
        model[place..][..patch.len()].copy_from_slice(&patch);
        must(file.seek(SeekFrom::Start(place as u64)));
        must(file.write_all(&patch));
        model.resize(rng.usize(..30_000), 0);
        must(file.set_len(model.len() as u64));
        if rng.u8(..8) == 0 {
            must(file.sync_all());
        }
        drop(file);
        must(fs::rename(path, moved));
        assert!(must(fs::read(moved)) == model && !must(fs::exists(path)), "{moved} differs");
        must(fs::remove_file(moved));
    });
}

/// Paths whose files are removed, if that can be done, when a round starves.
struct Scratch([String; 2]);

impl Drop for Scratch {
    fn drop(&mut self) {
        if thread::panicking() {
            self.0.iter().for_each(|path| drop(fs::remove_file(path)));
        }
    }
}

/// The cache keeps what it takes, a sixteenth of RAM, so let it take that before memory is counted.
pub fn fill_file_cache() {
    if fs::exists(FOLDER).is_ok_and(|exists| exists) {
        let path = format!("{FOLDER}/ballast");
        must(must(fs::File::create(&path)).set_len(hata::diag::memory().total_bytes.min(1 << 30) as u64 / 16));
        must(fs::remove_file(path));
    }
}

pub fn remove_files() {
    if fs::exists(FOLDER).is_ok_and(|exists| exists) {
        must(fs::remove_dir_all(FOLDER));
    }
}
