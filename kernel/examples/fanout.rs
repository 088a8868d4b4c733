//! Answers each request by calling several back ends at once, in one scope, under a deadline and a semaphore.
//!
//! `cargo hata run --example fanout -- http://10.0.2.2:8001/ http://10.0.2.2:8002/`, and then
//! `curl localhost:8080/any` for the first answer, `/all` for every one, or `/status`. `?MS` sets the deadline.

#![no_std]
#![no_main]

extern crate alloc;

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use hata::http::{self, Request, Response};
use hata::io::{self, ErrorKind};
use hata::net::{self, TcpListener};
use hata::scope::{ScopeError, TaskScope};
use hata::sync::Semaphore;
use hata::time::Duration;
use hata::{env, println};

const DEFAULT_DEADLINE_MS: u64 = 500;
/// Threads are cheap, and back ends are not: this many calls may be under way, for all requests together.
static CALLS: Semaphore = Semaphore::new(64);

#[hata::main]
fn main() -> io::Result<()> {
    let backends: Vec<String> = env::args().skip(1).collect();
    if backends.is_empty() {
        return Err(io::Error::message(ErrorKind::InvalidInput, "name the back ends: fanout http://HOST:PORT/ ..."));
    }
    let listener = TcpListener::bind("0.0.0.0:80")?;
    println!("listening on port 80 for /any, /all and /status");
    http::serve(&listener, move |request| answer(request, &backends))
}

fn answer(request: &Request, backends: &[String]) -> Response {
    let Ok(deadline) = request.query().map_or(Ok(DEFAULT_DEADLINE_MS), str::parse).map(Duration::from_millis) else {
        return Response::text(400, "the query is a deadline in milliseconds\n");
    };
    // However a scope ends, its calls have ended by then, and dropped their permits and sockets.
    let outcome = match request.path() {
        "/any" => TaskScope::any().timeout(deadline).run(|scope| {
            backends.iter().for_each(|url| _ = scope.fork(move || call(url)));
            Ok(())
        }),
        "/all" => TaskScope::all().timeout(deadline).run(|scope| {
            let calls: Vec<_> = backends.iter().map(|url| scope.fork(move || call(url))).collect();
            calls.into_iter().map(|call| call.join()).collect()
        }),
        "/status" => Ok(status()),
        _ => return Response::text(404, "try /any, /all or /status\n"),
    };
    match outcome {
        Ok(text) => Response::text(200, text),
        Err(ScopeError::TimedOut) => Response::text(504, format!("no answer within {deadline:?}\n")),
        Err(error) => Response::text(502, format!("{error}\n")),
    }
}

fn call(url: &str) -> io::Result<String> {
    let _permit = CALLS.acquire()?;
    match http::get(url)? {
        response if response.status() == 200 => Ok(String::from_utf8_lossy(response.body()).into()),
        response => Err(io::Error::other(format!("{url} answered {}", response.status()))),
    }
}

fn status() -> String {
    let stats = net::stats();
    format!("{} permits free, {} connections open\n", CALLS.available_permits(), stats.connections - stats.time_wait)
}
