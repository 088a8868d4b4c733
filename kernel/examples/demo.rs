//! Parks, sleeps and joins a million threads, and then serves HTTP on port 80 with a thread for each connection.
//!
//! `cargo run`, then `curl localhost:8080/`, `/sleep/1000` or `/block/0`. An argument sets the number of threads.
//! `/live` draws the carriers at work in a browser, and `/crowd/1000000` gives them the million threads again.

#![no_std]
#![no_main]

extern crate alloc;

use alloc::sync::Arc;
use alloc::vec::Vec;
use alloc::{format, vec};

use hata::block::Disk;
use hata::http::{self, Request, Response};
use hata::io::{self, ErrorKind};
use hata::net::TcpListener;
use hata::sync::Latch;
use hata::time::{Duration, Instant};
use hata::{diag, env, println, thread};

const THREADS: usize = 1_000_000;
const NAP: Duration = Duration::from_secs(1);
/// Time enough to dump the threads of `/park/N`.
const LONG_NAP: Duration = Duration::from_secs(60);
const BLOCK_BYTES: usize = 4096;

#[hata::main]
fn main() -> io::Result<()> {
    let threads = env::args().nth(1).map_or(Ok(THREADS), |count| count.replace(['_', ','], "").parse());
    crowd(threads.map_err(|_| io::Error::message(ErrorKind::InvalidInput, "the argument is a number of threads"))?)?;

    let listener = TcpListener::bind("0.0.0.0:80")?;
    println!("listening on port 80 for /, /live, /sleep/MS, /block/N, /crowd/N and /park/N; Ctrl-C stops");
    http::serve(&listener, answer)
}

/// Has `wanted` threads alive at once, or as many as fit, and says how many slept.
fn crowd(wanted: usize) -> io::Result<usize> {
    println!("starting {wanted} threads, which wait for each other and then sleep for {NAP:?}");
    let (start, free, before) = (Instant::now(), diag::memory().free_bytes, diag::carriers());
    let latches = Arc::new((Latch::new(wanted), Latch::new(1)));
    let mut threads = Vec::new();
    while threads.len() < wanted && threads.try_reserve(1).is_ok() {
        let latches = Arc::clone(&latches);
        let Ok(thread) = thread::Builder::new().spawn(move || {
            let (arrived, gate) = &*latches;
            arrived.count_down();
            gate.wait().and_then(|()| thread::sleep(NAP)).is_ok()
        }) else {
            break;
        };
        threads.push(thread);
    }
    let (count, (arrived, gate)) = (threads.len(), &*latches);
    if count < wanted {
        println!("only {count} fit in this much memory");
        (count..wanted).for_each(|_| arrived.count_down());
    }
    arrived.wait()?;
    let bytes = free.saturating_sub(diag::memory().free_bytes) / count.max(1);
    println!("all {count} parked after {:.2?}, at {bytes} bytes per thread", start.elapsed());

    gate.count_down();
    let joined = threads.into_iter().filter_map(|thread| thread.join().ok()).filter(|&slept| slept).count();
    println!("{joined} slept and joined after {:.2?}", start.elapsed());
    let mounts: Vec<_> = diag::carriers().iter().zip(&before).map(|(now, then)| now.mounts - then.mounts).collect();
    let total = mounts.iter().sum::<usize>().max(1);
    for (carrier, mounts) in mounts.iter().enumerate() {
        println!("carrier {carrier}: {:.1}% of the mounts", 100.0 * *mounts as f64 / total as f64);
    }
    Ok(joined)
}

fn answer(request: &Request) -> Response {
    if !matches!(request.method(), "GET" | "HEAD") {
        return Response::text(405, "only GET and HEAD are served\n").with_header("Allow", "GET, HEAD");
    }
    let (route, number) = request.path().rsplit_once('/').unwrap_or(("?", ""));
    match (route, number.parse()) {
        ("", _) if number.is_empty() => Response::text(200, "Hello from a virtual thread!\n"),
        ("/sleep", Ok(milliseconds)) => match thread::sleep(Duration::from_millis(milliseconds)) {
            Ok(()) => Response::text(200, format!("slept for {milliseconds} ms\n")),
            Err(_) => Response::text(503, "interrupted\n"),
        },
        ("/block", Ok(block)) => read_block(block),
        ("/park", Ok(threads)) => {
            let parked = (0..threads).map_while(|_| thread::Builder::new().spawn(|| thread::sleep(LONG_NAP)).ok());
            Response::text(200, format!("{} threads sleep for {LONG_NAP:?}\n", parked.count()))
        }
        ("/crowd", Ok(threads)) => match crowd(THREADS.min(threads as usize)) {
            Ok(joined) => Response::text(200, format!("{joined} threads slept and joined\n")),
            Err(error) => Response::text(503, format!("{error}\n")),
        },
        ("/sleep" | "/block" | "/crowd" | "/park", Err(_)) => {
            Response::text(400, format!("{route}/ is followed by a number\n"))
        }
        _ => diag::respond(request)
            .unwrap_or_else(|| Response::text(404, "try /, /live, /sleep/MS, /block/N, /crowd/N or /park/N\n")),
    }
}

fn read_block(block: u64) -> Response {
    let mut bytes = vec![0; BLOCK_BYTES];
    match Disk::open(0).and_then(|disk| disk.read_exact_at(&mut bytes, block.saturating_mul(BLOCK_BYTES as u64))) {
        Ok(()) => Response::new(200).with_header("Content-Type", "application/octet-stream").with_body(bytes),
        Err(error) => {
            let missing = matches!(error.kind(), ErrorKind::NotFound | ErrorKind::UnexpectedEof);
            Response::text(if missing { 404 } else { 500 }, format!("{error}\n"))
        }
    }
}
