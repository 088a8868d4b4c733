//! Diagnostics over HTTP. They only read, and nothing listens unless the program says so.

use alloc::string::ToString;

use super::Format;
use crate::http::{self, Request, Response};
use crate::io;
use crate::net::TcpListener;

const PAGE: &str = include_str!("live.html");
/// The page loads nothing, and talks only to where it came from.
const PAGE_POLICY: &str =
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; connect-src 'self'";
const PROMETHEUS: &str = "text/plain; version=0.0.4; charset=utf-8";
const FORMATS: [(&str, Format); 4] =
    [("grouped", Format::Grouped), ("summary", Format::Summary), ("text", Format::Text), ("json", Format::Json)];

/// Serves what [`respond`] does, and leads from `/` to the live page, until the listener is closed.
///
/// There is no password, and a dump shows thread names and code. Listen where only those who may see them can connect.
///
/// ```
/// use hata::{diag, net::TcpListener, thread};
///
/// let listener = TcpListener::bind("127.0.0.1:9100")?;
/// thread::spawn(move || diag::serve(&listener));
/// assert_eq!(hata::http::get("http://127.0.0.1:9100/metrics")?.status(), 200);
/// # Ok::<(), hata::io::Error>(())
/// ```
///
/// # Errors
///
/// As for [`http::serve`].
pub fn serve(listener: &TcpListener) -> io::Result<()> {
    http::serve(listener, |request| match request.path() {
        "/" => Response::new(307).with_header("Location", "live"),
        _ => respond(request).unwrap_or_else(|| Response::text(404, "try /live, /metrics or /threads\n")),
    })
}

/// Answers a request for one of these paths, for a program that has a server of its own.
///
/// | Path | Answer |
/// |---|---|
/// | `/live` | A page that draws the carriers and the threads as they change |
/// | `/metrics` | The [metrics](super::Metrics::prometheus), for Prometheus |
/// | `/threads` | A [dump](super::dump()). `?format=` is `grouped`, the default, or `summary`, `text` or `json`. |
pub fn respond(request: &Request) -> Option<Response> {
    let answer: fn(&Request) -> Response = match request.path() {
        "/live" => |_| {
            of_type("text/html; charset=utf-8")
                .with_header("Content-Security-Policy", PAGE_POLICY)
                .with_body(PAGE.as_bytes())
        },
        "/metrics" => |_| of_type(PROMETHEUS).with_body(super::metrics().prometheus().to_string().into_bytes()),
        "/threads" => threads,
        _ => return None,
    };
    Some(match request.method() {
        "GET" | "HEAD" => answer(request),
        _ => Response::text(405, "only GET and HEAD are served\n").with_header("Allow", "GET, HEAD"),
    })
}

/// A browser must not guess another type, since a thread's name may look like markup.
fn of_type(content_type: &str) -> Response {
    let response = Response::new(200).with_header("Content-Type", content_type);
    response.with_header("X-Content-Type-Options", "nosniff").with_header("Cache-Control", "no-store")
}

fn threads(request: &Request) -> Response {
    let wish = request.query().and_then(|query| query.split('&').find_map(|pair| pair.strip_prefix("format=")));
    let Some((_, format)) =
        FORMATS.into_iter().find(|(name, _)| wish.is_none_or(|wish| wish.eq_ignore_ascii_case(name)))
    else {
        return Response::text(400, "the format is grouped, summary, text or json\n");
    };
    let content_type = if format == Format::Json { "application/json" } else { "text/plain; charset=utf-8" };
    of_type(content_type).with_writer(move |out| writeln!(out, "{}", super::dump(format)))
}
