//! A keep-alive server with a task for each connection.

use peer::http::{Head, SLEEP, parse_head, response, sleeps};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};

pub async fn serve() -> std::io::Result<()> {
    let socket = TcpSocket::new_v4()?;
    socket.bind(([0, 0, 0, 0], 80).into())?;
    let listener = socket.listen(4096)?;
    println!("ready");
    loop {
        tokio::spawn(connection(listener.accept().await?.0));
    }
}

async fn connection(mut stream: TcpStream) -> std::io::Result<()> {
    stream.set_nodelay(true)?;
    let (mut buf, mut used) = ([0; 2048], 0);
    loop {
        match parse_head(&buf[..used]) {
            Head::Malformed => return Ok(()),
            Head::Incomplete => match stream.read(&mut buf[used..]).await? {
                0 => return Ok(()),
                n => used += n,
            },
            Head::Complete { length, keep_alive } => {
                if sleeps(&buf) {
                    tokio::time::sleep(SLEEP).await;
                }
                stream.write_all(response(&buf, keep_alive)).await?;
                if !keep_alive {
                    return Ok(());
                }
                buf.copy_within(length..used, 0);
                used -= length;
            }
        }
    }
}
