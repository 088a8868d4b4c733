//! Serves the files of the disk on port 80, with types, ranges and index pages.
//!
//! `cargo hata run --release --example httpd --disk FOLDER [-- ROOT]`, and then `curl 127.0.0.1:8080`

#![no_std]
#![no_main]

extern crate alloc;

use alloc::format;
use alloc::string::ToString;
use alloc::vec::Vec;
use core::fmt::Write;
use core::ops::Range;

use hata::fs::{self, File};
use hata::http::{self, Request, Response};
use hata::io::{self, ErrorKind, Seek, SeekFrom};
use hata::net::TcpListener;
use hata::{env, eprintln, println};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

const HTML: &str = "text/html; charset=utf-8";
const TYPES: &[(&[&str], &str)] = &[
    (&["html", "htm"], HTML),
    (&["txt", "md"], "text/plain; charset=utf-8"),
    (&["css"], "text/css; charset=utf-8"),
    (&["js", "mjs"], "text/javascript; charset=utf-8"),
    (&["json"], "application/json"),
    (&["xml"], "application/xml"),
    (&["pdf"], "application/pdf"),
    (&["wasm"], "application/wasm"),
    (&["svg"], "image/svg+xml"),
    (&["png"], "image/png"),
    (&["jpg", "jpeg"], "image/jpeg"),
    (&["gif"], "image/gif"),
    (&["webp"], "image/webp"),
    (&["ico"], "image/x-icon"),
    (&["mp4"], "video/mp4"),
    (&["woff2"], "font/woff2"),
];
const ESCAPED_IN_LINKS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

#[hata::main]
fn main() -> io::Result<()> {
    let root = env::args().nth(1).map_or("/".to_string(), |root| root.to_string());
    let entries = fs::read_dir(&root)?.count();
    let listener = TcpListener::bind("0.0.0.0:80")?;
    println!("listening on port 80, with {entries} entries in {root}");
    http::serve(&listener, move |request| {
        respond(&root, request).unwrap_or_else(|error| match error.kind() {
            ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::IsADirectory => {
                Response::text(404, "not found\n")
            }
            _ => {
                eprintln!("httpd: {}: {error}", request.path().escape_debug());
                Response::text(500, "the file cannot be read\n")
            }
        })
    })
}

fn respond(root: &str, request: &Request) -> io::Result<Response> {
    if !matches!(request.method(), "GET" | "HEAD") {
        return Ok(Response::text(405, "only GET and HEAD\n").with_header("Allow", "GET, HEAD"));
    }
    // Decoding comes first, so that `%2e%2e` and `%2f` are seen for what they are.
    let decoded = percent_decode_str(request.path()).decode_utf8();
    let Some(decoded) = decoded.ok().filter(|path| path.split('/').all(|name| name != "..")) else {
        return Ok(Response::text(400, "a path is UTF-8, and has no `..`\n"));
    };
    let path = format!("{root}/{decoded}");
    if fs::metadata(&path)?.is_file() {
        return file(&path, request);
    }
    if !request.path().ends_with('/') {
        // Relative links need the slash. The address is relative too, so that it cannot name another host.
        let name = request.path().rsplit('/').next().unwrap_or_default();
        return Ok(Response::new(301).with_header("Location", &format!("./{name}/")));
    }
    match file(&format!("{path}/index.html"), request) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::IsADirectory) => listing(&path, &decoded),
        index => index,
    }
}

fn file(path: &str, request: &Request) -> io::Result<Response> {
    let mut file = File::open(path)?;
    let size = file.metadata()?.len();
    // No validator is ever sent, so one in `If-Range` cannot match.
    let header = request.headers().get("range").filter(|_| request.headers().get("if-range").is_none());
    let (response, range) = match header.and_then(|header| range(header, size)) {
        None => (Response::new(200), 0..size),
        Some(range) if range.is_empty() => {
            return Ok(Response::new(416).with_header("Content-Range", &format!("bytes */{size}")));
        }
        Some(range) => {
            let part = format!("bytes {}-{}/{size}", range.start, range.end - 1);
            (Response::new(206).with_header("Content-Range", &part), range)
        }
    };
    file.seek(SeekFrom::Start(range.start))?;
    let extension = path.rsplit('.').next().unwrap_or_default();
    let known =
        TYPES.iter().find(|(extensions, _)| extensions.iter().any(|known| known.eq_ignore_ascii_case(extension)));
    let response = response.with_header("Content-Type", known.map_or("application/octet-stream", |(_, kind)| kind));
    Ok(response.with_header("Accept-Ranges", "bytes").with_reader(range.end - range.start, file))
}

/// The part of a file that a `Range` header asks for, which is empty if it lies outside. Anything but one well-formed
/// range is ignored, as RFC 9110 allows in 14.2.
fn range(header: &str, size: u64) -> Option<Range<u64>> {
    match header.trim().strip_prefix("bytes=")?.split_once('-')? {
        ("", len) => Some(size.saturating_sub(len.parse().ok()?)..size),
        (first, "") => Some(first.parse().ok()?..size),
        (first, last) => {
            let (first, last): (u64, u64) = (first.parse().ok()?, last.parse().ok()?);
            (first <= last).then(|| first..size.min(last.saturating_add(1)))
        }
    }
}

fn listing(path: &str, title: &str) -> io::Result<Response> {
    let text = |raw: &str| raw.replace('&', "&amp;").replace('<', "&lt;");
    let mut page = format!("<!DOCTYPE html>\n<title>{0}</title>\n<h1>{0}</h1>\n<ul>\n", text(title));
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        let (name, slash) = (entry.file_name(), if entry.file_type()?.is_dir() { "/" } else { "" });
        let link = utf8_percent_encode(&name, ESCAPED_IN_LINKS);
        writeln!(page, "<li><a href=\"{link}{slash}\">{}{slash}</a>", text(&name)).map_err(io::Error::other)?;
    }
    Ok(Response::new(200).with_header("Content-Type", HTML).with_body(Vec::from(page + "</ul>\n")))
}
