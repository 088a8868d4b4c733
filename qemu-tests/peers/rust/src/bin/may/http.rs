//! A keep-alive server with a coroutine for each connection.

use std::io::{Read, Write};

use may::go;
use may::net::{TcpListener, TcpStream};
use peer::http::{Head, SLEEP, parse_head, response, sleeps};

pub fn serve() -> std::io::Result<()> {
    let listener = TcpListener::bind("0.0.0.0:80")?;
    println!("ready");
    loop {
        let (stream, _) = listener.accept()?;
        go!(move || connection(stream));
    }
}

fn connection(mut stream: TcpStream) -> std::io::Result<()> {
    stream.set_nodelay(true)?;
    let (mut buf, mut used) = (vec![0; 2048], 0);
    loop {
        match parse_head(&buf[..used]) {
            Head::Malformed => return Ok(()),
            Head::Incomplete => match stream.read(&mut buf[used..])? {
                0 => return Ok(()),
                n => used += n,
            },
            Head::Complete { length, keep_alive } => {
                if sleeps(&buf) {
                    may::coroutine::sleep(SLEEP);
                }
                stream.write_all(response(&buf, keep_alive))?;
                if !keep_alive {
                    return Ok(());
                }
                buf.copy_within(length..used, 0);
                used -= length;
            }
        }
    }
}
