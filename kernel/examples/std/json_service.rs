//! A service that sums up a JSON list of numbers, with `tiny_http` and `serde_json`, and a thread for each request.
//!
//! With no argument it answers its own clients and exits. With an address it serves there:
//!
//! ```sh
//! cargo hata run --std --example json_service -- 0.0.0.0:8080
//! curl -d '[1, 2, 4]' localhost:8080
//! ```

use std::error::Error;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::{env, thread};

use serde_json::json;
use tiny_http::{Request, Response, Server};

const QUESTIONS: [&str; 4] = ["[1, 2, 4]", "[0.5, -1e3]", "[]", "[1, \"två\"]"];

fn answer(mut request: Request) -> io::Result<()> {
    let (status, body) = match serde_json::from_reader::<_, Vec<f64>>(request.as_reader()) {
        Ok(numbers) => {
            let largest = numbers.iter().copied().reduce(f64::max);
            (200, json!({ "count": numbers.len(), "sum": numbers.iter().sum::<f64>(), "largest": largest }))
        }
        Err(error) => (400, json!({ "error": error.to_string() })),
    };
    request.respond(Response::from_string(format!("{body}\n")).with_status_code(status))
}

fn serve(server: Server) {
    for request in server.incoming_requests() {
        thread::spawn(|| answer(request));
    }
}

/// Returns the status line and the body.
fn ask(server: SocketAddr, question: &str) -> io::Result<String> {
    let (mut stream, mut reply) = (TcpStream::connect(server)?, String::new());
    write!(stream, "POST / HTTP/1.0\r\nContent-Length: {}\r\n\r\n{question}", question.len())?;
    stream.read_to_string(&mut reply)?;
    let mut lines = reply.lines();
    Ok(format!("{}: {}", lines.next().unwrap_or_default(), lines.last().unwrap_or_default()))
}

fn main() -> Result<(), Box<dyn Error + Send + Sync>> {
    let given = env::args().nth(1);
    let server = Server::http(given.as_deref().unwrap_or("localhost:0"))?;
    let address = server.server_addr().to_ip().ok_or("not an IP address")?;
    if given.is_some() {
        println!("listening on {address}");
        serve(server);
        return Ok(());
    }
    thread::spawn(|| serve(server));
    let clients = QUESTIONS.map(|question| thread::spawn(move || ask(address, question)));
    for (question, client) in QUESTIONS.iter().zip(clients) {
        println!("{question} -> {}", client.join().expect("a client does not panic")?);
    }
    Ok(())
}
