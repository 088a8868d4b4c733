use alloc::string::{String, ToString};
use alloc::vec::Vec;
use alloc::{format, vec};

use fastrand::Rng;
use guest_tests::scale;
use hata::http::{self, Client, Request, Response, Server};
use hata::io::{self, ErrorKind, Read, Write};
use hata::net::{Shutdown, TcpListener, TcpStream};
use hata::thread;
use hata::time::Duration;

use crate::{ANY_PORT, kind, pattern};

const MAX_BODY: usize = 100_000;

/// A server that answers with the body that it was sent, or else with the path. It stops when this is dropped.
struct Mirror(TcpListener);

impl Mirror {
    fn new(server: Server) -> Self {
        let listener = TcpListener::bind(ANY_PORT).unwrap();
        let clone = listener.try_clone().unwrap();
        thread::spawn(move || {
            server.max_body(MAX_BODY).serve(&clone, |request| match request.path() {
                "/panic" => panic!("on purpose"),
                "/header" => {
                    Response::new(204).with_header("Note", "a\r\nForged: b").with_header("Content-Length", "9")
                }
                "/stream" => Response::new(200).with_reader(MAX_BODY as u64, &*pattern(MAX_BODY + 1).leak()),
                "/written" => Response::new(200).with_writer(|out| {
                    out.write_all(b"first")?;
                    out.flush()?;
                    out.write_all(&pattern(MAX_BODY))
                }),
                "/failing" => {
                    Response::new(200).with_writer(|out| out.write_all(b"a").and(Err(ErrorKind::Other.into())))
                }
                "/short" => Response::new(200).with_reader(5, &b"four"[..]),
                path if request.body().is_empty() => Response::new(200).with_body(path.as_bytes().to_vec()),
                _ => Response::new(200).with_body(request.body().to_vec()),
            })
        });
        Self(listener)
    }

    fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(self.0.local_addr().unwrap()).unwrap();
        stream.set_nodelay(true).unwrap();
        stream
    }

    /// Sends each part as a packet of its own, and returns all that comes back.
    fn exchange<'a>(&self, parts: impl IntoIterator<Item = &'a [u8]>) -> String {
        let mut stream = self.connect();
        _ = parts.into_iter().try_for_each(|part| stream.write_all(part).map(|()| thread::yield_now()));
        stream.shutdown(Shutdown::Write).unwrap();
        text_of(&mut stream)
    }
}

impl Drop for Mirror {
    fn drop(&mut self) {
        self.0.close();
    }
}

fn text_of(stream: &mut TcpStream) -> String {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).unwrap();
    String::from_utf8_lossy(&bytes).into()
}

fn ok(body: &str) -> String {
    format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len())
}

const PIPELINE: &str = "GET /one?query HTTP/1.1\r\nhost: h\r\n\r\n\
    POST / HTTP/1.1\r\nHost: h\r\nContent-Length: 3\r\n\r\ntwo\
    HEAD /three HTTP/1.1\nHost: h\n\n\
    PUT / HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: Chunked\r\n\r\n2;x=y\r\nfo\r\n2\r\nur\r\n0\r\nTrailer: t\r\n\r\n\
    GET http://h/five HTTP/1.1\r\nHost: h\r\n\r\n";

#[hata::test]
fn pipelined_requests_are_answered_in_order_however_they_are_cut() {
    let (server, mut random) = (Mirror::new(Server::default()), Rng::with_seed(1));
    let expected = ok("/one") + &ok("two") + ok("/three").trim_end_matches("/three") + &ok("four") + &ok("/five");
    for longest in (1..PIPELINE.len()).step_by(scale(5, 1)) {
        let mut rest = PIPELINE.as_bytes();
        let cut = || rest.split_off(..random.usize(1..=longest).min(rest.len())).filter(|part| !part.is_empty());
        assert_eq!(server.exchange(core::iter::from_fn(cut)), expected);
    }
    assert_eq!(server.exchange([PIPELINE.as_bytes()]), expected);
}

#[hata::test]
fn damaged_requests_get_an_answer_and_never_a_panic() {
    let (server, mut random) = (Mirror::new(Server::default()), Rng::with_seed(2));
    for _ in 0..scale(500, 20_000) {
        let mut bytes = PIPELINE.as_bytes().to_vec();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..bytes.len());
            let byte = if random.bool() { random.u8(..) } else { *random.choice(b"\r\n :;0f-").unwrap() };
            bytes.splice(at..at + random.usize(..2), vec![byte; random.usize(..3)]);
        }
        let answer = server.exchange([&bytes[..]]);
        // A thread that panicked would have closed the connection before its last answer.
        let is_complete = answer.contains("Connection: close") || answer.matches("HTTP/1.1 200").count() >= 4;
        assert!(is_complete, "{:?} got {answer:?}", String::from_utf8_lossy(&bytes));
    }
}

#[hata::test]
fn each_kind_of_bad_request_gets_its_status() {
    let server = Mirror::new(Server::default());
    let post = |rest: &str| format!("POST / HTTP/1.1\r\nHost: h\r\n{rest}");
    let chunked = |body: &str| post(&format!("Transfer-Encoding: chunked\r\n\r\n{body}"));
    for (status, request) in [
        (400, "\x01\x02 nonsense\r\n\r\n".to_string()),
        (400, "GET / HTTP/1.1\r\n\r\n".to_string()),
        (400, post("Content-Length: 5\r\n\r\nab")),
        (400, post("Content-Length: +1\r\n\r\na")),
        (400, post("Content-Length: 1\r\nContent-Length: 2\r\n\r\nab")),
        (400, post("Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n")),
        (400, chunked("\r\n\r\n")),
        (400, chunked("1\r\nabc0\r\n\r\n")),
        (413, post(&format!("Content-Length: {}\r\n\r\n", MAX_BODY + 1))),
        (413, post("Content-Length: 99999999999999999999999\r\n\r\n")),
        (413, chunked("1\r\na\r\nffffffffffffffff\r\n")),
        (414, format!("GET /{} HTTP/1.1\r\n\r\n", "a".repeat(20_000))),
        (417, post("Expect: a miracle\r\nContent-Length: 1\r\n\r\na")),
        (431, post(&format!("Long: {}\r\n\r\n", "a".repeat(20_000)))),
        (431, post(&"Many: a\r\n".repeat(100))),
        (500, "GET /panic HTTP/1.0\r\n\r\n".to_string()),
        (501, post("Transfer-Encoding: gzip\r\n\r\n")),
    ] {
        let answer = server.exchange([request.as_bytes()]);
        let is_right = answer.starts_with(&format!("HTTP/1.1 {status} ")) && answer.contains("Connection: close\r\n");
        assert!(is_right, "{request:.80?} got {answer:?}");
    }
}

#[hata::test]
fn slow_and_idle_clients_are_let_go() -> io::Result<()> {
    let limit = Duration::from_millis(50);
    let server = Mirror::new(Server::default().request_timeout(limit));
    let mut slow = server.connect();
    slow.write_all(b"GET / HTTP/1.1\r\nSlow: ")?;
    let mut trickle = slow.try_clone()?;
    thread::spawn(move || while trickle.write_all(b"a").is_ok() && thread::sleep(limit / 5).is_ok() {});
    assert!(text_of(&mut slow).starts_with("HTTP/1.1 408 "));
    assert_eq!(text_of(&mut Mirror::new(Server::default().idle_timeout(limit)).connect()), "");
    Ok(())
}

#[hata::test]
fn http_1_0_keeps_a_connection_only_when_asked() {
    let requests = "GET /a HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\nGET /b HTTP/1.0\r\n\r\nGET /c HTTP/1.0\r\n\r\n";
    let answer = Mirror::new(Server::default()).exchange([requests.as_bytes()]);
    assert!(answer.contains("Connection: keep-alive\r\n\r\n/a") && answer.ends_with("Connection: close\r\n\r\n/b"));
}

#[hata::test]
fn a_header_value_cannot_start_another_header() {
    let answer = Mirror::new(Server::default()).exchange([&b"GET /header HTTP/1.1\r\nHost: h\r\n\r\n"[..]]);
    assert_eq!(answer, "HTTP/1.1 204 No Content\r\nNote: a  Forged: b\r\n\r\n");
}

#[hata::test]
fn the_client_talks_to_the_server() -> io::Result<()> {
    let server = Mirror::new(Server::default());
    let host = server.0.local_addr()?.to_string();
    assert_eq!(http::get(&format!("HTTP://{host}/a b?c#d"))?.body(), b"/a%20b");
    assert_eq!(kind(http::get(&format!("http://{host}/short"))), Some(ErrorKind::UnexpectedEof));
    let mut client = Client::new(&host);
    assert!(client.send(&Request::new("GET", "/stream"))?.body() == pattern(MAX_BODY));
    let upload = Request::new("PUT", "/").with_header("Expect", "100-continue").with_body(pattern(MAX_BODY));
    assert!(client.send(&upload)?.body() == pattern(MAX_BODY));
    // With the listener gone, only the kept connection can answer.
    server.0.close();
    assert_eq!(client.send(&Request::new("HEAD", "/four"))?.headers().get("CONTENT-LENGTH"), Some("5"));
    assert_eq!(kind(client.max_body(3).send(&Request::new("GET", "/four"))), Some(ErrorKind::InvalidData));
    assert_eq!(kind(http::get("https://example.invalid/")), Some(ErrorKind::InvalidInput));
    Ok(())
}

#[hata::test]
fn the_client_reads_every_framing_and_notices_a_cut() -> io::Result<()> {
    let listener = TcpListener::bind(ANY_PORT)?;
    let url = format!("http://{}", listener.local_addr()?);
    for (answer, expected) in [
        ("HTTP/1.0 200 OK\r\n\r\nbody", Ok(&b"body"[..])),
        ("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nbody\r\n0\r\n\r\n", Ok(b"body")),
        ("HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nbody", Err(ErrorKind::UnexpectedEof)),
        ("SSH-2.0-server\r\n", Err(ErrorKind::InvalidData)),
    ] {
        let response = thread::scope(|scope| {
            scope.spawn(|| listener.accept()?.0.write_all(answer.as_bytes()));
            http::get(&url)
        });
        assert_eq!(response.as_ref().map(Response::body).map_err(io::Error::kind), expected, "{answer:?}");
    }
    Ok(())
}

#[hata::test]
fn a_written_body_goes_in_chunks_or_else_until_the_connection_closes() {
    let mirror = Mirror::new(Server::default());
    let get = |path| http::get(&format!("http://{}{path}", mirror.0.local_addr().unwrap()));
    let expected = [b"first", &pattern(MAX_BODY)[..]].concat();
    let response = get("/written").unwrap();
    assert!(response.headers().get("transfer-encoding") == Some("chunked") && response.body() == expected);
    assert!(get("/failing").is_err());

    let (mut stream, mut answer) = (mirror.connect(), Vec::new());
    stream.write_all(b"GET /written HTTP/1.0\r\nConnection: keep-alive\r\n\r\n").unwrap();
    stream.read_to_end(&mut answer).unwrap();
    assert!(answer == [b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n", &expected[..]].concat());
}
